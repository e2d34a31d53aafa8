"""The Helm chart, installed as docs/kubernetes.md says. The server's image has this checkout's packages on mounts."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from ruamel.yaml import YAML

from tests.cluster.builders import PLAIN
from tests.cluster.cluster import CHART
from tests.frameworks.image import FOR_WHEELS, LIBRARIES
from tests.harness import ROOT, Colleague, eventually
from trainshed.doctor.cluster_rights import RIGHTS
from trainshed.settings import load_settings

pytestmark = pytest.mark.cluster

NAMESPACE, IMAGE = "installed", "localhost/server:dev"
UID = 1000


def run(*argv, input=None, code=0):
    done = subprocess.run(list(map(str, argv)), input=input, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stderr if code else done.stdout


def kubectl(*arguments, **options):
    return run("kubectl", f"--namespace={NAMESPACE}", *arguments, **options)


def helm(*command, values, code=0):
    """The release has the usual name, whose Service would clash with the server's variables."""
    arguments = "trainshed", CHART, f"--namespace={NAMESPACE}", "--values=-"
    return run("helm", *command, *arguments, input=json.dumps(values), code=code)


def rendered(**values):
    items = YAML(typ="safe").load_all(helm("template", values={"image": IMAGE} | values))
    return {item["kind"]: item for item in items if item}


def in_server(*arguments):
    return kubectl("exec", "deployment/trainshed", "--", "trainshed", *arguments)


@contextmanager
def forwarded():
    argv = ["kubectl", f"--namespace={NAMESPACE}", "port-forward", "service/trainshed", ":8470"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield "http://" + re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.fixture
def values(cluster, build_image):
    """For a namespace under the strictest Pod Security Standard. Its volumes are folders of the node."""
    packages = sysconfig.get_path("purelib")
    folders = {"packages": packages, "source": ROOT / "src"}
    files = {str(LIBRARIES / name): LIBRARIES / name for name in FOR_WHEELS} | {
        "/bin/ldd": Path(shutil.which("ldd")),
        "/bin/trainshed": b'#!/bin/bash\nexec python3 -m trainshed "$@"\n',
        # Debian's Python looks in the second folder.
        **{f"{each}/mounted.pth": b"/packages\n/source\n" for each in _base_package_folders()},
    }
    cluster.load_image(build_image(files, tags=[IMAGE]))
    run("kubectl", "create", "namespace", NAMESPACE)
    run("kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    os.chown(home := cluster.new_folder(), UID, UID)
    for claim, folder in {"trainshed": home, **folders}.items():
        kubectl("create", "-f-", input=json.dumps(_volume(claim, folder)))
    for claim in folders:
        spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
        item = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": claim}, "spec": spec}
        kubectl("create", "-f-", input=json.dumps(item))
    # This cluster has no kube-proxy, which would lead the usual address to the API server.
    api = urlsplit(kubectl("config", "view", "-ojsonpath={.clusters[0].cluster.server}"))
    address = {"KUBERNETES_SERVICE_HOST": api.hostname, "KUBERNETES_SERVICE_PORT": str(api.port)}
    yield {
        "image": IMAGE,
        "kubernetes": {"scheduler": "default", "default_image": PLAIN.address},
        "extraEnv": [{"name": name, "value": value} for name, value in address.items()],
        "extraVolumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in folders],
        "extraVolumeMounts": [{"name": name, "mountPath": f"/{name}", "readOnly": True} for name in folders],
    }
    run("helm", "uninstall", "trainshed", f"--namespace={NAMESPACE}", "--ignore-not-found")
    kubectl("delete", "pods", "--all", "--grace-period=0", "--force")
    kubectl("delete", "namespace", NAMESPACE, "--wait=false")
    kubectl("delete", "pv", *(f"{NAMESPACE}-{claim}" for claim in ("trainshed", *folders)), "--wait=false")


def _base_package_folders():
    return Path(os.__file__).with_name("site-packages"), "/usr/lib/python3/dist-packages"


def _volume(claim, folder):
    spec = {
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "1Ti"},
        "hostPath": {"path": str(folder)},
        "claimRef": {"namespace": NAMESPACE, "name": claim},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": f"{NAMESPACE}-{claim}"}, "spec": spec}


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_installation_passes_the_doctor_and_keeps_its_first_job_through_an_upgrade(values):
    notes = helm("install", values=values)
    kubectl("rollout", "status", "deployment/trainshed", "--timeout=150s")
    checks = {each["name"]: each["status"] for each in json.loads(in_server("doctor", "--json"))["checks"]}
    assert [checks[name] for name in ("rights", "volume", "priorities", "image", "trial")] == ["ok"] * 5
    token = run(*re.search(r"kubectl .* token create .*", notes)[0].split()).strip()

    wait = "id -u; until [ -e $TRAINSHED_OUTPUT_DIR/go ]; do sleep 0.1; done; echo done"
    with forwarded() as url, closing((admin := Colleague(url, token, "default")).client):
        job = admin.submit(wait, resources={"cpu": 0.2})
        eventually(lambda: admin.lines(job) == [str(UID)])

    helm("upgrade", values=values | {"settings": {"max_code_size": "1Mi"}})
    kubectl("rollout", "status", "deployment/trainshed", "--timeout=150s")
    kubectl("exec", "deployment/trainshed", "--", "touch", f"/var/lib/trainshed/home/jobs/{job.id}/output/go")
    with forwarded() as url, closing((admin := Colleague(url, token, "default")).client):
        job = admin.finish(job)
        assert (job.status, job.attempt, admin.lines(job)) == ("succeeded", 1, [str(UID), "done"])
        assert admin.client.whoami().max_code_bytes == 2**20
        assert (
            "Trainshed" in httpx.get(url, follow_redirects=True, trust_env=False, timeout=120).raise_for_status().text
        )

    run("helm", "uninstall", "trainshed", f"--namespace={NAMESPACE}")
    assert kubectl("get", "pvc", "trainshed", "-ojsonpath={.metadata.deletionTimestamp}") == ""


def test_every_option_gives_valid_objects_and_settings(cluster, tmp_path, monkeypatch):
    items = rendered(
        imagePullSecrets=["registry"],
        ingress={"host": "train.example.com", "tensorboardHost": "tb.example.com", "className": "a", "tlsSecret": "b"},
        postgresql={"existingSecret": "database"},
        volume={"storageClass": "nfs", "chown": True},
        user={"uid": 1234567890, "gid": 100},
        settings={"max_code_size": "2Gi", "trusted_proxies": ["10.0.0.0/8"]},
        kubernetes={"scheduler": "volcano", "tolerations": [{"key": "a"}], "priority_classes": {"low": "spare"}},
        nodeSelector={"zone": "north"},
        podAnnotations={"a/b": "c"},
    )
    for item in items.values():
        item["metadata"] |= {"name": "rendered", "namespace": "default"}
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(items.values())})
    assert "ingress" in run("kubectl", "create", "--dry-run=server", "--validate=strict", "-f-", input=listed)

    (tmp_path / "config.yaml").write_text(items["ConfigMap"]["data"]["config.yaml"])
    monkeypatch.setenv("TRAINSHED_DATABASE_URL", "postgresql://host/from-a-file\n")
    settings = load_settings({}, tmp_path / "config.yaml")
    assert settings.database_url == "postgresql://host/from-a-file"
    assert (settings.public_url, settings.kubernetes.image_pull_secrets) == ("https://train.example.com", ["registry"])
    assert settings.tensorboard_url == f"https://{items['Ingress']['spec']['rules'][1]['host']}"
    assert sorted(settings.kubernetes.priority_classes.values())[1:] == [f"{NAMESPACE}-trainshed-medium", "spare"]
    (server,) = items["Deployment"]["spec"]["template"]["spec"]["containers"]
    secret = {"secretKeyRef": {"name": "database", "key": "url"}}
    assert {"name": "TRAINSHED_DATABASE_URL", "valueFrom": secret} in server["env"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": ""}, "server.Containerfile"),
        ({"volume": {"storageclass": "nfs"}}, "storageclass"),
        ({"user": {"uid": 0}}, "uid"),
        ({"settings": {"database_url": "postgresql://a:b@c/d"}}, "postgresql.existingSecret"),
        ({"kubernetes": {"claim": "other"}}, "volume.existingClaim"),
    ],
)
def test_a_wrong_value_is_refused_by_name(changes, message):
    assert message in helm("template", values={"image": IMAGE} | changes, code=1)


def test_the_doctor_asks_for_exactly_the_rights_that_the_chart_grants():
    items = rendered()
    granted = {
        (*rule["apiGroups"], resource, verb, kind == "Role")
        for kind in ("Role", "ClusterRole")
        for rule in items[kind]["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    assert granted == {(r.group, r.resource, verb, r.in_namespace) for r in RIGHTS for verb in r.verbs.split()}
    assert "volcano" not in json.dumps(rendered(kubernetes={"scheduler": "default"}))
