"""Python imports this as it starts, in every process of a job. It installs the hooks, then makes way for the job's own.

It lies in a folder that the job has first on PYTHONPATH, beside the package `trainshed_hooks`. See launch/hooks.py.
"""

import os
import sys

#: Modules of this folder, each with an `install()`. Every Python of every job pays for what they import.
HOOKS = ("diagnosis_hook", "trainer_hook")  # type: tuple[str, ...]
#: What those import, by relative imports.
HOOK_LIBRARIES = (
    *("trainer_auto", "trainer_patches", "trainer_random", "trainer_run", "trainer_saves", "trainer_signal"),
    "whole_checkpoints",
)  # type: tuple[str, ...]
PACKAGE = "trainshed_hooks"
_OLDEST_PYTHON = (3, 8)


def _install_hooks() -> None:
    __import__(PACKAGE)
    for name in HOOKS:
        try:
            __import__(PACKAGE + "." + name, fromlist=["install"]).install()
        except Exception as error:
            sys.stderr.write("trainshed: the start-up hook " + name + " failed: " + repr(error) + "\n")


def _make_way() -> None:
    """Leaves sys.path as the job set it, and imports the sitecustomize that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)  # the import that is under way looks for it


if __name__ == "sitecustomize":
    if sys.version_info >= _OLDEST_PYTHON:
        _install_hooks()
    _make_way()
