"""The agent that stands in for sshd, with real mpirun and with none."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import Site
from trainshed.agent.shipped import mpi_agent
from trainshed.backends.local.ports import pick_ports


@pytest.mark.parametrize("file", sorted(Path(mpi_agent.__file__).parent.glob("*.py")), ids=lambda file: file.name)
def test_shipped_programs_are_python_3_8_and_import_only_its_library(file):
    nodes = list(ast.walk(ast.parse(file.read_text(), feature_version=(3, 8))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    beside_a_trainer = {"numpy", "torch", "transformers"} if file.name.startswith("trainer_") else set()
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names | beside_a_trainer


def test_a_worker_runs_commands_only_for_a_caller_with_the_secret(tmp_path):
    host = {"replica": "worker-0", "address": "127.0.0.1", "port": pick_ports(1, ())[0]}

    def agent(secret, *words):
        (tmp_path / secret).write_text(json.dumps({"secret": secret, "listen": "127.0.0.1", "hosts": {"w": host}}))
        return [sys.executable, mpi_agent.__file__, tmp_path / secret, *words]

    def call(secret, *words):
        done = subprocess.run(agent(secret, "call", *words), capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    with subprocess.Popen(agent("right", "serve", "w"), cwd=tmp_path) as worker:
        try:
            code, _, complaint = call("wrong", "w", "touch ran")
            assert (code, "secret" in complaint) == (255, True)
            assert call("right", "-x", "w.domain", "echo out;", "echo err >&2; exit 7") == (7, "out\n", "err\n")
            assert "Its workers are: w" in call("right", "elsewhere", "true")[2]
            assert not (tmp_path / "ran").exists()
        finally:
            worker.terminate()


@pytest.mark.slow
def test_a_failed_rank_fails_the_job_and_a_lost_worker_is_named(site, mpirun):
    job = site.run("mpirun bash -c 'exit $((7 * OMPI_COMM_WORLD_RANK))'", framework="mpi", replicas=2)
    assert (job.status, job.exit_code, job.failed_replica) == ("failed", 7, "launcher-0")

    hog = "import os, time; held = b'x' * (int(os.environ['OMPI_COMM_WORLD_RANK']) << 29); time.sleep(1000)"
    job = site.run(["mpirun", "python", "-c", hog], framework="mpi", replicas=2, resources={"memory": "200Mi"})
    assert (job.end_reason, job.failed_replica) == ("out_of_memory", "worker-0")


@pytest.mark.slow
def test_jobs_at_once_reach_only_their_own_workers_from_a_home_with_a_space(tmp_path, mpirun):
    site = Site(tmp_path / "a home").start("--cpus=9")
    try:
        command = "mpirun -H $VC_WORKER_HOSTS bash -c 'echo $TRAINSHED_JOB_ID/$VC_TASK_INDEX'"
        jobs = [
            site.submit(each, framework="mpi", replicas=3)
            for each in (command, command.replace("-H $VC_WORKER_HOSTS", ""))
        ]

        for job in jobs:
            assert sorted(site.lines(site.finish(job))) == [f"{job.id}/{index}" for index in range(3)]
    finally:
        site.close()
