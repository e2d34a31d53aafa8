"""The controller, a pass at a time, with a clock that the test moves."""

import json
import time

import pytest

from tests.controller.rig import Platform
from tests.harness import eventually, until_exists
from trainshed.controller.housekeeping import CHORES
from trainshed.services import jobs, logs
from trainshed.spec.errors import NotFound


@pytest.fixture
def platform(tmp_path):
    return Platform(tmp_path / "home")


def test_an_intent_that_was_stored_but_not_acted_on_is_started_once(platform, tmp_path):
    with platform.running():
        job = platform.submit(f"echo ran >> {tmp_path}/runs")
        platform.admit_only(job)
    with platform.running():
        assert platform.until(job, "succeeded").attempt == 1
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_job_stopped_while_starting_never_runs(platform, tmp_path):
    with platform.running():
        job = platform.submit(f"touch {tmp_path}/ran")
        platform.admit_only(job)
        jobs.stop_job(platform.ctx, platform.caller, job.id)
        assert platform.until(job, "stopped").exit_code is None
    assert not (tmp_path / "ran").exists()


def test_the_timeout_counts_running_time_and_survives_a_restart(platform):
    with platform.running():
        job = platform.submit("sleep 1000", timeout="6h", retries=3)
        platform.until(job, "running")
        platform.skipped_seconds = 5.9 * 3600
        platform.controller.run_pass()
        assert platform.get(job).status == "running"
    with platform.running():
        platform.skipped_seconds = 6 * 3600
        ended = platform.until(job, "stopped")
    assert (ended.end_reason, ended.attempt, ended.exit_code) == ("timeout", 1, 143)


def test_a_job_that_finished_before_the_stop_reached_it_has_succeeded(platform, tmp_path):
    with platform.running():
        job = platform.submit(until_exists(tmp_path / "go"))
        platform.until(job, "running")
        (tmp_path / "go").touch()
        state = platform.ctx.folder(job.id).replica(1, "worker-0").state
        eventually(lambda: json.loads(state.read_text())["finished"])
        jobs.stop_job(platform.ctx, platform.caller, job.id)
        assert platform.until(job, "succeeded").end_reason == "completed"


def test_a_reboot_queues_the_job_again_without_spending_a_retry(platform):
    with platform.running():
        job = platform.submit("true", retries=0)
        platform.admit_only(job)
        # What a supervisor leaves when the machine goes down under it.
        files = platform.ctx.folder(job.id).replica(1, "worker-0")
        files.folder.mkdir(parents=True)
        files.state.write_text(json.dumps({"version": 1, "boot_id": "an earlier boot", "started_at": time.time()}))
        assert platform.until(job, "succeeded").attempt == 2


def test_higher_priority_starts_first_and_equals_keep_their_order(platform, tmp_path):
    with platform.running():
        order = ["low", "medium", "high", "medium"]
        queued = [platform.submit(f"echo {i} >> {tmp_path}/order", priority=p) for i, p in enumerate(order)]
        platform.until(queued[0], "succeeded")
    assert (tmp_path / "order").read_text().split() == ["2", "1", "3", "0"]


def test_a_failure_to_stage_ends_the_job_with_its_cause(platform):
    with platform.running():
        platform.home.jobs.write_text("in the way")
        ended = platform.until(platform.submit("true"), "failed")
    assert ended.end_reason == "start_failed"
    assert "Not a directory" in ended.message


def test_logs_go_after_thirty_days_and_leftovers_at_once(platform):
    def keep_house(days_later):
        platform.skipped_seconds = days_later * 86400
        for chore in CHORES:
            chore(platform.ctx)

    with platform.running():
        job = platform.until(platform.submit("echo said | tee $TRAINSHED_OUTPUT_DIR/kept"), "succeeded")
    with platform.running():
        folder = platform.ctx.folder(job.id)
        folder.drafts(1).mkdir(parents=True)
        keep_house(29.9)
        assert not folder.cache(1).exists()
        assert b"".join(logs.raw_log(platform.ctx, platform.caller, job.id, "model.log")) == b"said\n"
        keep_house(30.1)
        with pytest.raises(NotFound, match=r"were removed on .* `log_retention`"):
            logs.list_logs(platform.ctx, platform.caller, job.id)
    assert not folder.replica(1, "worker-0").model_log.exists()
    assert (folder.output / "kept").exists()


def test_a_job_starts_after_a_disk_was_full_too_briefly_for_anyone_to_ring(tmp_path, monkeypatch):
    platform = Platform(tmp_path / "home")
    with platform.running():
        job = platform.submit("true")
        with monkeypatch.context() as patch:
            patch.setattr("trainshed.controller.admission.has_room", lambda _: False)
            wait_seconds = platform.controller.run_pass()
        assert (platform.get(job).status, wait_seconds is not None) == ("queued", True)
        platform.skipped_seconds += wait_seconds
        platform.controller.run_pass(rang=False)
        assert platform.get(job).status == "starting"
        platform.until(job, "succeeded")
