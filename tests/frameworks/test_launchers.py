"""What every launcher owes a job: its own GPUs and no others, and the whole grace period."""

import os
import re

import pytest

from tests.harness import eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]

SAY_DEVICES = """
import os
env = os.environ
local = env.get("OMPI_COMM_WORLD_LOCAL_SIZE") or env.get("LOCAL_WORLD_SIZE") or env.get("LOCAL_SIZE") or "1"
os.write(1, f"sees [{env['CUDA_VISIBLE_DEVICES']}] told {env['MA_NUM_GPUS']} among {local}\\n".encode())
"""


def said(site, job):
    assert job.status == "succeeded", site.lines(job)
    return sorted(re.findall(r"sees \[.*", "\n".join(site.lines(job))))


@pytest.fixture
def run_on_the_last_two(site, frameworks):
    """Unconfined, so that nothing but the launcher's good conduct keeps it off the first two."""
    holder = site.submit("sleep 1000", resources={"gpu": 2, "cpu": 1})
    eventually(lambda: site.status(holder) == "running")
    (site.cwd / "say.py").write_text(SAY_DEVICES)
    return lambda command, **fields: site.run(command, code=site.cwd, environment=frameworks, **fields)


@pytest.mark.parametrize(
    ("framework", "command", "processes"),
    [
        (None, "python say.py", 1),
        ("tensorflow", "python say.py", 1),
        ("pytorch", "torchrun say.py", 2),
        ("mpi", "mpirun python say.py", 2),
        ("deepspeed", "deepspeed say.py", 2),
        (None, "source $VIRTUAL_ENV/bin/activate; deepspeed --num_gpus 2 say.py", 2),
    ],
)
def test_a_job_given_gpus_2_and_3_sees_those_two(site, mpirun, run_on_the_last_two, framework, command, processes):
    job = run_on_the_last_two(command, framework=framework, resources={"gpu": 2})
    assert said(site, job) == [f"sees [2,3] told 2 among {processes}"] * processes


def test_mpi_ranks_have_their_own_workers_gpus_and_the_launcher_has_none(site, mpirun, run_on_the_last_two):
    roles = {"launcher": {}, "worker": {"replicas": 2}}
    job = run_on_the_last_two("python say.py; mpirun python say.py", framework="mpi", roles=roles, resources={"gpu": 1})
    assert said(site, job) == ["sees [2] told 1 among 1", "sees [3] told 1 among 1", "sees [] told 0 among 1"]


def test_deepspeed_cannot_choose_more_gpus_than_it_was_given(site, run_on_the_last_two):
    job = run_on_the_last_two("deepspeed --include localhost:0,1,2 say.py", resources={"gpu": 2})
    assert job.status == "failed"
    assert "Raise `resources.gpu`" in site.lines(job)[-1]


# mpirun kills its ranks a second after it is told to stop.
SLOW_SAVE = """
import os, signal, sys, time
from mpi4py import MPI
def save(*_):
    time.sleep(3 + MPI.COMM_WORLD.rank)
    open(os.path.join(os.environ["TRAINSHED_OUTPUT_DIR"], f"saved-{MPI.COMM_WORLD.rank}"), "w").close()
    sys.exit()
signal.signal(signal.SIGTERM, save)
os.write(1, b"ready\\n")
time.sleep(1000)
"""


def test_a_save_under_mpirun_gets_the_grace_period(site, member, frameworks, mpirun):
    job = member.submit(["mpirun", "python", "-c", SLOW_SAVE], framework="mpi", replicas=2, environment=frameworks)
    eventually(lambda: member.lines(job).count("ready") == 2)
    member.client.jobs.stop(job.id)
    assert member.finish(job).status == "stopped"
    assert sorted(os.listdir(site.client.jobs.get(job.id).output_dir)) == ["saved-0", "saved-1"]


# As far as torch's own build of an extension gets before the compiler runs.
BEGIN_A_BUILD = """
import os, sys, time
from torch.utils import cpp_extension
def compile_slowly(*args, **kwargs):
    print("building in", kwargs["build_directory"])
    time.sleep(float(sys.argv[1]))
    os._exit(0)
cpp_extension._write_ninja_file_and_build_library = compile_slowly
cpp_extension.load("op", [sys.executable])
"""


def test_a_build_that_was_killed_does_not_hang_the_next_job(member, frameworks):
    def building(seconds):
        job = member.submit(["python", "-c", BEGIN_A_BUILD, seconds], framework="deepspeed", environment=frameworks)
        return job, eventually(lambda: [line for line in member.lines(job) if "building in" in line])[0].split()[-1]

    killed, folder = building("1000")
    assert building("0")[1] != folder
    member.client.jobs.stop(killed.id, force=True)
    member.finish(killed)
    assert os.path.exists(f"{folder}/lock")
    assert building("0")[1] == folder
