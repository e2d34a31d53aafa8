"""What a job sees in its pods, and what its owner sees of it."""

import ensurepip
import json
import os
import socket
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from tests.cluster.builders import NODE, SMALL
from tests.frameworks.modelarts import REPORT, check_reports
from tests.frameworks.package_index import PackageIndex
from tests.harness import eventually, stored_files
from tests.watching.writers import write_simple
from trainshed.agent.pod.places import TERMINAL_PORT
from trainshed.client.draft import Draft
from trainshed.spec.errors import TrainshedError

pytestmark = pytest.mark.cluster

ODD_NAME = "7号模型 Fine-Tune of BERT 训练任务 ".ljust(50, "X")


def test_a_gang_with_any_name_finds_its_peers_and_its_logs_outlive_its_pods(kube, cluster):
    """A 50-character name with capitals, Chinese and a leading digit, in a tenant and a queue with awkward names."""
    member = kube.colleague(tenant="9_Team.A-")
    kube.client.queues.create("9_Queue.", tenants=[member.tenant])
    (code := kube.cwd / "demo-code" / "tools").mkdir(parents=True)
    (code / "report.py").write_text(REPORT)
    spec = {"kind": "training", "name": ODD_NAME, "replicas": 2, "boot_file": "tools/report.py", "resources": SMALL}
    (file := code.parent / "job.yaml").write_text(json.dumps(spec))

    job = member.finish(member.client.jobs.create(Draft.from_file(file)))
    assert (job.name, job.spec["queue"]) == (ODD_NAME, "9_Queue.")
    eventually(lambda: not cluster.of_job(job, "pods,services"))
    assert job.status == "succeeded", (job.message, member.lines(job))
    hosts = json.loads(member.lines(job)[0])["hosts"]
    assert len(set(hosts)) == 2
    check_reports(member, job, "/home/ma-user/modelarts/user-job-dir", hosts)
    told = [event.message for event in member.events(job)]
    assert any(line.startswith("Cluster: worker-1: Scheduled: ") and NODE in line for line in told), told
    assert sum("has no Volcano" in line for line in told) == 1


def test_run_sends_the_current_folder_and_follows_the_job(kube):
    (kube.cwd / "hello.py").write_text("print('hello')")
    done = kube.cli("run", "--", "python3", "hello.py")
    assert done.stdout == "hello\n" and "its pool's default image" in done.stderr


def test_a_running_job_has_live_logs_metrics_usage_tensorboard_and_a_shell(kube, cluster):
    write_simple(kube.cwd, accuracy=[0.5]).rename(kube.cwd / "events")
    command = """
        mkdir $TRAINSHED_TENSORBOARD_DIR; cp events $TRAINSHED_TENSORBOARD_DIR/events.out.tfevents.1.a
        echo '{"step": 1, "speed": 3}' >> $TRAINSHED_METRICS_FILE
        trap 'sleep 1; echo saved; exit 0' TERM; echo "step 1 loss=0.25"; while :; do sleep 0.1; done"""
    job = kube.submit(command, code=str(kube.cwd), resources=SMALL, env={"COLOUR": "green"})
    eventually(lambda: kube.lines(job) == ["step 1 loss=0.25"] and kube.status(job) == "running")
    eventually(lambda: {"loss", "speed", "accuracy"} <= {each.name for each in kube.client.jobs.metrics(job.id).series})
    eventually(lambda: any(kube.json("job", "usage", job.id)["replicas"][0]["memory_bytes"]))

    shell = kube.cli("job", "shell", job.id, "--", "bash", "-c", "echo $COLOUR; cat; exit 4", input="typed", code=4)
    assert shell.stdout == "green\ntyped"
    (pod,) = cluster.of_job(job)
    with socket.create_connection((pod["status"]["podIP"], TERMINAL_PORT), 30) as stranger:
        stranger.sendall(stranger.recv(32))
        assert stranger.recv(1) == b""

    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        page = browser.get(kube.json("job", "tensorboard", job.id)["url"])
        eventually(lambda: "accuracy" in browser.get(page.url.join("data/plugin/scalars/tags")).text)

    kube.client.jobs.stop(job.id)
    assert (kube.finish(job).status, kube.lines(job)[-1]) == ("stopped", "saved")


def test_a_pod_has_its_secrets_storages_and_settings_and_nothing_else(kube, cluster, tmp_path):
    member, claimed, plain = kube.colleague(), tmp_path / "claimed", tmp_path / "plain"
    for folder in (claimed / "in", plain):
        folder.mkdir(parents=True)
        (folder / "given").write_text(f"{folder.name}\n")
    cluster.claim(claim := f"data-{member.tenant}", claimed)
    kube.client.storages.create(claim, path=str(claimed), claim=claim, tenants=[member.tenant])
    kube.client.storages.create(f"plain-{member.tenant}", path=str(plain), tenants=[member.tenant])
    member.client.secrets.set("token", "hunter2-hunter2")
    command = """
        echo $TOKEN ${#TOKEN}; id -u; pwd; cat $data/given /plain/given; touch /plain/new 2>/dev/null || echo read-only
        df -k /dev/shm | awk 'END {print $2}'; touch /cache/new && echo scratch
        awk '/CapEff|NoNewPrivs/ {print $2}' /proc/self/status; ls /var/run/secrets 2>/dev/null || echo no token
        ls /.trainshed/job/..; (umask 077; echo result > $out/made)
        until [ -e /cache/go ]; do sleep 0.1; done"""
    job = member.submit(
        command,
        secrets={"TOKEN": "token"},
        user="1234:100",
        working_dir="/cache",
        shared_memory="32Mi",
        annotations={"example.com/team": "vision"},
        resources=SMALL,
        mounts=[{"storage": f"plain-{member.tenant}", "path": "/plain", "read_only": True}],
        inputs={"data": {"path": f"storage://{claim}/in", "pass_as": "variable"}},
        outputs={"out": {"path": f"storage://{claim}/out", "pass_as": "variable"}},
    )
    eventually(lambda: "secrets" in member.lines(job) or member.status(job) == "failed")
    (pod,) = cluster.of_job(job)
    assert pod["metadata"]["annotations"]["example.com/team"] == "vision"
    assert pod["metadata"]["labels"]["trainshed/tenant"] == member.tenant
    assert "hunter2" not in json.dumps(pod)
    assert len(cluster.of_job(job, "secrets")) == 1
    cluster.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/cache/go")

    assert member.finish(job).status == "succeeded"
    masked, *lines = member.lines(job)
    assert masked.endswith(" 15") and "hunter2" not in masked
    assert lines[:10] == [
        *["1234", "/cache", "in", "plain", "read-only", "32768", "scratch"],
        "0" * 16,
        "1",
        "no token",
    ]
    assert lines[10:] == ["job", "private", "records", "runtime", "secrets"]
    assert (claimed / "out" / "made").read_text() == "result\n"
    made = (kube.home.jobs / job.id / "outputs" / "out_0" / "made").stat()
    assert (made.st_gid, made.st_mode & 0o060) == (os.getegid(), 0o060)
    assert not any(b"hunter2" in content for content in stored_files(kube.home.jobs / job.id).values())
    eventually(lambda: not cluster.of_job(job, "secrets"))


def test_requirements_are_installed_on_the_pools_image(kube, cluster, build_image, tmp_path):
    library = Path(ensurepip.__file__).parent
    files = {str(path): path for path in (*library.rglob("*"), *Path("/usr/share/python-wheels").glob("*"))}
    venv_image = "localhost/with-pip:dev"
    cluster.load_image(build_image({name: path for name, path in files.items() if path.is_file()}, tags=[venv_image]))
    with closing(PackageIndex(tmp_path)) as index:
        wheel = index.add_wheel("greeting", files={"greeting.py": "print('hello')"})
    # The node's address inside the sandbox, since a pod has a loopback of its own.
    host = next(
        each["address"] for each in cluster.get("node", NODE)["status"]["addresses"] if each["type"] == "InternalIP"
    )
    files = ThreadingHTTPServer((host, 0), partial(SimpleHTTPRequestHandler, directory=wheel.parent))
    threading.Thread(target=files.serve_forever, args=[0.01], daemon=True).start()
    kube.cli("pool", "update", "default", "--image", venv_image)
    try:
        requirement = f"greeting @ http://{host}:{files.server_port}/{wheel.name}"
        job = kube.run("python -m greeting", requirements=[requirement], resources={"cpu": 1})
    finally:
        kube.client.pools.update("default", image=None)
        files.shutdown()
        files.server_close()
    assert (job.status, kube.lines(job)) == ("succeeded", ["hello"]), job.message


def test_job_check_prints_manifests_that_the_cluster_accepts(kube, cluster):
    kube.client.secrets.set("checked", "hunter2-hunter2")
    spec = {"kind": "training", "command": "true", "replicas": 2, "resources": SMALL, "secrets": {"TOKEN": "checked"}}
    (kube.cwd / "job.yaml").write_text(json.dumps(spec | {"annotations": {"quiet": "no"}, "priority": "high"}))
    printed = kube.cli("job", "check", "-f", "job.yaml", "--manifests")
    items = list(YAML(typ="safe").load_all(printed.stdout))
    assert [item["kind"] for item in items] == ["Service", "Secret", "Pod", "Pod"]
    assert items[1]["data"] == {"variables.json": "(hidden)"}
    assert items[2]["spec"]["priorityClassName"] == "trainshed-trainshed-high"
    assert "no Volcano" in printed.stderr
    cluster.kubectl("create", "--dry-run=server", "-f-", input=printed.stdout.replace("(hidden)", "''"))


@pytest.mark.parametrize(
    ("fields", "field", "advice"),
    [
        ({"in_place": "/tmp"}, "in_place", "`code`"),
        ({"environment": "conda"}, "environment", "`image`"),
        ({"submitter_env": {"PATH": "/opt"}}, "submitter_env", "`env`"),
        ({"annotations": {"k8s.v1.cni.cncf.io/networks": "x"}}, "annotations", "administrator"),
        ({"annotations": {"k8s.ovn.org/pod-networks": "x"}}, "annotations", "administrator"),
        ({"tolerations": [{"key": "node-role.kubernetes.io/control-plane"}]}, "tolerations", "administrator"),
        ({"node_selector": {"zone": "mars"}}, "node_selector", "lacks the label zone=mars"),
        ({"resources": {"gpu": 1}}, "resources.gpu", "has none"),
    ],
)
def test_what_a_pod_cannot_have_is_refused_with_its_replacement(kube, fields, field, advice):
    with pytest.raises(TrainshedError) as refused:
        kube.colleague().submit("true", **fields)
    assert refused.value.field == field and advice in refused.value.message


def test_what_belongs_to_the_cluster_or_the_machine_is_refused_to_an_administrator_too(kube, tmp_path):
    assert f"kubectl label node {NODE} trainshed/pool=x" in kube.cli("node", "update", NODE, "--pool=x", code=2).stderr
    assert "`image`" in kube.cli("environment", "create", "conda", "--path", tmp_path, code=2).stderr
    assert "every job's" in kube.cli("storage", "create", "all", "--path", tmp_path, "--claim=trainshed", code=2).stderr
