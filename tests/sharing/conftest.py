import pytest


@pytest.fixture
def sandbox(program):
    """Members' jobs are refused without it."""
    return program("bwrap")
