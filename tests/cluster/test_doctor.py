"""`trainshed doctor` on installations that are broken. test_chart.py has a sound one."""

import json
import secrets

import pytest

from tests.cluster.builders import PLAIN
from tests.cluster.cluster import NAMESPACE
from tests.harness import eventually
from trainshed.doctor.examine import examine

pytestmark = pytest.mark.cluster


@pytest.fixture
def doctor(cluster):
    def run(**changes):
        findings = examine(cluster.site(**changes).home)
        assert not any(each.status != "ok" and not each.fix for each in findings)
        return {each.name: (each.status, f"{each.detail} {each.fix}") for each in findings}

    yield run
    left = json.loads(
        cluster.kubectl("get", "pods,podgroups", "-lapp.kubernetes.io/managed-by=trainshed-doctor", "-ojson")
    )
    assert all("deletionTimestamp" in item["metadata"] for item in left["items"])


def says(check, status, *phrases):
    return check[0] == status and all(phrase in check[1] for phrase in phrases)


def changed_kubeconfig(cluster, path, server=None, token=None):
    config = json.loads(cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= {"server": server} if server else {}
    config["users"][0]["user"] |= {"token": token} if token else {}
    path.write_text(json.dumps(config))
    return str(path)


def test_no_way_to_the_cluster(doctor, cluster, tmp_path):
    assert says(doctor(kubeconfig=str(tmp_path / "absent"))["cluster"], "failed", "No such file")
    unknown = changed_kubeconfig(cluster, tmp_path / "unknown", token="not-a-token")
    assert says(doctor(kubeconfig=unknown)["cluster"], "failed", "Unauthorized", "credentials")


def test_an_account_with_too_few_rights_or_too_many(doctor, cluster, tmp_path):
    bare = changed_kubeconfig(cluster, tmp_path / "bare", token=cluster.kubectl("create", "token", "default").strip())
    rights = doctor(kubeconfig=bare, scheduler="auto")["rights"]
    assert says(rights, "failed", "create secrets", "list, watch nodes in the whole cluster", "queues", "rbac.yaml")

    classes = {"high": "never-made"}
    checks = doctor(
        kubeconfig=str(cluster.state / "admin.conf"), claim="absent", priority_classes=classes, default_image=None
    )
    assert says(checks["rights"], "warning", "every Secret")
    assert says(checks["volume"], "failed", "absent does not exist")
    assert says(checks["priorities"], "failed", "never-made")
    assert says(checks["image"], "warning", "kubernetes.default_image")
    assert says(checks["engine"], "warning", "engine.Containerfile")


def test_a_namespace_that_admits_no_pod_of_the_servers_user(doctor, cluster):
    """The tests run as root."""
    name = f"strict-{secrets.token_hex(3)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    cluster.kubectl(f"--namespace={name}", "wait", "--for=create", "serviceaccount/default")
    checks = doctor(kubeconfig=str(cluster.state / "admin.conf"), namespace=name)
    assert says(checks["admission"], "failed", "PodSecurity", "must not run as root")
    cluster.kubectl("delete", "namespace", name, "--wait=false")


def test_a_namespace_that_limits_or_refuses_a_job_that_states_no_memory(doctor, cluster):
    assert says(doctor(default_image=None)["admission"], "ok")
    with cluster.default_memory_limit("512Mi"):
        assert says(doctor(default_image=None)["admission"], "warning", "limited to 512", "LimitRange")
    cluster.kubectl("create", "quota", "memory", "--hard=limits.memory=1Ti")
    try:
        eventually(lambda: cluster.get("quota", "memory")["status"].get("used"))
        assert says(doctor(default_image=None)["admission"], "warning", "must specify limits.memory")
    finally:
        cluster.kubectl("delete", "quota", "memory")


def test_wrong_images_and_another_folder_than_the_claims(doctor, cluster):
    site = cluster.site(default_image="Not:An:Address", engine_image=PLAIN.address)
    settings = json.loads(site.home.config_file.read_text())
    del settings["kubernetes"]["mount_path"]
    (site.cwd / "other.yaml").write_text(json.dumps(settings))
    checks = {each["name"]: each for each in site.json("doctor", "--config=other.yaml", code=1)["checks"]}
    assert [checks[name]["status"] for name in ("image", "engine", "trial")] == ["failed"] * 3
    assert "Not:An:Address does not start" in checks["image"]["detail"]
    assert "no python3 with LLaMA-Factory" in checks["engine"]["detail"]
    assert "kubernetes.mount_path" in checks["trial"]["fix"]


def test_volcanos_definitions_without_volcano(doctor):
    checks = doctor(scheduler="auto", bind_timeout="1s")
    assert says(checks["cluster"], "ok", "Kubernetes v1.", NAMESPACE)
    assert says(checks["scheduler"], "failed", "does not seem to run")
    assert says(checks["trial"], "failed", "no node, and no reason")
