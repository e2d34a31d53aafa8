"""What the cluster does to pods, and what becomes of their jobs."""

import json

import pytest

from tests.cluster.builders import NODE, SMALL
from tests.harness import eventually

pytestmark = pytest.mark.cluster

UNTIL_THIRD = "echo attempt $TRAINSHED_ATTEMPT; [ $TRAINSHED_ATTEMPT = 3 ] || sleep 1000"


def await_attempt(site, job, number):
    eventually(lambda: (seen := site.client.jobs.get(job.id)).attempt == number and seen.status == "running", 90)


def test_an_eviction_and_a_deleted_pod_restart_the_gang_and_spend_no_retry(kube, cluster):
    job = kube.submit(UNTIL_THIRD, replicas=2, resources=SMALL)
    await_attempt(kube, job, 1)
    name = f"job-{job.id}-1-worker-1"
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    cluster.kubectl("create", f"--raw=/api/v1/namespaces/trainshed/pods/{name}/eviction", "-f-", input=eviction)
    await_attempt(kube, job, 2)
    cluster.kubectl("delete", "pod", f"job-{job.id}-2-worker-0", "--grace-period=0", "--force")

    assert (kube.finish(job).status, kube.finish(job).attempt) == ("succeeded", 3)
    first, second = [event.message for event in kube.events(job) if "no retry spent" in event.message]
    assert first.startswith("Replica worker-1 was evicted: the cluster evicted its pod")
    assert second.startswith("Replica worker-0 was evicted: its pod was deleted")


def test_each_failure_has_its_own_end_reason(kube, cluster, build_image):
    cluster.load_image(build_image({"/bin/.wh.bash": b""}, tags=["localhost/no-bash:dev"]))
    jobs = {
        "exit": kube.submit("[ $RANK = 1 ] && exit 3; sleep 1000", replicas=2, resources=SMALL),
        "memory": kube.submit("python3 -c 'b\"x\" * 2**30'; sleep 1000", resources=SMALL | {"memory": "96Mi"}),
        "no bash": kube.submit("true", image="localhost/no-bash:dev", resources=SMALL),
        "no command": kube.submit(["no-such-program"], resources=SMALL),
        "exception": kube.submit("python3 -c 'import torhc' 2>/dev/null", resources=SMALL, retries=2),
    }
    ended = {name: kube.finish(job) for name, job in jobs.items()}
    assert {name: (job.status, job.end_reason) for name, job in ended.items()} == {
        "exit": ("failed", "error"),
        "memory": ("failed", "out_of_memory"),
        "no bash": ("failed", "start_failed"),
        "no command": ("failed", "start_failed"),
        "exception": ("failed", "error"),
    }
    assert ended["exit"].exit_code == 3 and "worker-1" in ended["exit"].message
    assert "96" in ended["memory"].message
    assert "has no bash" in ended["no bash"].message
    assert "Command not found" in ended["no command"].message
    assert (ended["exception"].attempt, kube.client.jobs.explain(jobs["exception"].id).cause) == (1, "missing_module")


def test_a_memory_limit_that_the_namespace_imposed_is_named(kube, cluster):
    with cluster.default_memory_limit("96Mi"):
        # The pause lets the node hear of the kill before the container ends.
        job = kube.run("python3 -c 'b\"x\" * 2**30' || (sleep 2; exit 137)", resources=SMALL)
    assert job.end_reason == "out_of_memory" and "its limit is 96" in job.message


def test_an_image_is_pulled_with_the_jobs_credentials_and_not_without(kube, cluster, registry, image_address):
    kube.client.secrets.set("login", ":".join(registry.credentials))
    fields = {"image": image_address, "resources": SMALL}
    job = kube.run("echo pulled", registry_secret="login", **fields)
    assert (job.status, kube.lines(job)) == ("succeeded", ["pulled"]), job.message
    assert any("Successfully pulled" in event.message for event in kube.events(job))

    # The node has the image by now, which must not be enough.
    member = kube.colleague()
    registry_name = kube.client.registries.create("private", address=image_address.split("/")[0], insecure=True).name
    member.client.secrets.set("login", ":".join(registry.credentials))
    blocker = kube.submit("sleep 1000", resources={"cpu": kube.client.nodes.get(NODE).total.cpu})
    job = member.submit("true", registry_secret="login", **fields)
    member.client.secrets.set("login", "someone:wrong")
    kube.client.jobs.stop(blocker.id)
    job = member.finish(job)
    kube.client.registries.delete(registry_name)
    assert job.end_reason == "start_failed" and "registry_secret" in job.message
    assert member.client.jobs.explain(job.id).cause == "image_pull_failed"


def test_a_hung_job_shows_its_stacks(kube):
    command = ["python3", "-c", "import time\ndef wait_for_peer(): time.sleep(1000)\nwait_for_peer()"]
    job = kube.run(command, resources=SMALL, hang_timeout="3s", on_hang="stop")
    assert job.end_reason == "hung"
    assert "wait_for_peer" in kube.cli("job", "explain", job.id).stdout
