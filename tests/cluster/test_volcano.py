"""What only a real Volcano can show. These skip where none runs; docs/kubernetes.md says how to run them.

Trainshed admits no gang that it knows not to fit. So to hold one back in Volcano, the tests cap its queue there.
"""

import json

import pytest

from tests.cluster.builders import NODE, PLAIN
from tests.harness import eventually
from trainshed.backends.kubernetes.names import INSTALLATION, queue_name

pytestmark = pytest.mark.cluster

GPU = "nvidia.com/gpu"
#: With so many, Volcano's leeway of a fifth lets in a gang that does not fit, and only the gang rule holds it back.
CARDS = 10
GANG = {"replicas": 2, "resources": {"cpu": 0.1, "gpu": 1}}


class Volcano:
    """A server, and its mirror in Volcano."""

    def __init__(self, cluster, site):
        self.cluster, self.site, self.installation = cluster, site, site.home.installation_file.read_text()

    def queue(self, name="default"):
        return self.cluster.get("queue", queue_name(self.installation, name))

    def cap(self, cards):
        eventually(self.queue)
        patch = json.dumps({"spec": {"capability": cards and {GPU: cards}}})
        self.cluster.kubectl("patch", "queue", self.queue()["metadata"]["name"], "--type=merge", "-p", patch)

    def says(self, job):
        return " ".join(line for line in self.site.client.jobs.explain(job.id).evidence if "Volcano says" in line)

    def nodes_of(self, job):
        return [pod["spec"].get("nodeName") for pod in self.cluster.of_job(job)]


@pytest.fixture
def volcano(cluster, own_kube):
    # Its scheduler makes this queue, and its controller manager opens it.
    if (cluster.get("queue", "default") or {}).get("status", {}).get("state") != "Open":
        pytest.skip("no Volcano runs on the cluster")
    started = []

    def start(**changes):
        started.append(Volcano(cluster, own_kube(scheduler="auto", **changes)))
        eventually(lambda: started[-1].site.client.nodes.get(NODE).total.gpu == CARDS)
        return started[-1]

    cluster.declare({GPU: str(CARDS)})
    yield start
    for each in started:
        each.site.close()
        cluster.kubectl("delete", "queues", f"-l{INSTALLATION}={each.installation}")
    cluster.kubectl("delete", "pod", "neighbour", "--ignore-not-found", "--grace-period=0", "--force")
    cluster.declare({GPU: None})


def test_a_gang_that_does_not_fit_starts_no_pod_and_runs_once_there_is_room(volcano, cluster):
    site = (volcano := volcano()).site
    volcano.cap(1)
    job = site.submit("echo $RANK of $WORLD_SIZE", framework="pytorch", **GANG)
    eventually(lambda: "quota" in volcano.says(job))

    container = {"name": "main", "image": PLAIN.address, "command": ["sleep", "1000"]}
    spec = {"nodeName": NODE, "containers": [container | {"resources": {"limits": {GPU: CARDS - 1}}}]}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": spec})
    volcano.cap(None)
    eventually(lambda: "1/2 tasks in gang unschedulable" in volcano.says(job))
    assert (volcano.nodes_of(job), site.status(job)) == ([None, None], "starting")
    eventually(lambda: f"Insufficient {GPU}" in volcano.says(job))
    assert "quota" not in volcano.says(job)

    cluster.kubectl("delete", "pod", "neighbour", "--grace-period=1")
    job = site.finish(job)
    assert (job.status, job.attempt, [each.node for each in job.replicas]) == ("succeeded", 1, [NODE, NODE])
    assert sorted(line[-6:] for line in site.lines(job)) == ["0 of 2", "1 of 2"]
    eventually(lambda: not cluster.of_job(job, "pods,podgroups,services"))
    assert not cluster.kubectl("get", "podgroups", "-oname")


def test_a_gang_that_stays_unbound_returns_with_volcanos_reason_and_spends_no_retry(volcano):
    site = (volcano := volcano(bind_timeout="6s")).site
    volcano.cap(1)
    job = site.submit("true", retries=0, **GANG)
    eventually(lambda: site.client.jobs.get(job.id).attempt == 2)
    returned = next(event.message for event in site.events(job) if "no retry spent" in event.message)
    assert returned.startswith("Volcano did not place it within 6s: queue resource quota insufficient")

    volcano.cap(None)
    assert site.finish(job).status == "succeeded"


def test_queues_are_mirrored_and_the_higher_priority_is_placed_first(volcano, cluster):
    site = (volcano := volcano()).site
    site.client.queues.create("Research", weight=7, reclaim=False)
    assert site.run("true", queue="Research", **GANG).status == "succeeded"
    queue = volcano.queue("Research")
    assert (queue["spec"]["weight"], queue["spec"]["reclaimable"], queue["status"]["state"]) == (7, False, "Open")
    site.client.queues.update("Research", weight=3)
    eventually(lambda: volcano.queue("Research")["spec"]["weight"] == 3)
    site.client.queues.delete("Research")
    eventually(lambda: volcano.queue("Research") is None)

    volcano.cap(1)
    low = site.submit("true", priority="low", **GANG)
    eventually(lambda: volcano.says(low))
    high = site.submit("sleep 1000", priority="high", **GANG)
    eventually(lambda: volcano.says(high))
    assert [cluster.of_job(job)[0]["spec"]["priority"] for job in (low, high)] == [1000, 3000]
    volcano.cap(2)
    eventually(lambda: site.status(high) == "running")
    assert volcano.nodes_of(low) == [None, None]
    site.client.jobs.stop(high.id)
    assert site.finish(low).status == "succeeded"


def test_the_doctor_gets_a_pod_through_volcano(volcano):
    checks = {each["name"]: each for each in volcano().site.json("doctor")["checks"]}
    assert [checks[name]["status"] for name in ("scheduler", "trial")] == ["ok", "ok"]
    assert checks["gpus"]["detail"] == f"{CARDS} x nvidia."
