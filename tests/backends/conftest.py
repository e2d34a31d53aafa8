from contextlib import closing

import pytest

from tests.backends.rig import Rig
from trainshed.launch.model import Inputs, Mount


@pytest.fixture
def rig(tmp_path, program):
    program("bwrap")
    with closing(Rig(tmp_path / "disk" / "srv" / "home")) as rig:
        yield rig


@pytest.fixture(params=["confined", "unconfined"])
def inputs(request, rig):
    """For what must hold either way."""
    return rig.confined(confined=request.param == "confined")


@pytest.fixture(params=["confined", "mounted", "plain", pytest.param("container", marks=pytest.mark.containers)])
def any_inputs(request, rig, tmp_path):
    """Each way in which a replica can run."""
    if request.param == "container":
        return rig.confined(image=request.getfixturevalue("image"))
    mounts = (Mount(tmp_path, "/volcano-data", True),) if request.param == "mounted" else ()
    return rig.confined() if request.param == "confined" else Inputs(mounts=mounts)
