import json
import socket
import subprocess
import sys

import pytest

from tests.harness import strict_json


@pytest.mark.slow
def test_a_job_from_check_to_stop(site):
    (site.cwd / "job.yaml").write_text("kind: training\ncommand: sleep 1000\n")
    assert site.json("job", "check", "-f", "job.yaml", "--set", "replicas=2")["replicas"][1]["name"] == "worker-1"
    job = site.json("job", "create", "-f", "job.yaml", "--job", "[b]名字[/b]")["id"]
    by_name = ("--project", "default", "--job", "[b]名字[/b]")

    assert "is still" in site.cli("job", "wait", *by_name, "--timeout", "0.2s", code=1).stdout
    assert (
        f"{job}  [b]名字[/b]  training  admin  default  running"
        in site.cli("job", "list", "--status", "running").stdout
    )
    assert site.json("job", "stop", *by_name, "--wait")["status"] == "stopped"
    assert site.json("job", "wait", job, code=1)["end_reason"] == "stopped"
    assert "Stopped by admin." in site.cli("job", "info", job).stdout
    assert site.cli("job", "events", job).stdout.splitlines()[-1].split()[3] == "stopped"
    assert site.json("job", "logs", job) == {"items": []}


@pytest.mark.slow
def test_datasets_have_versions_and_keep_their_skipped_rows(site):
    (site.cwd / "rows.csv").write_text("text,category\nhi,007\nbye,\n")
    add = ("dataset", "add", "rows", "rows.csv", "--map", "prompt=text", "--map", "response=category")
    assert "line 3" in site.cli(*add, code=2).stderr
    site.cli("dataset", "info", "rows", code=2)

    added = site.json(*add, "--skip-invalid")
    assert {"name": "rows", "version": 1, "records": 1, "skipped": 1}.items() <= added.items()
    assert site.json(*add, "--skip-invalid") == added
    (site.cwd / "rows.csv").write_text("text,category\nhi,007\nbye,null\n")
    assert site.cli(*add).stdout.startswith("rows@2: 2 records")

    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "007"}]
    assert json.loads(site.cli("dataset", "export", "rows@1").stdout) == {"messages": turns}
    assert json.loads(site.cli("dataset", "export", "rows@1", "--skipped").stdout)["line"] == 3
    assert "rows@2" in site.cli("dataset", "info", "rows").stdout
    assert [d["version"] for d in site.json("dataset", "list")["items"] if d["name"] == "rows"] == [2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "trainshed run -- python train.py"),
        (["run", "-f", "absent.yaml"], "absent.yaml: No such file"),
        (["run", "-f", "bad.yaml"], "retries: 'three' is not a whole number (bad.yaml, line 3)"),
        (["run", "-f", "queue.yaml"], "Did you mean 'default'? (queue.yaml, line 3)"),
        (["run", "-f", "code.yaml"], "there is no folder"),
        (["run", "--gpu", "many", "true"], "trainshed run --help"),
        (["run", "--gpu", "9", "true"], "needs 9 GPUs and the server has 4"),
        (["run", "--env", "NOT_SET", "true"], "not set here"),
        (["job", "info"], "Name one job"),
        (["job", "info", "absent"], "No job has the id or name 'absent'"),
        (["job", "create", "--type", "train", "--model-checkpoint", "a/b", "--dataset", "no"], "no dataset 'no'"),
        (["dataset", "add", "x", "absent.csv"], "absent.csv: No such file"),
        (["dataset", "add", "a b", "bad.yaml"], "not a dataset name"),
        (["server", "start", "--memory", "16"], "not a size"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_wrong_input_gets_one_message_and_exit_code_2(site, arguments, words):
    for name, line in {"bad": "retries: three", "queue": "queue: defualt", "code": "code: ./absent"}.items():
        (site.cwd / f"{name}.yaml").write_text(f"kind: training\ncommand: x\n{line}\n")
    result = site.cli(*arguments, code=2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert words in result.stderr


def test_with_json_an_error_is_json_too(site):
    assert site.json("job", "info", "absent", code=2)["error"]["code"] == "unknown_job"
    assert site.json("job", "list", "--nonsense", code=2)["error"]["code"] == "usage"


def test_a_dead_server_is_named(own_site):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}"
        result = own_site.cli("job", "list", env={"TRAINSHED_URL": url}, code=1)
    assert f"Cannot reach the server at {url}" in result.stderr
    assert "not an address" in own_site.cli("job", "list", env={"TRAINSHED_URL": "box:8470"}, code=2).stderr
    assert not own_site.home.path.exists()


# This imports no module that only Unix has, and is as near to Windows as these tests come.
WITHOUT_UNIX = """
import asyncio, ssl, sys, httpx, typer
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios", "pty"]))
import trainshed.home
trainshed.home.sys = type("sys", (), {"platform": "win32"})
from trainshed.cli.main import main
main()
"""


def test_the_cli_needs_nothing_of_unix_to_use_a_server_elsewhere(site, own_site):
    own_site.command = [sys.executable, "-c", WITHOUT_UNIX]
    remote = {"TRAINSHED_URL": site.address.url, "TRAINSHED_TOKEN": site.address.token}
    assert own_site.cli("run", "--snapshot", "echo", "hi", env=remote).stdout == "hi\n"
    assert "runs only on Linux" in own_site.cli("job", "list", code=1).stderr


@pytest.mark.parametrize(
    ("module", "allowed"),
    [("trainshed.agent.spawner", "agent"), ("trainshed.engine.environment", "engine")],
)
def test_what_runs_beside_a_job_needs_only_the_standard_library(module, allowed):
    code = f"import json, sys; old = set(sys.modules); import {module}; print(json.dumps([*set(sys.modules) - old]))"
    loaded = strict_json(subprocess.check_output([sys.executable, "-c", code]))
    ours = ("trainshed.version", f"trainshed.{allowed}")
    others = [
        name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names and not name.startswith(ours)
    ]
    assert others == ["trainshed"]
