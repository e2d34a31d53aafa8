"""A job, in words."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from trainshed.cli.output import local_time, print_fields
from trainshed.spec.units import describe_duration, describe_resources

if TYPE_CHECKING:
    from trainshed.spec.replies import Job, Replica

_BAR_WIDTH = 20


def label(job: "Job") -> str:
    return f"{job.id} ({job.name})"


def ending(job: "Job") -> str:
    took = f" after {describe_duration(job.run_seconds)}" if job.started_at else ""
    return f"Job {label(job)} {job.status}{took}." + f" {job.message}".removeprefix(" Completed.")


def progress(job: "Job", *, bar: bool = False) -> str | None:
    if job.progress is None:
        return None
    step, total = job.progress.step, job.progress.total_steps
    if not total:
        return f"step {step}"
    filled = min(max(step * _BAR_WIDTH // total, 0), _BAR_WIDTH)
    left = f", {describe_duration(job.progress.seconds_left)} left" if job.progress.seconds_left else ""
    return (f"[{'#' * filled:.<{_BAR_WIDTH}}] " if bar else "") + f"{step}/{total}{left}"


def resources(replica: "Replica") -> str:
    share = replica.gpu_compute_percent, replica.gpu_memory_percent
    return describe_resources(replica.cpu, replica.memory_bytes, replica.gpus, share)


def mounts(spec: Mapping[str, Any]) -> str | None:
    described = (f"{m['storage']} at {m['path']}{' (read-only)' * m['read_only']}" for m in spec.get("mounts", ()))
    return ", ".join(described) or None


def print_job(job: "Job") -> None:
    command = job.spec.get("command")
    print_fields(
        {
            "Job": label(job),
            "Status": f"{job.status}. {job.message}",
            "Why it waits": f"trainshed job explain {job.id}" if job.status == "queued" else None,
            "End reason": job.end_reason,
            "Exit code": job.exit_code,
            "Upload": job.upload_status,
            "Progress": progress(job, bar=True),
            "Kind": job.kind,
            "Algorithm": job.spec.get("algorithm"),
            "Command": shlex.join(command) if isinstance(command, list) else command,
            "Model": job.spec.get("model"),
            "Fine-tune": job.spec.get("finetune_job"),
            "Dataset": job.spec.get("dataset"),
            "Evaluation": job.evaluation_job,
            "Environment": job.spec.get("environment"),
            "Mounts": mounts(job.spec),
            **{f"Input {name}": it.get("path") or it["dataset"] for name, it in job.spec.get("inputs", {}).items()},
            **{f"Output {name}": output["path"] for name, output in job.spec.get("outputs", {}).items()},
            "Logs saved in": job.spec.get("log_path"),
            "Owner": f"{job.owner}, in project {job.project} of tenant {job.tenant}",
            "Queue": f"{job.queue}, at {job.priority} priority",
            "Attempt": job.attempt or None,
            **{f"Replica {replica.name}": resources(replica) for replica in job.replicas},
            "Submitted": local_time(job.created_at),
            "Started": local_time(job.started_at),
            "Ended": local_time(job.ended_at),
            "Run time": describe_duration(job.run_seconds) if job.started_at else None,
            "Working folder": job.work_dir if job.kind == "training" else None,
            "Output folder": job.output_dir,
        }
    )
