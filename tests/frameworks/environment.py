"""The environment in which the tests run real frameworks. `python -m tests.frameworks.environment` builds it.

It has the engine's packages, torch among them, as hard links: a confined job sees no environment but its own.
"""

import hashlib
from pathlib import Path

from tests.harness import FETCHED
from trainshed.engine.builder import build
from trainshed.engine.environment import default_root, detect_accelerator, ensure
from trainshed.engine.recipe import PIP_INSTALL, Recipe, Step, Way

PINS = Path(__file__).with_name("requirements.txt")

LINK_PACKAGES = """
import os, shutil, sys, sysconfig
from pathlib import Path

def link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)

engine, packages = Path(sys.argv[1]), Path(sysconfig.get_path("purelib"))
shutil.rmtree(packages)
shutil.copytree(engine / packages.relative_to(sys.prefix), packages, copy_function=link)
torchrun = Path(sys.prefix, "bin", "torchrun")
torchrun.write_text(f"#!{sys.executable}\\nfrom torch.distributed.run import main\\nmain()\\n")
torchrun.chmod(0o755)
"""
# This also compiles what is imported, which a job cannot save in a read-only environment.
IMPORT_ALL = """
import os
os.environ |= {"NO_GCE_CHECK": "true", "DS_ACCELERATOR": "cpu"}
import tensorflow, keras, deepspeed.launcher.launch, mpi4py
"""


def frameworks_root(progress=print):
    """The environment's real folder, built if need be."""
    engine = ensure(default_root(), detect_accelerator(), progress).parents[1]
    steps = {
        "linking the engine's packages": ("-c", LINK_PACKAGES, str(engine)),
        "installing TensorFlow, DeepSpeed and mpi4py": (*PIP_INSTALL, "--no-deps", "--requirement", str(PINS)),
        "checking that they load": ("-c", IMPORT_ALL),
    }
    key = f"{engine.parent.name}-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]}"
    recipe = Recipe(key, tuple(Step(activity, (Way((command,)),)) for activity, command in steps.items()))
    root = FETCHED / "frameworks"
    python = build(root, recipe, lambda line: progress(line.replace("he engine", "he tests' environment", 1)))
    return python.parents[1].resolve()


if __name__ == "__main__":
    frameworks_root()
