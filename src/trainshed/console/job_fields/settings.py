"""A job file's data, which may be wrong in any way, by dotted path. Nothing is changed in place."""

from collections.abc import Collection, Mapping
from typing import Any

from trainshed.spec.changes import by_path
from trainshed.spec.parse import load_spec

Settings = dict[str, Any]

#: `notify: team` is short for `notify: {topic: team}`.
_SHORT_FOR = {"notify": "topic", "judge": "model", "continue_from": "job"}
#: They name things on the machine of whoever submitted the job.
LOCAL_SETTINGS = ("submitter_env", "in_place")


def as_mapping(value: object) -> Settings:
    return dict(value) if isinstance(value, Mapping) else {}


def get(job: Settings, path: str) -> Any:
    key, _, rest = path.partition(".")
    return get(_opened(job, key), rest) if rest else job.get(key)


def put(job: Settings, path: str, value: Any) -> Settings:
    """None removes the setting, and a mapping that this leaves empty."""
    key, _, rest = path.partition(".")
    if rest:
        stays_on = key == "evaluate" and job.get(key) not in (None, False)
        value = put(_opened(job, key), rest, value) or stays_on or None
    return {name: each for name, each in job.items() if name != key} if value is None else job | {key: value}


def without(job: Settings, *paths: str) -> Settings:
    for path in paths:
        job = put(job, path, None)
    return job


def differences(template: Settings, whole: Settings, stated: Settings) -> Settings:
    """What a job must say for its algorithm's `template` to become `whole`. What it has `stated` before, it repeats."""
    found: Settings = {key: None for key in template if key not in whole}
    for key, value in whole.items():
        if isinstance(value, dict) and isinstance(template.get(key), dict):
            if inner := differences(template[key], value, as_mapping(stated.get(key))):
                found[key] = inner
        elif value is True and isinstance(template.get(key), dict):  # `evaluate: true` would keep its settings
            found[key] = dict.fromkeys(template[key])
        elif key in stated or key not in template or repr(value) != repr(template[key]):  # since 1 == 1.0 == True
            found[key] = value
    return found


def from_stored(spec: Settings) -> Settings:
    """A job's stored spec as its author might have written it: without the defaults."""
    job = {"kind": spec["kind"]} | load_spec(spec).model_dump(mode="json", exclude_defaults=True)
    # Left out, these would be the project's mounts and the mode `judge`.
    job["mounts"] = spec["mounts"]
    for prefix in ("", "evaluate."):
        if get(spec, f"{prefix}judge") is not None:
            job = put(job, f"{prefix}mode", get(spec, f"{prefix}mode"))
    return without(job, "algorithm", *LOCAL_SETTINGS)


def resubmitted_with(spec: Settings, job: Settings) -> Settings:
    """The changes that turn a stored spec into `job`."""
    before = from_stored(spec)
    changed = [key for key in before | job if repr(before.get(key)) != repr(job.get(key))]
    return {key: job.get(key) for key in (*changed, *filter(spec.get, LOCAL_SETTINGS))}


def not_among(job: Settings, paths: Collection[str]) -> list[str]:
    """The job's settings that lie in none of the paths, and around none."""
    known = [f"{path}." for path in (*paths, "kind")]
    given = [path for path, value in by_path(job).items() if value is not None]
    return [path for path in given if not any(f"{path}.".startswith(k) or k.startswith(f"{path}.") for k in known)]


def _opened(job: Settings, key: str) -> Settings:
    value = job.get(key)
    return {_SHORT_FOR[key]: value} if key in _SHORT_FOR and isinstance(value, str) else as_mapping(value)
