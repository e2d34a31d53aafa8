import pytest

from tests.frameworks.environment import frameworks_root


@pytest.fixture(scope="session")
def frameworks(_common_site):
    """The name of a registered environment that has them all. The first use builds it, which takes minutes."""
    return _common_site.client.environments.create("frameworks", path=str(frameworks_root())).name


@pytest.fixture
def member(site, program):
    """Someone whose jobs are confined."""
    program("bwrap")
    return site.colleague()


@pytest.fixture
def mpirun(program):
    return program("mpirun")
