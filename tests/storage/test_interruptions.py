"""However a job is interrupted: SIGTERM, the grace period, the upload, and only then the next job."""

import pytest

from tests.harness import eventually, is_alive, until_exists
from trainshed.spec.errors import Conflict

pytestmark = pytest.mark.slow

ALL = {"cpu": 64}


def outputs(s3):
    return {"out": {"path": f"{s3}/out", "pass_as": "variable"}}


@pytest.mark.parametrize("reason", ["stopped", "preempted", "timeout", "evicted"])
def test_the_save_is_uploaded_before_the_resources_are_freed(site, bucket, s3, relay, tmp_path, reason):
    script = f"""
        [ $TRAINSHED_ATTEMPT = 1 ] || exit 0
        trap "touch {tmp_path}/told-$RANK; {until_exists(tmp_path / "go")}; echo saved > $out/last-$RANK; exit" TERM
        sleep 1000 & echo ready; wait"""
    limit = {"timeout": "2s"} if reason == "timeout" else {}
    relay.hold("PUT", "/last")
    job = site.submit(script, outputs=outputs(s3), replicas=2, priority="low", **limit)
    eventually(lambda: len(site.lines(job)) >= 2)
    follower = site.submit("true", resources=ALL, priority="high" if reason == "preempted" else "low")
    try:
        if reason == "stopped":
            site.client.jobs.stop(job.id)
        elif reason == "evicted":
            site.client.nodes.update("local", draining=True)
        eventually(lambda: len(list(tmp_path.glob("told-*"))) == 2)
    finally:
        site.client.nodes.update("local", cordoned=False)
    assert (site.status(job), site.status(follower)) == ("stopping", "queued")
    (tmp_path / "go").touch()
    eventually(lambda: relay.held)
    assert (site.status(job), site.status(follower)) == ("stopping", "queued")
    relay.behave()
    assert site.finish(follower).status == "succeeded"
    assert bucket.contents("out/") == {"last-0": b"saved\n", "last-1": b"saved\n"}
    assert site.client.jobs.attempts(job.id).items[0].end_reason == reason


def test_modelarts_variable_sets_the_time_until_sigkill(site):
    job = site.submit("trap '' TERM; echo $$; exec sleep 1000", env={"MA_TERMINATION_GRACE_PERIOD_SECONDS": 1})
    (pid,) = eventually(lambda: site.lines(job))
    site.client.jobs.stop(job.id)
    assert (site.finish(job).exit_code, is_alive(pid)) == (137, False)
    times = {event.type: event.time for event in site.events(job)}
    assert 1 <= (times["stopped"] - times["stopping"]).total_seconds() < 60


def test_a_resumed_job_waits_for_the_upload_that_a_forced_stop_left(site, bucket, s3, relay):
    relay.hold("PUT")
    job = site.submit(
        "echo $TRAINSHED_ATTEMPT > $out/file; [ $TRAINSHED_ATTEMPT = 2 ] || sleep 1000", outputs=outputs(s3)
    )
    eventually(lambda: relay.held)
    site.client.jobs.stop(job.id, force=True)
    assert site.finish(job).upload_status == "uploading"
    with pytest.raises(Conflict, match="still uploading"):
        site.client.jobs.release(job.id)
    site.client.jobs.resume(job.id)
    assert site.run("true", resources=ALL).status == "succeeded"
    assert (site.client.jobs.explain(job.id).cause, site.client.jobs.get(job.id).attempt) == ("uploading", 1)
    relay.behave()
    assert (site.finish(job).status, bucket.contents()) == ("succeeded", {"out/file": b"2\n"})


def test_a_job_whose_upload_alone_failed_is_not_trained_again(site, s3, relay):
    relay.refuse_writes()
    job = site.run("touch $out/file", outputs=outputs(s3))
    with pytest.raises(Conflict, match="job retry-upload"):
        site.client.jobs.resume(job.id)
