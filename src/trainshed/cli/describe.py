"""A job, in words."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trainshed.cli.output import local_time, print_fields, print_table, say
from trainshed.spec.units import describe_duration, describe_resources

if TYPE_CHECKING:
    from trainshed.spec.attempts import Attempts
    from trainshed.spec.replies import Job, Replica

_BAR_WIDTH = 20
_ITEMS_SHOWN = 12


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
    print_fields(
        {
            "Job": label(job),
            "Status": f"{job.status}. {job.message}",
            "Why it waits": f"trainshed job explain {job.id}" if job.status == "queued" else None,
            "Next retry": local_time(job.retry_at),
            "Recycle bin": job.purge_at and f"until {local_time(job.purge_at)}. `job restore` brings it back",
            "End reason": job.end_reason,
            "Exit code": job.exit_code,
            "Upload": job.upload_status,
            "Progress": progress(job, bar=True),
            "Kind": job.kind,
            "Algorithm": job.spec.get("algorithm"),
            "Framework": job.spec.get("framework"),
            "Code": job.spec.get("code"),
            "Command": _words(job.spec.get("command")),
            "Boot file": job.spec.get("boot_file"),
            "Arguments": _words(job.spec.get("args")),
            "Hyperparameters": _pairs(job.spec.get("hyperparameters", {})),
            "Starts in": job.spec.get("working_dir"),
            "Model": job.spec.get("model"),
            "Fine-tune": job.spec.get("finetune_job"),
            "Dataset": job.spec.get("dataset"),
            "Evaluation": job.evaluation_job,
            "Image": job.spec.get("image"),
            "Environment": job.spec.get("environment"),
            "Requirements": _some(job.spec.get("requirements", ())),
            "User": job.spec.get("user"),
            "Shared memory": job.spec.get("shared_memory"),
            "Annotations": _pairs(job.spec.get("annotations", {})),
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


def print_attempts(attempts: "Attempts") -> None:
    if not attempts.items:
        say("The job has had no attempt.")
        return
    header = ("ATTEMPT", "NODES", "STARTED", "RUN TIME", "FROM STEP", "TO STEP", "DISCARDED", "END", "CAUSE")
    rows = [
        (
            each.number,
            ", ".join(each.nodes),
            local_time(each.started_at),
            describe_duration(each.run_seconds) if each.started_at else None,
            each.resumed_from_step,
            each.last_step,
            describe_duration(each.discarded_seconds) if each.discarded_seconds else None,
            each.end_reason,
            each.cause,
        )
        for each in attempts.items
    ]
    print_table([header, *rows])
    if attempts.lost_seconds:
        lost, discarded, waited = map(
            describe_duration, (attempts.lost_seconds, attempts.discarded_seconds, attempts.waited_seconds)
        )
        print(f"Time lost: {lost}, with {discarded} of discarded work and {waited} of waiting to run again.")


def _words(words: str | list[str] | None) -> str | None:
    return shlex.join(words) if isinstance(words, list) else words and re.sub(r"\s*\\\n\s*", " ", words.strip())


def _pairs(values: Mapping[str, Any]) -> str | None:
    from trainshed.spec.changes import show_value

    return _some([f"{name}={show_value(value)}" for name, value in values.items()])


def _some(items: Sequence[str]) -> str | None:
    more = f", and {len(items) - _ITEMS_SHOWN} more that --json shows" * (len(items) > _ITEMS_SHOWN)
    return ", ".join(items[:_ITEMS_SHOWN]) + more or None
