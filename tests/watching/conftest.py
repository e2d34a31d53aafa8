import pytest

from tests.watching.replica import Replica


@pytest.fixture
def replica(tmp_path):
    return lambda **watch: Replica(tmp_path, **watch)
