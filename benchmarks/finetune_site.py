"""What the fine-tune benchmarks share: a server of their own, with two public datasets.

GSM8K is by OpenAI (Cobbe et al., 2021; MIT licence) and BANKING77 by PolyAI (Casanueva et al., 2020; CC BY 4.0).
Neither is part of this project: give the folder that holds them.
"""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from trainshed import Client, Job
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home

#: By name: the file, and its columns for the prompt and the response.
DATASETS = {
    "gsm8k": ("columns_gsm8k_test.jsonl", "question", "answer"),
    "banking77": ("banking77_train.csv", "text", "category"),
}
BATCH = 8


@contextmanager
def site(data: Path, datasets: Mapping[str, tuple[str, str, str]] = DATASETS) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as folder, Client(home=folder) as client:
        start_server(Home(Path(folder)), ["--port=0"])
        try:
            for name, (file, prompt, response) in datasets.items():
                client.datasets.add(name, data / file, mapping={"prompt": prompt, "response": response})
            yield client
        finally:
            for job in client.jobs.list(status=["queued", "starting", "running"]).items:
                client.jobs.wait(client.jobs.stop(job.id, force=True).id)
            stop_server(Home(Path(folder)))


def submit(client: Client, size: str, dataset: str, steps: int, threads: int, **fields: object) -> Job:
    """One pass over the first `steps` batches of the training rows, with LLaMA-Factory's own rank."""
    spec = {
        "kind": "finetune",
        "model": f"HuggingFaceTB/SmolLM2-{size}-Instruct",
        "dataset": dataset,
        "resources": {"cpu": threads, "gpu": 0},
        "parameters": {"epochs": 1, "batch_size": BATCH, "lora_rank": 8, "val_size": 0},
        "overrides": {"max_samples": steps * BATCH, "logging_steps": 1, "save_strategy": "no"},
    }
    return client.jobs.create(spec | fields)


def finished(client: Client, job: Job) -> Job:
    job = client.jobs.wait(job.id)
    if job.status != "succeeded":
        sys.exit("\n".join([*client.logs.lines(job.id), f"The {job.kind} {job.status}. {job.message}"]))
    return job
