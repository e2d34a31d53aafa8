"""Nodes as the cluster tells of them, and gangs that its scheduler does not place."""

import json

import pytest

from tests.cluster.builders import GANGS, NODE, PLAIN, SMALL, TAINT, render_gang
from tests.harness import eventually
from trainshed.backends.kubernetes.manifests import render_queue
from trainshed.backends.kubernetes.names import INSTALLATION
from trainshed.scheduler.model import Queue
from trainshed.spec.errors import InvalidInput

pytestmark = pytest.mark.cluster


@pytest.fixture
def gpus(cluster, kube):
    cluster.declare({"nvidia.com/gpu": "4"})
    eventually(lambda: kube.client.nodes.get(NODE).total.gpu == 4)
    yield
    cluster.kubectl("delete", "pod", "neighbour", "--ignore-not-found", "--grace-period=0", "--force")
    cluster.declare({"nvidia.com/gpu": None})
    eventually(lambda: kube.client.nodes.get(NODE).total.gpu == 0)


def test_a_job_waits_for_the_gpus_that_another_workload_holds(kube, cluster, gpus):
    limits = {"limits": {"nvidia.com/gpu": "3", "cpu": "100m"}}
    container = {"name": "main", "image": PLAIN.address, "command": ["sleep", "1000"], "resources": limits}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": {"containers": [container]}}
    )
    eventually(lambda: kube.client.nodes.get(NODE).free.gpu == 1)
    node = kube.client.nodes.get(NODE)
    assert (node.vendor, node.architecture, node.total.cpu - node.free.cpu) == ("nvidia", "x86_64", pytest.approx(0.1))

    job = kube.submit("echo $MA_NUM_GPUS $CUDA_VISIBLE_DEVICES; sleep 1000", resources=SMALL | {"gpu": 2})
    assert kube.client.jobs.explain(job.id).cause == "gpu_used_outside"
    cluster.kubectl("delete", "pod", "neighbour", "--grace-period=1")
    eventually(lambda: kube.lines(job) == ["2 0,1"])
    assert cluster.of_job(job)[0]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "2"
    kube.stop_jobs()


def test_labels_give_the_pool_and_taints_need_tolerations(kube, cluster):
    kube.client.pools.create("special")
    cluster.kubectl("label", "node", NODE, "trainshed/pool=special", "zone=north")
    cluster.kubectl("taint", "node", NODE, TAINT)
    try:
        eventually(lambda: kube.client.nodes.get(NODE).pool == "special")
        eventually(lambda: TAINT in _refusal(kube))
        fields = {"tolerations": [{"key": "dedicated", "value": "lab"}], "node_selector": {"zone": "north"}}
        assert kube.run("true", pool="special", resources=SMALL, **fields).status == "succeeded"
        cluster.kubectl("cordon", NODE)
        eventually(lambda: kube.client.nodes.get(NODE).state == "cordoned")
        assert kube.client.jobs.explain(kube.submit("true", resources=SMALL, **fields).id).cause == "node_cordoned"
        kube.stop_jobs()
    finally:
        cluster.kubectl("uncordon", NODE)
        cluster.kubectl("label", "node", NODE, "trainshed/pool-", "zone-")
        cluster.kubectl("taint", "node", NODE, f"{TAINT}-")
        eventually(lambda: not _refusal(kube) and kube.client.nodes.get(NODE).state == "ready")


def _refusal(site):
    try:
        site.client.jobs.check({"kind": "training", "command": "true"})
    except InvalidInput as error:
        return error.message
    return ""


def test_the_cluster_may_choose_another_node_and_a_lost_node_spends_no_retry(own_kube, cluster):
    """The second node is only an object, with no kubelet. The test binds the pod, as a scheduler would."""
    site = own_kube(scheduler="volcano", node_timeout="1s")
    job = site.submit("true", resources=SMALL)
    (pod,) = eventually(lambda: cluster.of_job(job))
    capacity = {"cpu": "8", "memory": "8Gi", "pods": "10"}
    status = {"allocatable": capacity, "capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.kubectl("create", "-f-", input=json.dumps(_object("Node", "node2", status=status)))
    try:
        eventually(lambda: len(site.client.nodes.list().items) == 2)
        _bind(cluster, pod["metadata"]["name"], "node2")
        eventually(lambda: site.client.jobs.get(job.id).replicas[0].node == "node2")
        assert site.client.nodes.get(NODE).free.cpu == site.client.nodes.get(NODE).total.cpu

        assert (site.status(job), site.client.jobs.get(job.id).attempt) == ("starting", 1), site.events(job)
        silent = {"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}
        patch = json.dumps({"status": {"conditions": [silent]}})
        cluster.kubectl("patch", "node", "node2", "--subresource=status", "-p", patch)
        eventually(lambda: site.client.jobs.get(job.id).attempt == 2)
        assert any("node2, was lost. Queued again, with no retry spent" in event.message for event in site.events(job))
        assert site.client.nodes.get("node2").state == "unavailable"
        eventually(lambda: cluster.get("pod", pod["metadata"]["name"]) is None)
    finally:
        cluster.kubectl("delete", "node", "node2")


def test_a_replica_does_not_wait_for_the_name_of_a_peer_that_has_finished(own_kube, cluster):
    """DNS caches can hold one replica back for half a minute. Here the test does, by binding its pod late."""
    site = own_kube(scheduler="volcano")
    job = site.submit("true", replicas=2, resources=SMALL)
    eventually(lambda: len(cluster.of_job(job)) == 2)
    early, late = (f"job-{job.id}-1-worker-{rank}" for rank in range(2))
    address = {"status": {"podIP": "10.244.0.254", "podIPs": [{"ip": "10.244.0.254"}]}}
    cluster.kubectl("patch", "pod", late, "--subresource=status", "--type=merge", "-p", json.dumps(address))
    _bind(cluster, early, NODE)
    eventually(lambda: cluster.get("pod", early)["status"]["phase"] == "Succeeded")
    _bind(cluster, late, NODE)
    assert (site.finish(job).status, site.finish(job).attempt) == ("succeeded", 1)


def _bind(cluster, pod, node):
    cluster.kubectl("create", "-f-", input=json.dumps(_object("Binding", pod, target={"kind": "Node", "name": node})))


def _object(kind, name, **rest):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **rest}


def test_a_gang_that_volcano_does_not_place_returns_to_the_queue_with_its_reason(own_kube, cluster, recorded):
    """No Volcano runs here. The test gives the PodGroup the status that a real one gave to a waiting gang."""
    site = own_kube(scheduler="auto", bind_timeout="12s")
    site.client.queues.create("Research", weight=7, reclaim=False)
    job = site.submit("true", replicas=2, resources=SMALL, queue="Research", priority="low")
    (group,) = eventually(lambda: cluster.of_job(job, "podgroups"))
    status = json.dumps({"status": recorded("waiting", "PodGroup", "b")[0]["status"]})
    cluster.kubectl("patch", "podgroup", group["metadata"]["name"], "--type=merge", "-p", status)

    reason = "2/2 tasks in gang unschedulable"
    eventually(lambda: site.client.jobs.explain(job.id).evidence[0].startswith(f"Volcano says: {reason}"))
    assert (group["spec"]["minMember"], group["spec"]["priorityClassName"]) == (2, "trainshed-trainshed-low")
    queue = cluster.get("queue", group["spec"]["queue"])["spec"]
    assert (queue["weight"], queue["reclaimable"]) == (7, False)

    eventually(lambda: site.client.jobs.get(job.id).attempt == 2)
    (returned,) = [event.message for event in site.events(job) if "no retry spent" in event.message]
    assert returned.startswith(f"Volcano did not place it within 12s: {reason}")
    site.stop_jobs()
    eventually(lambda: not cluster.of_job(job, "pods,podgroups,services"))

    site.client.queues.update("Research", weight=3)
    eventually(lambda: cluster.get("queue", group["spec"]["queue"])["spec"]["weight"] == 3)
    site.client.queues.delete("Research")
    eventually(lambda: cluster.get("queue", group["spec"]["queue"]) is None)
    cluster.kubectl("delete", "queues", f"-l{INSTALLATION}={site.home.installation_file.read_text()}")


def test_every_manifest_passes_strict_validation(cluster):
    queues = [render_queue("abc", Queue(name, weight)) for name, weight in (("default", 1), ("9_Q." + "x" * 59, 65535))]
    items = [item for changes in GANGS.values() for item in render_gang(**changes)] + queues

    def validate(items):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        return cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", input=listed)

    assert len(validate(items).splitlines()) == len(items)
    for kind in ("PodGroup", "Queue"):
        item = next(item for item in items if item["kind"] == kind)
        with pytest.raises(AssertionError, match="unknown field"):
            validate([item | {"spec": item["spec"] | {"misspelt": 1}}])
