"""The short form of `make chaos`."""

import pytest

from tests.lifecycle.chaos import run_chaos


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_no_job_is_lost_or_run_twice_while_the_server_is_killed_at_random(tmp_path):
    problems, counts = run_chaos(tmp_path, seed=1, job_count=40, kill_count=4)
    assert problems == []
    assert (counts["jobs"], counts["kills"]) == (40, 4)
    for what in ("kills amid work", *(f"attempts {end}" for end in ("error", "preempted", "stopped", "timeout"))):
        assert counts[what], what
