"""Does a fine-tune through the whole product learn? Exact-match accuracy on BANKING77, before and after.

BANKING77 is by PolyAI (Casanueva et al., 2020; CC BY 4.0) and is not part of this project. Give the folder that
holds banking77_train.csv and banking77_test.csv, each with the columns text and category.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from trainshed import Client, Job
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home

TARGET_ACCURACY = 70
FINETUNE = {
    "kind": "finetune",
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "dataset": "banking77_train",
    "parameters": {"learning_rate": 1e-3, "batch_size": 8, "lora_rank": 16, "val_size": 0.02},
    "overrides": {"max_steps": 300},
    "evaluate": {"dataset": "banking77_test", "max_samples": 300},
}


def follow(client: Client, job_id: str) -> Job:
    for line in client.logs.lines(job_id, follow=True):
        print(line, flush=True)
    job = client.jobs.get(job_id)
    if job.status != "succeeded":
        sys.exit(f"The {job.kind} {job.status}. {job.message}")
    return job


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data

    with tempfile.TemporaryDirectory() as folder, Client(home=folder) as client:
        start_server(Home(Path(folder)), ["--port=0"])
        try:
            for name in ("banking77_train", "banking77_test"):
                client.datasets.add(name, data / f"{name}.csv", mapping={"prompt": "text", "response": "category"})
            finetune = follow(client, client.jobs.create(FINETUNE).id)
            evaluation = follow(client, finetune.evaluation_job)
            report = client.jobs.report(evaluation.id)
        finally:
            stop_server(Home(Path(folder)))

    before, after = report.baseline["accuracy"], report.metrics["accuracy"]
    print(f"\nFine-tune {finetune.run_seconds:.0f} s, evaluation {evaluation.run_seconds:.0f} s, {report.samples} rows")
    print(f"Accuracy {before.value:.1f}% -> {after.value:.1f}% (95% interval {after.low:.1f} to {after.high:.1f})")
    print(f"Target: at least {TARGET_ACCURACY}%")
    return 0 if after.value >= TARGET_ACCURACY else 1


if __name__ == "__main__":
    sys.exit(main())
