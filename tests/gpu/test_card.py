"""Handing out a real card, and getting it back."""

import subprocess

import pynvml
import pytest

from tests.harness import eventually

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(600)]

COUNT = "import torch as t; print(t.cuda.device_count(), t.cuda.is_available() and t.ones(3).cuda().sum().item())"
HOLD = """
import signal, time, torch
signal.signal(signal.SIGTERM, signal.SIG_IGN)
held = torch.ones(2**30, dtype=torch.uint8, device="cuda")
print("holding", flush=True)
while True:
    held.add_(1).sum().item()
"""
ALL_REDUCE = """
import torch, torch.distributed as dist
dist.init_process_group("nccl")
dist.all_reduce(value := torch.full([1], 7.0, device="cuda"))
print("sum", value.item())
dist.destroy_process_group()
"""


def processes_on_card():
    pynvml.nvmlInit()
    try:
        return pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    finally:
        pynvml.nvmlShutdown()


def test_doctor_names_the_card(site):
    name = subprocess.check_output(["nvidia-smi", "-i0", "--query-gpu=name", "--format=csv,noheader"], text=True)
    assert name.strip() in site.popen("doctor").communicate()[0]


@pytest.mark.parametrize("is_confined", [False, True])
def test_a_job_has_the_card_only_if_it_asks(site, torch_environment, program, is_confined):
    user = site.colleague() if is_confined and program("bwrap") else site
    # A confined job cannot undo this by a variable.
    peek = ["env", "-u", "CUDA_VISIBLE_DEVICES"] * is_confined
    asking = user.submit(["python", "-c", COUNT], environment=torch_environment, resources={"gpu": 1})
    other = user.submit([*peek, "python", "-c", COUNT], environment=torch_environment)
    assert [user.lines(user.finish(job))[-1] for job in (asking, other)] == ["1 3.0", "0 False"]


def test_nccl_under_bare_torchrun_in_the_sandbox(site, torch_environment, program, tmp_path):
    program("bwrap")
    (tmp_path / "train.py").write_text(ALL_REDUCE)
    member, fields = site.colleague(), {"framework": "pytorch", "code": str(tmp_path), "resources": {"gpu": 1}}
    job = member.run("python -m torch.distributed.run train.py", environment=torch_environment, **fields)
    assert (job.status, "sum 7.0" in member.lines(job)) == ("succeeded", True), member.lines(job)


def test_usage_is_measured_and_a_stop_leaves_nothing_on_the_card(site, torch_environment):
    command = ["bash", "-c", 'setsid python -c "$0" & wait', HOLD]
    job = site.submit(command, environment=torch_environment, resources={"gpu": 1}, grace_period="2s")

    def is_seen():
        cards = [card for replica in site.client.jobs.usage(job.id).replicas for card in replica.gpus]
        return cards and (cards[0].memory_bytes[-1] or 0) > 2**30 and (cards[0].percent[-1] or 0) > 10

    eventually(is_seen, 120)
    assert len(processes_on_card()) == 1
    site.client.jobs.stop(job.id)
    assert site.finish(job).status == "stopped"
    assert processes_on_card() == []


def test_a_card_in_use_outside_is_not_handed_out(site, engine_python):
    with subprocess.Popen([engine_python, "-c", HOLD], stdout=subprocess.PIPE) as outsider:
        try:
            outsider.stdout.readline()
            job = site.submit("true", resources={"gpu": 1})
            eventually(lambda: site.client.jobs.explain(job.id).cause == "gpu_used_outside")
            assert site.status(job) == "queued"
        finally:
            outsider.kill()
    assert site.finish(job).status == "succeeded"
