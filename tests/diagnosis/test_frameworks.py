"""Real failures and hangs of PyTorch, MPI, DeepSpeed and the engine."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.diagnosis.samples import diagnosed
from tests.engine.hub import running_hub
from tests.frameworks.conftest import frameworks, member, mpirun  # noqa: F401
from tests.harness import eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]

WORDS = {
    "collective_timeout": "gloo timed out after 3000 ms",
    "lost_peer": "lost its connection",
    "port_in_use": "is already in use",
    "rendezvous_timeout": "did not join in time",
    "disk_full": "disk is full",
    "shared_memory_full": "/dev/shm",
    "out_of_memory": "ran out of memory",
    "gpu_unavailable": "cannot use the GPU",
    "nan_loss": "no longer finite",
    "model_gated": "the model someone/gated is gated",
    "model_not_found": "the model someone/unknown was not found",
}
STUCK_THEN_FAILS = """
import os, time, torch
from torch import distributed

def load_batch():
    print("stuck", flush=True)
    while not os.path.exists(os.environ["TRAINSHED_OUTPUT_DIR"] + "/go"): time.sleep(0.05)
    raise KeyError("label")

distributed.init_process_group("gloo")
if distributed.get_rank() == 1:
    load_batch()
distributed.all_reduce(torch.ones(1))
"""
SPINS_IN_A_BARRIER = """
import time
from mpi4py import MPI

def load_batch():
    time.sleep(1000)

if MPI.COMM_WORLD.rank == 2:
    load_batch()
MPI.COMM_WORLD.Barrier()
"""


@pytest.fixture(scope="module")
def real_logs(engine_python, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    small = ["--size", "1048576", "--tmpfs"]
    (folder / "small").mkdir()
    view = [program("bwrap"), "--dev-bind", "/", "/", *small, "/dev/shm", *small, folder / "small"]
    with running_hub(tmp_path_factory.mktemp("model")) as hub:
        env = os.environ | hub.env | {"HF_HOME": str(folder), "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
        script = Path(__file__).with_name("torch_failures.py")
        subprocess.run([*view, engine_python, script, folder, *WORDS], env=env, check=True)
    return folder


@pytest.mark.parametrize("cause", WORDS)
def test_pytorchs_failures(real_logs, cause):
    log, code = (real_logs / f"{cause}.log").read_text(), int((real_logs / f"{cause}.code").read_text())
    found = diagnosed(log, code if code >= 0 else 128 - code)
    assert found.cause == cause and WORDS[cause] in found.summary, (found.summary, log[-3000:])


def stacks_once(user, job, condition):
    eventually(lambda: user.status(job) == "running")
    return eventually(lambda: condition(taken := user.client.jobs.stacks(job.id)) and taken, 170)


def test_under_torchrun_the_rank_at_fault_is_found_while_it_hangs_and_when_it_fails(site, member, frameworks):  # noqa: F811
    (site.cwd / "t.py").write_text(STUCK_THEN_FAILS)
    command = "torchrun --nproc-per-node 2 t.py"
    job = member.submit(command, code=site.cwd, framework="pytorch", environment=frameworks)
    taken = stacks_once(member, job, lambda taken: "load_batch" in taken.summary and "all_reduce" in taken.summary)
    assert taken.summary == (
        "Rank 1 differs: it is in load_batch, at t.py, line 7, while rank 0 is in all_reduce, at t.py, line 13."
    )
    assert [(stack.role, stack.differs) for stack in taken.stacks] == [
        ("rank", True),
        ("rank", False),
        ("launcher", False),
    ]

    Path(site.client.jobs.get(job.id).output_dir, "go").touch()
    assert member.finish(job).message == (
        "Rank 1 (in replica master-0) failed: KeyError: 'label', at t.py, line 8, in load_batch."
    )


def test_under_torchrun_a_rank_that_crashes_is_named(site, frameworks):  # noqa: F811
    script = "import ctypes, os, time\nctypes.string_at(0) if os.environ['RANK'] == '1' else time.sleep(100)"
    (site.cwd / "t.py").write_text(script)
    job = site.run("torchrun --nproc-per-node 2 t.py", code=site.cwd, framework="pytorch", environment=frameworks)
    assert job.message == "Rank 1 (in replica master-0) was ended by SIGSEGV (exit code 139)."


def test_a_collective_call_that_spins_is_found_by_its_lack_of_progress(site, frameworks, mpirun):  # noqa: F811
    (site.cwd / "t.py").write_text(SPINS_IN_A_BARRIER)
    # It prints until the ranks have started, however long that takes.
    command = "until [ -e $TRAINSHED_OUTPUT_DIR/go ]; do echo .; sleep 0.2; done & mpirun python t.py"
    job = site.submit(command, code=site.cwd, framework="mpi", replicas=3, environment=frameworks, hang_timeout="2s")
    stacks_once(site, job, lambda taken: "ranks 0 and 1 are at t.py, line 10" in taken.summary)
    Path(job.output_dir, "go").touch()
    told = eventually(lambda: (told := site.client.jobs.explain(job.id)).cause == "hung" and told)
    assert "Rank 2 differs: it is in load_batch, at t.py, line 6, while ranks 0 and 1 are at" in told.summary
    assert told.replica == told.stacks.stacks[0].processes[0].replica == site.client.jobs.get(job.id).replicas[2].name
    assert len(told.stacks.stacks) == 2
    spinning = [process.pid for process in told.stacks.stacks[1].processes]
    assert all(Path(f"/proc/{pid}/stat").read_text().split()[2] == "R" for pid in spinning)


@pytest.mark.parametrize(
    ("rank", "fault", "words"),
    [
        (2, "{}[7]", "Rank 2 (in replica REPLICA) failed: KeyError: 7, at t.py, line 3"),
        (2, "os.kill(os.getpid(), 11)", "Rank 2 (in replica REPLICA) was ended by SIGSEGV"),
        (0, "os.kill(os.getpid(), 11)", "Rank 0 (in replica REPLICA) was ended by SIGSEGV"),
        (1, "exit('No rows are left')", "Rank 1 exited with code 1. The cause is unknown."),
    ],
)
def test_under_mpirun_the_rank_that_fails_is_named_with_its_replica(site, mpirun, rank, fault, words):  # noqa: F811
    script = f"import os, time\nif os.environ['OMPI_COMM_WORLD_RANK'] == '{rank}':\n    {fault}\ntime.sleep(100)"
    (site.cwd / "t.py").write_text(script)
    job = site.run("mpirun python t.py", code=site.cwd, framework="mpi", replicas=3)
    replica, told = job.replicas[rank].name, site.client.jobs.explain(job.id)
    assert job.message.startswith(words.replace("REPLICA", replica)), site.lines(job)
    assert told.replica == replica if "REPLICA" in words else "No rows are left" in "".join(told.evidence)


def test_under_mpirun_a_missing_program_or_script_is_named(site, mpirun):  # noqa: F811
    jobs = [site.submit(f"mpirun {command}", framework="mpi") for command in ("absent", "python absent.py")]
    causes = [site.client.jobs.explain(site.finish(job).id).cause for job in jobs]
    assert causes == ["missing_command", "missing_file"], list(map(site.lines, jobs))


def test_an_mpi_rank_that_failed_and_cannot_exit_is_the_one_that_differs(site, frameworks, mpirun):  # noqa: F811
    (site.cwd / "t.py").write_text(SPINS_IN_A_BARRIER.replace("time.sleep(1000)", "raise KeyError"))
    job = site.submit("mpirun python t.py", code=site.cwd, framework="mpi", replicas=3, environment=frameworks)
    stacks_once(site, job, lambda taken: taken.summary.startswith("Rank 2 differs: its script has ended or failed"))


def test_under_torchrun_a_ranks_last_line_is_read(site, frameworks):  # noqa: F811
    (site.cwd / "t.py").write_text("import argparse\nargparse.ArgumentParser().parse_args()")
    fields = {"framework": "pytorch", "environment": frameworks, "hyperparameters": {"lr": 1}}
    job = site.run("torchrun t.py", code=site.cwd, **fields)
    assert job.message.endswith("the script refuses its arguments (unrecognized arguments: --lr=1)."), site.lines(job)


def test_under_deepspeed_each_rank_has_a_stack_and_the_failure_is_found(site, frameworks):  # noqa: F811
    script = """import os, time
while not os.path.exists(os.environ["TRAINSHED_OUTPUT_DIR"] + "/go"): time.sleep(0.05)
time.sleep(100) if os.environ["RANK"] == "0" else open("absent.json")
"""
    (site.cwd / "t.py").write_text(script)
    fields = {"framework": "deepspeed", "resources": {"gpu": 2}, "environment": frameworks}
    job = site.submit("deepspeed t.py", code=site.cwd, **fields)
    taken = stacks_once(site, job, lambda taken: taken.summary == "All 2 ranks are at t.py, line 2.")
    assert taken.stacks[0].label == "ranks 0 and 1"
    Path(job.output_dir, "go").touch()
    assert site.finish(job).message.startswith("Rank 1 (in replica master-0) failed: there is no file 'absent.json'")


def test_the_engines_refusal_is_the_jobs_own_message(site, tmp_path):
    """The model is there when the job is submitted, and closed to it when it starts."""
    (tmp_path / "rows.csv").write_text("prompt,completion\na,b\nc,d\n")
    dataset = site.client.datasets.add("refused", tmp_path / "rows.csv")
    (model := tmp_path / "model").mkdir()
    (model / "config.json").write_text("{}")
    with running_hub(model) as hub:
        spec = {"kind": "evaluation", "model": "someone/gated", "dataset": dataset.name, "resources": {"cpu": 1}}
        job = site.finish(site.client.jobs.create(spec | {"env": hub.env | {"HF_HOME": str(tmp_path / "cache")}}))
    assert job.message == site.lines(job)[-1] and job.message.startswith("The model 'someone/gated' is gated.")
    assert site.client.jobs.explain(job.id).cause == "model_gated"
