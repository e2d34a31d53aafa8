import json
import os
import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.backends.rig import Rig
from tests.containers.fixtures import as_image
from trainshed.launch.model import Mount


@pytest.fixture
def rig(tmp_path, podman):
    with closing(Rig(tmp_path / "disk" / "srv" / "home")) as rig:
        yield rig


@pytest.fixture
def inputs(rig, image):
    """A member's job in the usual image."""
    return rig.confined(image=image)


@pytest.fixture(scope="session")
def torch_image(build_image, engine_python):
    """An image, and the mount that gives it the engine's packages."""
    (packages,) = engine_python.parents[1].resolve().glob("lib/*/site-packages")
    needed = subprocess.check_output(["ldd", packages / "torch/lib/libtorch_cpu.so"], text=True)
    libraries = {path: Path(path) for path in re.findall(r"=> (/(?:usr/)?lib\S+)", needed)}
    image = as_image(build_image(libraries, Env=["PATH=/bin", "PYTHONPATH=/packages"]))
    return image, Mount(packages, "/packages", True)


@pytest.fixture
def containers_of(podman):
    """What the engine knows of a run's containers, whatever their state."""

    def inspect(run):
        place = run.files.plan.read_text()
        names = subprocess.check_output([podman, "ps", "--all", "--format={{.Names}}"], text=True).split()
        found = (subprocess.run([podman, "inspect", name], capture_output=True) for name in names if name in place)
        return [each for result in found if result.returncode == 0 for each in json.loads(result.stdout)]

    return inspect


@pytest.fixture
def not_docker(podman):
    if os.path.basename(podman) == "docker":
        pytest.skip("Docker cannot do this")


@pytest.fixture
def cgroups():
    if os.environ["TEST_CONTAINERS"] != "with-cgroups":
        pytest.skip("containers get cgroups only inside the sandbox of ../shared")
