"""`job resume`."""

import pytest

from tests.harness import eventually, until_exists
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput
from trainshed.spec.variables import GRACE_VARIABLE

COUNT = "echo $TRAINSHED_ATTEMPT >> $TRAINSHED_OUTPUT_DIR/runs; cat $TRAINSHED_OUTPUT_DIR/runs"


def stopped(user, **fields):
    job = user.submit("sleep 1000", **fields)
    user.client.jobs.stop(job.id, force=True)
    return user.finish(job)


def test_disable_then_enable_waits_for_the_stop_and_keeps_the_output(site):
    saving = f'trap "{until_exists(site.cwd / "saved")}; exit" TERM; sleep 1000 & wait'
    job = site.submit(f"[ $TRAINSHED_ATTEMPT = 2 ] || {{ {COUNT}; {saving}; }}; {COUNT}")
    eventually(lambda: site.lines(job))
    site.cli("job", "disable", job.id)
    with pytest.raises(Conflict, match="still stopping"):
        site.client.jobs.resume(job.id)
    enable = site.popen("job", "enable", job.id)
    assert "Waiting for job" in enable.stderr.readline()
    (site.cwd / "saved").touch()
    assert "is queued again" in enable.communicate()[0]
    ended = site.finish(job)
    assert (ended.status, ended.attempt, site.lines(job)) == ("succeeded", 2, ["1", "1", "2"])
    with pytest.raises(Conflict, match="job resubmit"):
        site.client.jobs.resume(job.id)


def test_a_failed_job_gets_its_retries_again(site):
    job = site.run("exit 3", retries=1)
    resumed = site.client.jobs.resume(job.id)
    assert (job.attempt, resumed.status, resumed.ended_at) == (2, "queued", None)
    assert (site.finish(job).status, site.finish(job).attempt) == ("failed", 4)


def test_resuming_twice_queues_it_once(site):
    job = stopped(site)
    for _ in range(2):
        assert not site.client.jobs.resume(job.id).ended
    assert sum("Resumed by" in event.message for event in site.events(job)) == 1
    with pytest.raises(Conflict, match="Stop it"):
        site.client.jobs.resume(job.id, {"retries": 1})


def test_a_job_whose_time_is_up_needs_a_new_timeout(site):
    job = site.run("[ $TRAINSHED_ATTEMPT = 2 ] || sleep 1000", timeout="0.3s")
    for changes in ({}, {"timeout": "0.3s"}):
        with pytest.raises(InvalidInput, match="counts all attempts"):
            site.client.jobs.resume(job.id, changes)
    assert "timeout" not in site.json("job", "resume", job.id, "--timeout=none")["spec"]
    assert site.finish(job).status == "succeeded"


def test_a_resume_changes_limits_and_nothing_else(site):
    job = stopped(site)
    for changes, problem in (
        ({"command": "true"}, "needs a new job"),
        ({"timeout": "soon"}, "not a duration"),
        ({"resources.memory": "1000Gi"}, "memory"),
    ):
        with pytest.raises(InvalidInput, match=problem):
            site.client.jobs.resume(job.id, changes)
    assert site.client.jobs.get(job.id).spec == job.spec
    site.client.jobs.resume(job.id, {"resources.memory": "1Gi", "timeout": "2h"})
    eventually(lambda: site.status(job) == "running")
    resumed = site.client.jobs.get(job.id)
    assert (resumed.replicas[0].memory_bytes, resumed.spec["timeout"]) == (2**30, "2h")


def test_a_grace_period_that_was_set_by_its_variable_can_be_changed(site):
    job = stopped(site, env={GRACE_VARIABLE: 5})
    spec = site.client.jobs.resume(job.id, {"grace_period": "2m"}).spec
    assert (spec["grace_period"], spec["env"]) == ("2m", {GRACE_VARIABLE: "120"})


def test_the_job_keeps_its_owners_rights_and_secrets_whoever_resumes_it(site, program):
    program("bwrap")
    owner = site.colleague()
    owner.client.secrets.set("resumed", "the owner's own")
    site.client.secrets.set("resumed", "the administrator's, which is longer")
    job = owner.run(f"echo ${{#WORD}}; ls {site.home.path}/server.json", secrets={"WORD": "resumed"})
    site.client.jobs.resume(job.id)
    assert (owner.finish(job).status, owner.lines(job)[::2]) == ("failed", ["15", "15"])

    owner.client.secrets.delete("resumed")
    with pytest.raises(InvalidInput, match="no secret 'resumed'"):
        site.client.jobs.resume(job.id)
    site.client.users.set_role(job.owner, "viewer")
    with pytest.raises(Forbidden, match="may no longer run jobs"):
        site.client.jobs.resume(job.id)


def test_a_manager_cannot_set_an_administrators_job_going(site):
    with pytest.raises(Forbidden, match="only an administrator"):
        site.colleague(role="manager", tenant="default").client.jobs.resume(stopped(site).id)


def test_todays_policy_binds_a_resume(site, program):
    program("bwrap")
    owner = site.colleague()
    job = stopped(owner, priority="high", resources={"cpu": 2})
    site.client.policies.update(owner.tenant, max_priority="medium", max_cpu=1)
    with pytest.raises(InvalidInput, match="at most medium"):
        site.client.jobs.resume(job.id)
    with pytest.raises(InvalidInput, match="allows one job 1 CPU"):
        site.client.jobs.resume(job.id, {"priority": "low"})
    site.client.policies.update(owner.tenant, max_cpu=None)
    assert owner.client.jobs.resume(job.id, {"priority": "low"}).priority == "low"
