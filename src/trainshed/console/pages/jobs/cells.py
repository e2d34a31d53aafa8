"""How a job is shown in a row or a list of facts."""

from typing import Any

from trainshed.console import addresses
from trainshed.console.kit.values import Badge, Bar, Text, Value, duration, status
from trainshed.spec.changes import show_value
from trainshed.spec.hangs import SUSPECTED
from trainshed.spec.replies import Job
from trainshed.spec.status import EndReason, Status

KINDS = {"training": "Training", "finetune": "Fine-tune", "evaluation": "Evaluation"}
FRAMEWORKS = {"pytorch": "PyTorch", "tensorflow": "TensorFlow", "mpi": "MPI", "deepspeed": "DeepSpeed"}
_METHODS = {"lora": "LoRA", "qlora": "QLoRA"}


def name(job: Job) -> Text:
    return Text(job.name, addresses.job(job.id), job.id)


def kind(job: Job) -> str:
    return KINDS.get(job.kind, job.kind.capitalize())


def seems_to_hang(job: Job) -> bool:
    return job.status == Status.RUNNING and job.message.startswith(SUSPECTED)


def state(job: Job) -> Badge:
    if seems_to_hang(job):
        return Badge("No progress", "warn")
    return Badge("Timed out") if job.ended and job.end_reason == EndReason.TIMEOUT else status(job.status)


def run_time(job: Job) -> str | None:
    return duration(job.run_seconds) if job.started_at else None


def progress(job: Job, *, in_full: bool = False) -> Value:
    if (made := job.progress) is None:
        return None
    if not made.total_steps:
        return f"Step {made.step:,}"
    left = f" · {duration(made.seconds_left)} left" if made.seconds_left else ""
    words = f"Step {made.step:,} of {made.total_steps:,}{left}" if in_full else ""
    return Bar(made.step / made.total_steps, words, "info" if job.status == Status.QUEUED else state(job).tone)


def framework(job: Job) -> str | None:
    """What runs it: a training job's framework, a fine-tune's stage and method, an evaluation's mode."""
    spec = job.spec
    if job.kind == "finetune":
        return f"{spec['stage'].upper()} · {_METHODS.get(spec['method'], spec['method'])}"
    if job.kind == "evaluation":
        return "Judge" if spec.get("mode") == "judge" else "Automatic"
    return FRAMEWORKS.get(spec.get("framework") or "", "Command") if job.kind == "training" else None


def setting(value: Any) -> Text | None:
    return None if value is None else Text(show_value(value) or '""', mono=True)
