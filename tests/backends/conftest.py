from contextlib import closing

import pytest

from tests.backends.rig import Rig


@pytest.fixture
def rig(tmp_path, program):
    program("bwrap")
    with closing(Rig(tmp_path / "disk" / "srv" / "home")) as rig:
        yield rig


@pytest.fixture(params=["confined", "unconfined"])
def inputs(request, rig):
    """For what must hold either way."""
    return rig.confined(confined=request.param == "confined")
