"""Real PyTorch gangs, with the torch of the engine's environment."""

import os
import re

import pytest

from tests.harness import ROOT, eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]

SPELLED_OUT = "--nnodes=$WORLD_SIZE --node_rank=$RANK --master_addr=$MASTER_ADDR --master_port=$MASTER_PORT"


@pytest.fixture
def submit(site, engine_python):
    def submit(command, script=None, **fields):
        if script:
            (site.cwd / "script.py").write_text(script)
        env = {"PATH": f"{engine_python.parent}:{os.defpath}"} | fields.pop("env", {})
        return site.submit(command, **{"framework": "pytorch", "replicas": 2, "code": site.cwd, "env": env} | fields)

    return submit


@pytest.mark.parametrize(
    "launcher", ["torchrun", "python", f"torchrun {SPELLED_OUT}"], ids=["bare", "plain", "options"]
)
def test_two_replicas_train_one_model(site, submit, launcher):
    example = ROOT / "examples" / "pytorch_ddp"
    job = site.finish(submit(f"{launcher} train.py", code=example, hyperparameters={"steps": 60}))
    output = "\n".join(site.lines(job))
    assert job.status == "succeeded", output

    weights = dict(re.findall(r"rank (\d) of 2 ends with weights (\w+)", output))
    assert weights["0"] == weights["1"]
    (validation,) = (series for series in site.client.jobs.metrics(job.id).series if series.name == "eval_loss")
    assert validation.values[-1] < validation.values[0] - 2
    assert os.path.exists(f"{job.output_dir}/model.pt")


WHO_IS_THERE = """
import os, time, torch.distributed as dist
dist.init_process_group("gloo")
print("joined", os.environ["MASTER_PORT"])
while not os.path.exists(os.environ["GO"]):
    time.sleep(0.05)
seen = [None] * dist.get_world_size()
dist.all_gather_object(seen, f"{os.environ['TRAINSHED_JOB_ID']}/{dist.get_rank()}")
print("saw", *seen)
dist.barrier()
dist.destroy_process_group()
"""


def test_five_gangs_at_once_each_meet_only_their_own_ranks(site, submit):
    jobs = [submit("python script.py", WHO_IS_THERE, env={"GO": str(site.cwd / "go")}) for _ in range(5)]

    def said(job, word):
        return [line.removeprefix(word) for line in site.lines(job) if line.startswith(word)]

    ports = {eventually(lambda job=job: said(job, "joined "), seconds=150)[0] for job in jobs}
    (site.cwd / "go").touch()
    assert len(ports) == 5
    for job in jobs:
        assert site.finish(job).status == "succeeded"
        assert said(job, "saw ") == [f"{job.id}/0 {job.id}/1"] * 2


CRASH_IN_A_COLLECTIVE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 1:
    raise ValueError("bad batch")
dist.all_reduce(torch.ones(1))
"""


@pytest.mark.parametrize("launcher", ["torchrun", "python"])
def test_the_rank_that_crashed_is_named_and_not_the_one_that_lost_it(site, submit, launcher):
    job = site.finish(submit(f"{launcher} script.py", CRASH_IN_A_COLLECTIVE))
    assert (job.status, job.failed_replica) == ("failed", "worker-0")


# Longer than the 30 s after which a torchrun that has been signalled kills its workers.
SLOW_SAVE = """
import os, signal, sys, time
def save(*_):
    print("saving")
    time.sleep(40)
    open(os.path.join(os.environ["TRAINSHED_OUTPUT_DIR"], "saved-" + os.environ["RANK"]), "w").close()
    sys.exit()
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(1000)
"""


def test_a_save_under_torchrun_gets_the_whole_grace_period(site, submit):
    job = submit("torchrun script.py; echo next step", SLOW_SAVE, grace_period="60s")
    eventually(lambda: site.lines(job).count("ready") == 2)
    site.client.jobs.stop(job.id)
    assert site.finish(job).status == "stopped"
    assert sorted(os.listdir(job.output_dir)) == ["saved-0", "saved-1"]
    assert site.lines(job).count("saving") == 2
