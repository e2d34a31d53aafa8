"""The API server and Trainshed's own server go away, and come back."""

import pytest

from tests.cluster.builders import PLAIN
from tests.cluster.cluster import NAMESPACE
from tests.harness import eventually
from trainshed.backends.kubernetes.api import Api, Refused, path_of
from trainshed.backends.kubernetes.names import ATTEMPT, INSTALLATION, JOB

pytestmark = pytest.mark.cluster

SMALL = {"cpu": 0.2}
UNTIL_TOLD = "echo began; until [ -e $TRAINSHED_OUTPUT_DIR/go ]; do sleep 0.1; done; echo done; exit {}"


def running(site, exit_code):
    job = site.submit(UNTIL_TOLD.format(exit_code), resources=SMALL)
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

    site.start()
    assert site.finish(ending).exit_code == 3
    eventually(lambda: not cluster.get("pod", "orphan") and not cluster.get("service", "orphan"))
    assert [pod["metadata"]["uid"] for pod in cluster.of_job(lasting)] == [before["metadata"]["uid"]]
    let_end(site, lasting)
    assert (site.finish(lasting).status, site.lines(lasting)) == ("succeeded", ["began", "done"])
    assert cluster.get("pod", "foreign") and cluster.get("service", "foreign")
    cluster.clear("another")


def test_lists_are_paged_and_the_account_has_no_further_rights(cluster):
    api, path = Api(cluster.kubeconfig), path_of("services", NAMESPACE)
    for number in range(3):
        metadata = {"name": f"paged-{number}", "labels": {INSTALLATION: "paged"}}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}}
        assert api.create(path, service) and api.create(path, service) is None
    pages = list(api.list(path, {"labelSelector": f"{INSTALLATION}=paged"}, page_size=2))
    assert len(pages) > 1 and sum(len(page["items"]) for page in pages) == 3
    cluster.clear("paged")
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
    finally:
        start_again()

    assert (kube.finish(ending).exit_code, kube.finish(waiting).status) == (3, "succeeded")
    let_end(kube, lasting)
    assert (kube.finish(lasting).status, kube.finish(lasting).attempt) == ("succeeded", 1)
