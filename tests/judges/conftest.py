import pytest

from tests.judges.stand_in import StandInJudge


@pytest.fixture
def judge():
    judge = StandInJudge()
    yield judge
    judge.close()
