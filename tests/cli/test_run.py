import json
import os
import pty
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.harness import eventually, python, strict_json, until_exists

pytestmark = pytest.mark.slow


def test_run_starts_a_server_and_works_in_the_folder_with_the_submitters_python(own_site, tmp_path):
    site, venv = own_site, tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site.cwd / "data").write_text("rows")
    (site.cwd / "train.py").write_text(
        "import sys; print(sys.prefix); open('checkpoint', 'w').write(open('data').read())"
    )

    result = site.cli("run", "--", "python", "train.py", env={"PATH": f"{venv}/bin:{os.defpath}"})

    assert result.stdout == f"{venv}\n"
    assert "Starting with 1 CPU, no GPU." in result.stderr
    assert (site.cwd / "checkpoint").read_text() == "rows"
    assert site.address.url.startswith("http://127.0.0.1:")


def test_the_exit_code_tells_the_result(site):
    result = site.cli("run", "--", "echo oops >&2; exit 7", code=1)
    assert result.stdout == "oops\n"
    assert "failed" in result.stderr
    assert "exited with code 7" in result.stderr


def test_only_named_variables_are_passed_on(site):
    env = {"HF_TOKEN": "hf_secret", "WANDB_API_KEY": "k", "PRIVATE": "p", "PASSED": "yes", "HF_HOME": "/hf"}
    show = python("import json, os; print(json.dumps(dict(os.environ)))")
    result = site.cli("run", "--env", "PASSED", "--env", "SET=a=b", "--", *show, env=env)
    seen = json.loads(result.stdout)
    assert (seen["PASSED"], seen["SET"], seen["HF_HOME"]) == ("yes", "a=b", "/hf")
    assert not {"HF_TOKEN", "WANDB_API_KEY", "PRIVATE", "TRAINSHED_HOME"} & set(seen)
    assert "HF_TOKEN, WANDB_API_KEY" in result.stderr
    assert "hf_secret" not in result.stderr


def test_run_mentions_gpus_only_to_those_who_did_not_ask(site):
    assert "The server has 4 GPUs" in site.cli("run", "true").stderr
    asked = site.cli("run", "--gpu", "1", "true").stderr
    assert "Starting with 4 CPUs, 1 GPU (device 0)." in asked
    assert "The server has" not in asked


def test_ctrl_c_detaches(site):
    # Tests that a shell runs in the background ignore SIGINT, and would pass that on.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    run = site.popen("run", "--name", "detached", "--", f"echo up; {until_exists('go')}; echo done", preexec_fn=listen)
    assert run.stdout.readline() == "up\n"
    run.send_signal(signal.SIGINT)
    _, remarks = run.communicate()
    job = site.client.jobs.find("detached")
    assert (run.returncode, job.status) == (130, "running")
    assert f"trainshed job logs -f {job.id}" in remarks
    assert f"trainshed job stop {job.id}" in remarks
    (site.cwd / "go").touch()
    assert site.cli("job", "logs", "-f", job.id).stdout == "up\ndone\n"


def test_a_terminal_shows_the_live_line(site):
    ours, theirs = pty.openpty()
    run = site.popen("run", "--", f"printf '10%%\\r20%%'; {until_exists('go')}; printf '\\r100%%\\n'", stdout=theirs)
    screen = b""
    while b"20%" not in screen:
        screen += os.read(ours, 1024)
    (site.cwd / "go").touch()
    run.communicate()
    while not screen.endswith(b"\n"):  # a terminal hands its bytes over in pieces
        screen += os.read(ours, 1024)
    assert screen == b"\r\x1b[K20%\r\x1b[K100%\r\n"
    os.close(ours)
    os.close(theirs)


def test_with_json_standard_output_holds_only_the_job(site):
    result = site.cli("run", "--json", "--", "echo", "noise")
    assert strict_json(result.stdout)["status"] == "succeeded"
    assert "noise" in result.stderr


def test_code_is_a_snapshot_relative_to_the_job_file(site):
    source = site.cwd / "jobs" / "src"
    source.mkdir(parents=True)
    (source / "go.sh").write_text("#!/bin/sh\necho first $1; ls\n")
    (source / "go.sh").chmod(0o755)
    (source / ".gitignore").write_text("*.pt\n")
    (source / "big.pt").touch()
    (site.cwd / "jobs" / "job.yaml").write_text(
        "kind: training\ncode: ./src\ncommand: ./go.sh\nhyperparameters: {lr: 3e-4}"
    )
    job = site.cli("job", "create", "-f", "jobs/job.yaml").stdout.strip()
    (source / "go.sh").write_text("#!/bin/sh\necho edited\n")
    again = site.json("job", "resubmit", job, "--set", "hyperparameters.lr=1e-2")["id"]

    assert site.cli("job", "logs", "-f", job).stdout == "first --lr=0.0003\ngo.sh\n"
    assert site.cli("job", "logs", "-f", again).stdout == "first --lr=0.01\ngo.sh\n"


@pytest.mark.parametrize(("flags", "in_place"), [([], True), (["--snapshot"], False)])
def test_a_job_file_without_code_runs_in_its_own_folder(site, flags, in_place):
    (site.cwd / "job.yaml").write_text("kind: training\ncommand: cp job.yaml made\n")
    site.cli("run", "-f", site.cwd / "job.yaml", *flags, cwd="/")
    assert (site.cwd / "made").exists() == in_place


def test_run_says_that_it_waits(site):
    holder = site.submit(until_exists(site.cwd / "go"), resources={"cpu": 16})
    eventually(lambda: site.status(holder) == "running")
    run = site.popen("run", "true")
    assert any(line.startswith("Waiting. ") for line in run.stderr)
    (site.cwd / "go").touch()
    run.communicate()
    assert run.returncode == 0
