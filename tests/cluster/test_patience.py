"""What the cluster puts off or fails to give, and for how long a job waits for it."""

import pytest

from tests.cluster.builders import SMALL
from tests.harness import eventually

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def impatient(cluster):
    with cluster.running_site(bind_timeout="4s", start_timeout="2s") as site:
        yield site


def test_a_full_quota_of_the_namespace_returns_the_job_to_the_queue(impatient, cluster):
    cluster.kubectl("create", "quota", "full", "--hard=pods=0")
    try:
        eventually(lambda: cluster.get("quota", "full")["status"])
        job = impatient.submit("true", resources=SMALL)
        eventually(lambda: "exceeded quota: full" in "".join(impatient.client.jobs.explain(job.id).evidence))
        eventually(lambda: impatient.client.jobs.get(job.id).attempt >= 2)
    finally:
        cluster.kubectl("delete", "quota", "full")
    assert impatient.finish(job).status == "succeeded"
    returned = next(event.message for event in impatient.events(job) if "no retry spent" in event.message)
    assert returned.startswith("Its pods could not be made within 4s.") and "exceeded quota: full" in returned


def test_a_volume_that_cannot_be_mounted_is_an_event_and_then_a_failure_to_start(impatient, cluster, tmp_path):
    cluster.claim("missing", tmp_path / "not-on-the-node")
    (folder := tmp_path / "on-the-server").mkdir()
    impatient.client.storages.create("missing", path=str(folder), claim="missing")
    job = impatient.run("true", resources=SMALL, mounts=[{"storage": "missing", "path": "/data"}])
    assert job.end_reason == "start_failed" and "not-on-the-node is not a directory" in job.message
    assert any(event.message.startswith("Cluster: worker-0: FailedMount: ") for event in impatient.events(job))


def test_without_dns_a_gang_fails_to_start_and_a_lone_replica_finds_itself(impatient, cluster):
    start_again = cluster.stop_program("coredns")
    try:
        gang = impatient.submit("echo ran", replicas=2, resources=SMALL)
        lone = impatient.submit(
            "python3 -c \"import socket; socket.gethostbyname('$VC_WORKER_HOSTS')\"", resources=SMALL
        )
        gang, lone = impatient.finish(gang), impatient.finish(lone)
    finally:
        start_again()
    assert (gang.end_reason, impatient.lines(gang), lone.status) == ("start_failed", [], "succeeded")
    assert "the cluster's DNS" in gang.message
