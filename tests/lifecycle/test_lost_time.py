"""Attempts, and the time that is lost to them."""

from dataclasses import replace

import pytest

from trainshed.jobfolder.lost_time import Run, discarded_seconds


def run(first, last, *, resumed=None, every=1, idle=0, completed=False):
    """A step takes a second. `idle` is the time after the last one."""
    reached = [(step, step - first) for step in range(first + every, last + 1, every)]
    return Run(0, last - first + idle, resumed, reached, completed)


SILENT = Run(0, 7, None, [])


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        pytest.param([run(0, 25), run(20, 40, resumed=20, completed=True)], [5, 0], id="killed after a checkpoint"),
        pytest.param([run(0, 25), run(25, 40, resumed=25)], [0, None], id="saved as it was stopped"),
        pytest.param([run(0, 20, idle=600), run(20, 40, resumed=20)], [600, None], id="hung"),
        pytest.param([run(0, 25), run(0, 40)], [25, None], id="started over"),
        pytest.param([run(0, 25), run(0, 40, resumed=20)], [25, None], id="ignored its checkpoint"),
        pytest.param([run(0, 35, every=10), run(20, 60, every=10)], [15, None], id="resumed by itself"),
        pytest.param([run(0, 35, every=10), run(13, 60, resumed=13)], [22, None], id="between two reports"),
        pytest.param([run(0, 35, every=10), run(33, 60, resumed=33)], [2, None], id="after the last report"),
        pytest.param([run(0, 25), run(20, 29, resumed=20), run(20, 40, resumed=20)], [5, 9, None], id="no new save"),
        pytest.param([run(0, 25), run(20, 29, resumed=20), run(10, 40, resumed=10)], [15, 9, None], id="fell back"),
        pytest.param([run(0, 25), SILENT], [None, None], id="not known yet"),
        pytest.param([SILENT, SILENT, replace(SILENT, completed=True)], [7, 7, 0], id="no steps at all"),
    ],
)
def test_what_came_after_the_step_that_was_built_on_is_discarded(runs, expected):
    assert discarded_seconds(runs) == expected


def test_a_job_shows_its_attempts_and_the_time_lost(site):
    script = """
        report() { for step; do echo "{\\"step\\": $step, \\"loss\\": 1}" >> $TRAINSHED_METRICS_FILE; done; }
        seen() { until grep -q "step.: $1" $(dirname $TRAINSHED_METRICS_FILE)/../metrics.log; do sleep 0.02; done; }
        if [ $TRAINSHED_ATTEMPT = 1 ]; then sleep 0.3; report 1 2; seen 2; sleep 0.3; report 3; exit 3; fi
        report 3 4"""
    job = site.run(script, retries=1)
    history = site.client.jobs.attempts(job.id)
    first, second = history.items
    assert [(a.number, a.nodes, a.end_reason, a.exit_code, a.last_step) for a in history.items] == [
        (1, ["local"], "error", 3, 3),
        (2, ["local"], "completed", 0, 4),
    ]
    assert 0.3 <= first.discarded_seconds <= first.run_seconds - 0.2
    assert history.waited_seconds == pytest.approx((second.started_at - second.queued_at).total_seconds(), abs=0.002)
    assert history.lost_seconds == pytest.approx(first.discarded_seconds + history.waited_seconds, abs=0.002)
    assert "Time lost: " in site.cli("job", "info", job.id).stdout
