"""Finds and builds the engine's environment. Needs only the standard library.

As a job's set-up step: `python -m trainshed_engine.environment --root DIR --accelerator cpu|cuda`. Each line on
standard output is a progress sentence, and after a failure (exit code 1) the last one is the cause and the fix.
"""

import argparse
import os
import sys
from pathlib import Path

from .builder import BuildError, Progress, build, built_python
from .recipe import Accelerator, engine_recipe

__all__ = [
    "Accelerator",
    "BuildError",
    "default_root",
    "detect_accelerator",
    "ensure",
    "is_built",
    "python_obstacle",
    "python_path",
]

_NEWEST_PYTHON = (3, 13)


def detect_accelerator() -> Accelerator:
    """Which build of torch suits this machine, whichever of its GPUs a job is later given."""
    has_device = any(Path("/dev").glob("nvidia[0-9]*"))
    # WSL has no device file per GPU; it mounts the Windows driver's library.
    has_wsl_driver = os.path.exists("/usr/lib/wsl/lib/libcuda.so.1")
    return "cuda" if has_device or has_wsl_driver else "cpu"


def default_root() -> Path:
    """The folder that holds the engine's environments."""
    if chosen := os.environ.get("TRAINSHED_ENGINE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trainshed" / "engine"


def python_path(root: Path, accelerator: Accelerator) -> Path:
    """Where the environment's Python is, or will be. Do not resolve the link: that leads out of the environment."""
    return built_python(root, engine_recipe(accelerator))


def is_built(root: Path, accelerator: Accelerator) -> bool:
    return os.path.exists(python_path(root, accelerator))


def python_obstacle() -> tuple[str, str] | None:
    """Why this Python cannot have an engine, and the fix. On a newer one the pins install, but `datasets` fails."""
    if sys.version_info[:2] <= _NEWEST_PYTHON:
        return None
    newest, own = (".".join(map(str, version[:2])) for version in (_NEWEST_PYTHON, sys.version_info))
    fix = f"Install Trainshed with Python {newest}, as with `uv tool install --python {newest} .` in its clone."
    return f"the engine's packages need Python {newest} or older, and this is {own}", fix


def ensure(root: Path, accelerator: Accelerator, progress: Progress) -> Path:
    """Return the environment's Python, building it first if need be. Raises `BuildError`."""
    if obstacle := python_obstacle():
        raise BuildError("The engine cannot be built: {}. {}".format(*obstacle))
    return build(root, engine_recipe(accelerator), progress)


def main() -> int:
    parser = argparse.ArgumentParser(description="Build the engine's environment, unless it is built.")
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], required=True)
    arguments = parser.parse_args()
    try:
        ensure(arguments.root, arguments.accelerator, lambda sentence: print(sentence, flush=True))
    except BuildError as error:
        print(error)
        return 1
    except KeyboardInterrupt:
        print("The build of the engine was interrupted; the next one starts it again.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
