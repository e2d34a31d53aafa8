"""What a job runs, on what, and how its attempts went."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button, card, code, columns, stack
from trainshed.console.kit.table import Column, Table
from trainshed.console.kit.values import Badge, Facts, Text, Value, duration, size
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.jobs import cells
from trainshed.console.pages.jobs.explanation import show_stacks
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.attempts import Attempt
from trainshed.spec.changes import by_path
from trainshed.spec.dataset import Dataset
from trainshed.spec.errors import InvalidInput
from trainshed.spec.model import Model
from trainshed.spec.model_reference import is_hub_reference
from trainshed.spec.replies import Job, JobSetup
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.status import JobAction
from trainshed.spec.units import count, describe_resources

T = TypeVar("T")

_REFRESH_SECONDS = 5.0
_REPLICAS_SHOWN = 8
#: What the kinds without hyperparameters are set up with.
_SETTINGS = (*EvaluationSettings.model_fields, "save_as", "adapter_only", "dtype", "template", "idle_timeout")


@dataclass(frozen=True)
class _Subject:
    setup: JobSetup
    #: None where the job names none, or it is gone or hidden.
    model: Model | None = None
    dataset: Dataset | None = None


def overview_tab(followed: Followed) -> None:
    visit, spec, is_script = followed.visit, followed.job.spec, followed.job.kind == "training"

    def look(client: Client) -> _Subject:
        model = spec.get("model") if is_hub_reference(spec.get("model") or "") else None
        found = _if_there(client.models.get, model), _if_there(client.datasets.get, spec.get("dataset"))
        return _Subject(client.jobs.setup(followed.id), *found)

    async def load() -> None:
        found = await visit.call(look)
        subject.set(_subject(followed.job, found))
        own = {name: spec[name] for name in _SETTINGS if name in spec and name != "dataset"}
        values = found.setup.hyperparameters | by_path(own)
        settings.set({name: cells.setting(value) for name, value in values.items()})

    with columns():
        with stack():
            with card(cells.kind(followed.job)):
                subject = Facts(_subject(followed.job, _Subject(JobSetup(hyperparameters={}))))
                if command := _command(spec):
                    code(command).classes("command")
            if not is_script or spec.get("hyperparameters"):
                with card("Hyperparameters" if followed.job.kind in ("training", "finetune") else "Settings"):
                    settings = Facts({})
                    followed.keep_loading(load, _REFRESH_SECONDS)
            if is_script:  # which has little else to say here
                _resources_card(followed)
        with stack():
            with card("Run", actions=lambda: followed.redraw(lambda job: job.actions, partial(_stacks_button, visit))):
                run = Facts({})
            if not is_script:
                _resources_card(followed)
            if variables := _variables(spec):
                with card("Environment"):
                    Facts(variables)
    followed.watch(lambda job: run.set(_run(job)))
    followed.redraw(lambda job: (job.attempt, job.status), lambda job: _attempts(followed) if job.attempt else None)


def _stacks_button(visit: Visit, job: Job) -> None:
    if JobAction.STACKS in job.actions:
        button("Show stacks", lambda: show_stacks(visit, job.id), kind="quiet", symbol="layers")


def _resources_card(followed: Followed) -> None:
    with card("Resources and storage"):
        facts = Facts({})
        followed.watch(lambda job: facts.set(_resources(job)))


def _if_there(get: Callable[[str], T], reference: str | None) -> T | None:
    with suppress(InvalidInput):
        return get(reference) if reference else None
    return None


def _subject(job: Job, found: _Subject) -> dict[str, Value]:
    spec, setup, model, dataset = job.spec, found.setup, found.model, found.dataset
    architecture = setup.architecture or (model.architecture if model else None)
    weights = setup.parameters and f"{setup.parameters:,} parameters"
    split = (
        f"{setup.train_rows:,} to train, {setup.validation_rows:,} to validate, {setup.test_rows:,} to test"
        if None not in (setup.train_rows, setup.validation_rows, setup.test_rows)
        else None
    )
    rows = f"{count(dataset.records, 'record')}, {size(dataset.size_bytes)}" if dataset else None
    return {
        "Algorithm": _linked(spec.get("algorithm"), addresses.algorithm),
        "Model": _linked(spec.get("model"), addresses.model if model else None, setup.revision),
        "Architecture": ", ".join(filter(None, (architecture, weights or None))) or None,
        "Fine-tune": _linked(spec.get("finetune_job"), addresses.job),
        "Continues": _linked(spec.get("continue_from", {}).get("job"), addresses.job),
        "Baseline": spec.get("baseline"),
        "Reward model": spec.get("reward_model"),
        "Predictions": spec.get("predictions") and "An uploaded file",
        "Dataset": _linked(spec.get("dataset"), addresses.dataset if dataset else None, rows),
        "Rows": split,
        {"finetune": "Method", "evaluation": "Mode"}.get(job.kind, "Framework"): cells.framework(job),
        "Preset": spec.get("preset", "").capitalize() or None,
        "Chat template": setup.template,
        "Evaluation": _linked(job.evaluation_job, addresses.job)
        or ("After it succeeds" if "evaluate" in spec else None),
        "Code": _code(spec),
        "Starts in": spec.get("working_dir"),
    }


def _linked(name: str | None, address: Callable[[str], str] | None, note: str | None = None) -> Text | None:
    return Text(name, address(name) if address else None, note) if name else None


def _code(spec: Mapping[str, Any]) -> Value:
    if str(spec.get("code")).startswith("sha256:"):
        return Text(spec["code_name"], note=f"A snapshot, {spec['code'][:19]}")
    return spec.get("code") or spec.get("in_place")


def _command(spec: Mapping[str, Any]) -> str:
    parts = filter(None, (spec.get(key) for key in ("command", "boot_file", "args")))
    return " ".join(shlex.join(part) if isinstance(part, list) else part.strip() for part in parts)


def _variables(spec: Mapping[str, Any]) -> dict[str, Value]:
    secrets = {name: Badge(f"The secret {secret}") for name, secret in spec.get("secrets", {}).items()}
    return {**{name: cells.setting(value) for name, value in spec.get("env", {}).items()}, **secrets}


def _run(job: Job) -> dict[str, Value]:
    spec = job.spec
    return {
        "Latest": job.message,
        "Exit code": job.exit_code or None,
        "Upload": job.upload_status and Text(job.upload_status.capitalize(), note=job.upload_error),
        "Project": Text(job.project, addresses.project(job.project)),
        "Queue": f"{job.queue}, at {job.priority} priority",
        "Submitted": job.created_at,
        "Started": job.started_at,
        "Ended": job.ended_at,
        "Next retry": job.retry_at,
        "Retries": spec.get("retries") or None,
        "Auto stop": spec.get("timeout"),
        "Notifies": spec.get("notify", {}).get("topic"),
        **{f"Annotation {name}": cells.setting(value) for name, value in spec.get("annotations", {}).items()},
    }


def _resources(job: Job) -> dict[str, Value]:
    spec, more = job.spec, len(job.replicas) - _REPLICAS_SHOWN
    asked = ", ".join(
        f"{value} of memory" if name == "memory" else count(value, name.upper())
        for name, value in spec.get("resources", {}).items()
    )
    facts: dict[str, Value] = {
        "Flavor": spec.get("flavor") or asked or "The default",
        "Replicas": ", ".join(f"{role['replicas']} {name}" for name, role in spec.get("roles", {}).items())
        or spec.get("replicas"),
    }
    for each in job.replicas[:_REPLICAS_SHOWN]:
        share = each.gpu_compute_percent, each.gpu_memory_percent
        facts[each.name] = f"{describe_resources(each.cpu, each.memory_bytes, each.gpus, share)}, on {each.node}"
    facts |= {
        "And": count(more, "more replica") if more > 0 else None,
        "Image": spec.get("image") or "None",
        "Environment": spec.get("environment"),
        "Requirements": ", ".join(spec.get("requirements", ())) or None,
    }
    storage: dict[str, Value] = {
        **{f"Mount {m['storage']}": m["path"] + " (read-only)" * m["read_only"] for m in spec.get("mounts", ())},
        **{f"Input {name}": each.get("path") or each.get("dataset") for name, each in spec.get("inputs", {}).items()},
        **{f"Output {name}": each.get("path") for name, each in spec.get("outputs", {}).items()},
        "Result copied to": spec.get("output_dir"),
        "Logs saved in": spec.get("log_path"),
    }
    return facts | (storage if any(storage.values()) else {"Storage": "Only the job's folder on the server"})


def _attempts(followed: Followed) -> None:
    def steps(attempt: Attempt) -> str | None:
        return None if attempt.last_step is None else f"{attempt.resumed_from_step or 0:,} to {attempt.last_step:,}"

    shown: list[Column[Attempt]] = [
        Column("Attempt", lambda each: each.number, "80px"),
        Column("Nodes", lambda each: ", ".join(each.nodes)),
        Column("Started", lambda each: each.started_at),
        Column("Run time", lambda each: duration(each.run_seconds) if each.started_at else None, numeric=True),
        Column("Steps", steps, numeric=True),
        Column("Work lost", lambda each: duration(each.discarded_seconds or None), numeric=True),
        Column("End", lambda each: each.message, "40%", wraps=True),
    ]
    with card("Attempts"):
        Table(
            followed.visit,
            "Attempts",
            shown,
            lambda client, ask: ask.among(reversed(client.jobs.attempts(followed.id).items), str),
            key=lambda each: str(each.number),
            searchable=False,
            seconds=None if followed.job.ended else _REFRESH_SECONDS,
            page_size=10,
        )
