"""The API server and Trainshed's own server go away, and come back."""

import threading
from contextlib import closing

import pytest

from tests.cluster.builders import PLAIN, SMALL
from tests.cluster.cluster import NAMESPACE
from tests.cluster.relay import Relay
from tests.harness import eventually
from trainshed.backends.kubernetes.api import Api, Refused, path_of
from trainshed.backends.kubernetes.names import ATTEMPT, INSTALLATION, JOB

pytestmark = pytest.mark.cluster

#: Of nodes, all pods, our pods, services and events.
WATCHES = 5
UNTIL_TOLD = "echo began; until [ -e $TRAINSHED_OUTPUT_DIR/go ]; do sleep 0.1; done; echo done; exit {}"


@pytest.fixture
def relay(cluster, tmp_path):
    with closing(Relay(cluster.kubeconfig, tmp_path)) as relay:
        yield relay


def running(site, exit_code, **fields):
    job = site.submit(UNTIL_TOLD.format(exit_code), resources=SMALL, **fields)
    eventually(lambda: site.status(job) == "running")
    return job


def let_end(site, job):
    (site.home.jobs / job.id / "output" / "go").touch()
    log = site.home.jobs / job.id / "attempts/1/replicas/worker-0/runner.log"
    eventually(lambda: "The command ended" in log.read_text())


def test_after_a_restart_pods_are_adopted_and_only_this_installations_orphans_removed(own_kube, cluster):
    site = own_kube()
    lasting, ending = running(site, 0), running(site, 3)
    (before,) = cluster.of_job(lasting)
    site.kill()
    let_end(site, ending)
    ours = site.home.installation_file.read_text()
    spec = {"containers": [{"name": "main", "image": PLAIN.address}], "schedulerName": "nobody"}
    for name, installation in (("orphan", ours), ("foreign", "another")):
        metadata = {"name": name, "labels": {INSTALLATION: installation, JOB: "gone", ATTEMPT: "1"}}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}},
        )

    (stale := site.home.pod_runtimes / "of-an-earlier-release").mkdir()
    site.start()
    assert site.finish(ending).exit_code == 3
    eventually(lambda: not cluster.get("pod", "orphan") and not cluster.get("service", "orphan"))
    assert [pod["metadata"]["uid"] for pod in cluster.of_job(lasting)] == [before["metadata"]["uid"]]
    assert stale.exists()
    let_end(site, lasting)
    eventually(lambda: not stale.exists())
    assert (site.finish(lasting).status, site.lines(lasting)) == ("succeeded", ["began", "done"])
    assert cluster.get("pod", "foreign") and cluster.get("service", "foreign")
    cluster.clear("another")


def test_jobs_survive_429_409_paged_lists_and_watches_that_break_or_expire(relay, own_kube, cluster):
    site = own_kube(kubeconfig=str(relay.kubeconfig))
    site.client.secrets.set("token", "hunter2-hunter2")
    busy, conflict = (429, "TooManyRequests"), (409, "Conflict")
    relay.refusals = {("POST", "secrets"): [conflict], ("POST", "pods"): [busy, conflict, *[busy] * 5]}
    jobs = [running(site, 3, secrets={"TOKEN": "token"}), running(site, 0)]
    assert not any(relay.refusals.values())

    eventually(lambda: len(relay.watches) == WATCHES)
    relay.requests.clear()
    relay.cut_watches()
    eventually(lambda: len(relay.watches) == WATCHES)
    assert {verb for verb, _ in relay.requests} == {"watch"}

    relay.expiry = expiry = threading.Event()
    relay.cut_watches()
    for job in jobs:
        let_end(site, job)
        eventually(lambda job=job: cluster.of_job(job)[0]["status"]["phase"] != "Running")
    relay.expiry = None
    expiry.set()
    assert [(site.finish(job).exit_code, site.finish(job).attempt) for job in jobs] == [(3, 1), (0, 1)]
    assert relay.requests.count(("list", "pods")) > 2
    assert "No job changes" not in site.home.server_log.read_text()


def test_the_account_has_no_further_rights(cluster):
    api = Api(cluster.kubeconfig)
    for forbidden in (path_of("secrets", NAMESPACE), path_of("services", "default")):
        with pytest.raises(Refused, match="forbidden"):
            api.get(forbidden)


def test_no_job_changes_while_the_api_server_is_down(kube, cluster):
    lasting, ending = running(kube, 0), running(kube, 3)
    start_again = cluster.stop_program("apiserver")
    try:
        eventually(lambda: "does not answer" in kube.client.jobs.explain(lasting.id).evidence[0])
        let_end(kube, ending)
        waiting = kube.submit("true", resources=SMALL)
        kube.cli("server", "stop")
        kube.start()
        eventually(lambda: kube.home.server_log.read_text().count("No job changes meanwhile") >= 2)
        assert [kube.status(job) for job in (lasting, ending, waiting)] == ["running", "running", "queued"]
        assert kube.lines(ending) == ["began", "done"]
        with kube.http() as http:
            assert http.get(f"{kube.address.url}/healthz").status_code == 200
            assert "trainshed_cluster_reachable 0" in http.get(f"{kube.address.url}/metrics").text
    finally:
        start_again()

    assert (kube.finish(ending).exit_code, kube.finish(waiting).status) == (3, "succeeded")
    let_end(kube, lasting)
    assert (kube.finish(lasting).status, kube.finish(lasting).attempt) == ("succeeded", 1)
