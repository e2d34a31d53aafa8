import pytest

from tests.controller.rig import Platform


@pytest.fixture
def platform(tmp_path):
    return Platform(tmp_path / "home")
