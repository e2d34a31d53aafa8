"""A script that reads from and saves to a bucket is preempted, stopped and resumed."""

import pytest

from tests.cluster.builders import NODE, SMALL
from tests.harness import eventually

pytestmark = pytest.mark.cluster

#: Each attempt takes six steps, of which an epoch has four. The loss is the step.
SCRIPT = """
import os, pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
out, saved = pathlib.Path(os.environ["train_url"]), os.environ.get("TRAINSHED_RESUME_FROM")
first = int(pathlib.Path(saved, "step").read_text()) if saved else 0
for step in range(first, first + 6):
    print(f"Epoch [{step // 4 + 1}/5], Step [{step % 4 + 1}/4], Loss: {step + 1}")
with open(pathlib.Path.home() / "attempts", "a+") as kept:
    kept.write(os.environ["TRAINSHED_ATTEMPT"])
    kept.seek(0)
    (out / "attempts").write_text(kept.read())
if step < 17:
    signal.sigwait([signal.SIGTERM])
    (out / f"checkpoint-{step + 1}").mkdir()
    (out / f"checkpoint-{step + 1}" / "step").write_text(str(step + 1))
    sys.exit(143)
(out / "result").write_text(pathlib.Path(os.environ["data_url"], "rows.txt").read_text().upper())
"""


def test_a_job_saves_when_it_is_preempted_or_stopped_and_carries_on(kube, bucket):
    bucket.register(kube)
    bucket.put({"data/rows.txt": "rows", "code/train.py": SCRIPT})
    root = f"s3://{bucket.name}"
    paths = {
        "inputs": {"data_url": f"{root}/data"},
        "outputs": {"train_url": f"{root}/out"},
        "log_path": f"{root}/logs",
    }
    job = kube.submit("python3 train.py", code=f"{root}/code", priority="low", resources=SMALL, **paths)
    eventually(lambda: "Loss: 6" in "".join(kube.lines(job)))
    urgent = kube.run("true", priority="high", resources={"cpu": kube.client.nodes.get(NODE).total.cpu})
    eventually(lambda: "Loss: 12" in "".join(kube.lines(job)))
    kube.client.jobs.stop(job.id)
    assert (urgent.status, kube.finish(job).status) == ("succeeded", "stopped")
    kube.client.jobs.resume(job.id)

    assert kube.finish(job).status == "succeeded"
    attempts = [(each.end_reason, each.resumed_from_step) for each in kube.client.jobs.attempts(job.id).items]
    assert attempts == [("preempted", None), ("stopped", 6), ("completed", 12)]
    (loss,) = [each for each in kube.client.jobs.metrics(job.id).series if each.name == "loss"]
    assert loss.steps == loss.values == list(range(1, 19))
    out = bucket.contents("out/")
    assert (out["result"], out["attempts"], out["checkpoint-12/step"]) == (b"ROWS", b"123", b"12")
    assert b"Loss: 18" in bucket.contents(f"logs/{job.id}/")["attempt-3/worker-0/model.log"]
