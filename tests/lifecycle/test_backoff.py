"""Retries and time limits, with a clock that the test moves."""

import json
import os
import time

import psutil
import pytest

from tests.harness import eventually, is_alive, until_exists
from trainshed.backends.local.spawning import is_supervisor
from trainshed.services import attempts, jobs
from trainshed.services.explanations import explain_job
from trainshed.services.history import list_attempts
from trainshed.services.resuming import resume_job


def backing_off(platform, job, attempt):
    """The length of the back-off after that attempt."""

    def pause():
        platform.controller.run_pass()
        found = platform.get(job)
        return found.attempt == attempt and found.retry_at

    retry_at = eventually(pause)
    return round(
        (retry_at - jobs.list_events(platform.ctx, platform.caller, job.id).items[-1].time).total_seconds(), -1
    )


def test_the_back_off_doubles_up_to_its_limit_and_survives_a_restart(platform):
    settings = {"retry_backoff": "100s", "max_retry_backoff": "300s"}
    with platform.running(**settings):
        job = platform.submit("exit 3", retries=5)
        assert backing_off(platform, job, 1) == 100
    with platform.running(**settings):
        # Nothing else is going on, so the controller sleeps until the back-off ends.
        assert 1 < platform.controller.run_pass() <= 100
        assert platform.get(job).attempt == 1
        explanation = explain_job(platform.ctx, platform.caller, job.id)
        assert explanation.cause == "backing_off"
        assert f"{platform.get(job).retry_at:%H:%M:%S} UTC" in explanation.summary

        platform.skipped_seconds += 100
        platform.controller.run_pass(rang=False)
        assert platform.get(job).attempt == 2
        assert backing_off(platform, job, 2) == 200
        platform.skipped_seconds += 200
        assert backing_off(platform, job, 3) == 300

        jobs.stop_job(platform.ctx, platform.caller, job.id)
        resume_job(platform.ctx, platform.caller, job.id, {})
        assert backing_off(platform, job, 4) == 100


def test_a_fault_after_a_long_healthy_run_begins_a_new_series(platform, tmp_path):
    with platform.running(retry_backoff="100s"):
        job = platform.submit(f"[ $TRAINSHED_ATTEMPT = 1 ] || {until_exists(tmp_path / 'go')}; exit 3", retries=5)
        backing_off(platform, job, 1)
        platform.skipped_seconds += 100
        platform.until(job, "running")
        with platform.ctx.db.write() as session:
            jobs.job_by_id(session, job.id).attempts[-1].started_at -= 3600
        (tmp_path / "go").touch()
        assert backing_off(platform, job, 2) == 100


def test_a_job_that_backs_off_holds_up_nobody_and_evicts_nobody(platform):
    with platform.running(retry_backoff="100s"):
        urgent = platform.submit("exit 3", retries=1, priority="high")
        backing_off(platform, urgent, 1)
        assert platform.until(platform.submit("sleep 0.2", priority="low"), "succeeded").attempt == 1
        platform.skipped_seconds += 50
        assert 50 <= list_attempts(platform.ctx, platform.caller, urgent.id).waited_seconds < 100


def test_the_timeout_counts_earlier_attempts_but_not_the_time_between(platform):
    with platform.running():
        job = platform.submit("sleep 1000", timeout="6h")
        platform.until(job, "running")
        with platform.ctx.db.write() as session:
            jobs.job_by_id(session, job.id).attempts[-1].started_at -= 4 * 3600
        attempts.evict(platform.ctx, job.id, "local")
        eventually(lambda: platform.until(job, "running").attempt == 2)
        platform.skipped_seconds = 1.9 * 3600
        platform.controller.run_pass()
        assert platform.get(job).status == "running"
    with platform.running():
        platform.skipped_seconds = 2.5 * 3600
        ended = platform.until(job, "stopped")
    assert (ended.end_reason, ended.attempt) == ("timeout", 2)
    assert ended.message.startswith("Reached its timeout of 6h, and ran 30m ")
    assert ended.message.endswith("while the server was down.")


@pytest.mark.parametrize(("exit_code", "ending"), [(0, ("succeeded", "completed")), (3, ("stopped", "timeout"))])
def test_a_job_that_ends_after_its_timeout_with_the_server_down_is_not_run_again(platform, tmp_path, exit_code, ending):
    with platform.running():
        job = platform.submit(f"{until_exists(tmp_path / 'go')}; exit {exit_code}", timeout="6h", retries=3)
        platform.until(job, "running")
        with platform.ctx.db.write() as session:
            jobs.job_by_id(session, job.id).attempts[-1].started_at -= 7 * 3600
    (tmp_path / "go").touch()
    state = platform.ctx.folder(job.id).replica(1, "worker-0").state
    eventually(lambda: json.loads(state.read_text())["finished"])
    with platform.running():
        ended = platform.until(job, ending[0])
    assert (ended.end_reason, ended.attempt) == (ending[1], 1)


def test_a_job_that_was_killed_with_the_server_has_not_run_until_the_next_one_came(platform):
    """As when a logout or the end of a container takes every process, though the machine stays up."""
    with platform.running():
        job = platform.submit("echo $$; [ $TRAINSHED_ATTEMPT = 2 ] || exec sleep 1000", timeout="6h", retries=1)
        platform.until(job, "running")
        with platform.ctx.db.write() as session:
            jobs.job_by_id(session, job.id).attempts[-1].started_at -= 8 * 3600
    files = platform.ctx.folder(job.id).replica(1, "worker-0")
    command = psutil.Process(int(eventually(files.model_log.read_text)))
    supervisor = next(each for each in command.parents() if is_supervisor(each.cmdline(), platform.home.jobs))
    for process in (supervisor, command):
        process.kill()
    eventually(lambda: not is_alive(supervisor.pid) and not is_alive(command.pid))
    for file in files.folder.iterdir():
        os.utime(file, (time.time() - 7 * 3600,) * 2)
    with platform.running():

        def has_ended():
            platform.controller.run_pass()
            return platform.get(job).ended_at

        eventually(has_ended)
        first = list_attempts(platform.ctx, platform.caller, job.id).items[0]
        assert (platform.get(job).status, round(first.run_seconds / 3600)) == ("succeeded", 1)
