"""The fields of a training job that are more than one plain setting."""

import shlex
from contextlib import suppress
from dataclasses import replace

from trainshed.console.job_fields.fields import Field, as_number, filled_lines, lines, number, shown, text, word
from trainshed.console.job_fields.settings import Settings, as_mapping, put, without
from trainshed.spec.frameworks import ROLES, Framework, split_replicas
from trainshed.spec.shell import read_command_line


def framework_of(job: Settings) -> Framework | None:
    return next((name for name in ROLES if name == word("framework").read(job)), None)


def role_counts(job: Settings) -> dict[str, int]:
    """As far as the job can be read yet."""
    roles = {name: _count(as_mapping(role).get("replicas")) for name, role in as_mapping(job.get("roles")).items()}
    return roles or split_replicas(framework_of(job), _count(job.get("replicas")))


def role(name: str) -> Field:
    """The first role that is given turns `replicas` into `roles`."""

    def read(job: Settings) -> str:
        roles = as_mapping(job.get("roles"))
        return shown(as_mapping(roles[name]).get("replicas", 1)) if name in roles else ""

    def write(job: Settings, typed: str) -> Settings:
        roles = as_mapping(job.get("roles")) or {each: {"replicas": n} for each, n in role_counts(job).items()}
        own = put(as_mapping(roles.get(name)), "replicas", count := as_number(typed))
        return put(without(job, "replicas"), "roles", put(roles, name, own if own and count != 0 else None) or None)

    return Field(f"roles.{name}", read, write)


def _count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 1


def _keep_total(job: Settings, _: str) -> Settings:
    if as_mapping(job.get("roles")).keys() <= set(ROLES[framework_of(job)]):
        return job
    return put(without(job, "roles"), "replicas", sum(role_counts(job).values()))


def _read_command(job: Settings) -> str:
    command = job.get("command")
    return shlex.join(map(shown, command)) if isinstance(command, list) else shown(command)


def _write_arguments(job: Settings, typed: str) -> Settings:
    words, typed = filled_lines(typed), typed.strip()
    is_script = any(each.endswith("\\") for each in words) or _takes_script(job)
    if words[:1] == ["-c"] and len(words) > 1 and is_script:
        return put(job, "args", ["-c", typed.removeprefix("-c").strip()])
    # `args: --lr 1` in a job file is two words, and must stay so when it is edited.
    stays_text = isinstance(job.get("args"), str) and len(words) == 1
    return put(job, "args", (typed if is_script or stays_text else words) or None)


def _takes_script(job: Settings) -> bool:
    with suppress(ValueError):
        return read_command_line(_read_command(job), ["SCRIPT"]).script == "SCRIPT"
    return False


def _follow_command(job: Settings, _: str) -> Settings:
    """Of several arguments to `bash -c`, only the first would be run."""
    return _write_arguments(job, ARGUMENTS.read(job)) if _takes_script(job) else job


ARGUMENTS = replace(lines("args"), write=_write_arguments)
COMMAND = replace(text("command"), read=_read_command).then(_follow_command)
CODE = text("code").then(lambda job, _: without(job, "code_name"))
FRAMEWORK = word("framework").then(_keep_total)
REPLICAS = number("replicas").then(lambda job, value: without(job, "roles") if value.strip() else job)
