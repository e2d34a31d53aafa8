"""Failures and hangs that only a real card can cause."""

import pytest

from tests.harness import eventually

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(600)]

FAILURES = {
    "cuda_out_of_memory": "import torch; torch.ones(2**40, device='cuda')",
    "cuda_assert": "import torch; torch.nn.Embedding(3, 3).cuda()(torch.tensor([7]).cuda()).sum().item()",
}
SPIN = """
import torch
def wait_for_the_card():
    torch.cuda._sleep(10**12)
    torch.cuda.synchronize()
torch.ones(1).cuda()
print("spinning", flush=True)
wait_for_the_card()
"""


@pytest.mark.parametrize("cause", FAILURES)
def test_the_cause_is_named(site, torch_environment, cause):
    job = site.run(["python", "-c", FAILURES[cause]], environment=torch_environment, resources={"gpu": 1})
    assert (job.status, site.client.jobs.explain(job.id).cause) == ("failed", cause), site.lines(job)


def test_a_job_that_keeps_the_card_busy_without_progress_is_hung(site, torch_environment):
    job = site.submit(["python", "-c", SPIN], environment=torch_environment, resources={"gpu": 1}, hang_timeout="10s")

    def is_found():
        told = site.client.jobs.explain(job.id)
        return told.cause == "hung" and "wait_for_the_card" in told.model_dump_json()

    eventually(is_found, 120)
