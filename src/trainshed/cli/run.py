"""`trainshed run`: submit a job and follow it to its end."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.options import (
    AlgorithmOption,
    AsJson,
    MountOptions,
    Project,
    Settings,
    connect,
    given,
    read_changes,
    read_mounts,
)
from trainshed.cli.output import plain, print_json, say
from trainshed.cli.run_options import read_channels, read_requirement_options, read_secret, read_variables
from trainshed.spec.errors import InvalidInput
from trainshed.spec.units import count

if TYPE_CHECKING:
    from trainshed.client.client import Client
    from trainshed.client.draft import Draft
    from trainshed.spec.replies import Job


def run(
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", show_default=False)] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="A job file, in place of a command.")] = None,
    algorithm: AlgorithmOption = None,
    name: Annotated[str | None, typer.Option(help="A name for the job.")] = None,
    gpu: Annotated[int | None, typer.Option(help="GPUs for each replica.")] = None,
    cpu: Annotated[float | None, typer.Option(help="CPUs for each replica; may be a fraction.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Memory for each replica, as in 8Gi.")] = None,
    replicas: Annotated[int | None, typer.Option(help="Copies of the command, started together.")] = None,
    framework: Annotated[str | None, typer.Option(help="pytorch, tensorflow, mpi or deepspeed.")] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="Set a variable, or pass yours on. Repeatable.")
    ] = None,
    secrets: Annotated[
        list[str] | None,
        typer.Option("--secret", metavar="[VARIABLE=]NAME", help="Give the job a stored secret. Repeatable."),
    ] = None,
    flavor: Annotated[str | None, typer.Option(metavar="NAME", help="In place of --gpu, --cpu and --memory.")] = None,
    min_available: Annotated[int | None, typer.Option(help="The fewest replicas to start with.")] = None,
    environment: Annotated[str | None, typer.Option(metavar="NAME", help="A registered environment.")] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="Run in a container of this image.")] = None,
    requirements: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE|PACKAGE", help="Run in a cached environment with these packages. Repeatable."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=PATH", help="Bring in a storage path or a dataset. Repeatable."),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar="NAME=PATH", help="Upload to a storage path. Repeatable.")
    ] = None,
    working_dir: Annotated[str | None, typer.Option(metavar="PATH", help="Where the command starts.")] = None,
    user: Annotated[str | None, typer.Option(metavar="UID[:GID]", help="The user in the container.")] = None,
    shared_memory: Annotated[str | None, typer.Option(metavar="SIZE", help="The size of /dev/shm.")] = None,
    mounts: MountOptions = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="The only pool to run in.")] = None,
    priority: Annotated[str | None, typer.Option(help="low, medium or high.")] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="auto", help="Have a Hugging Face Trainer save when stopped, and carry on.")
    ] = None,
    retries: Annotated[int | None, typer.Option(help="Further attempts after a failure.")] = None,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Stop after this long, as in 6h.")] = None,
    grace_period: Annotated[str | None, typer.Option(metavar="DURATION", help="From SIGTERM to SIGKILL.")] = None,
    notify: Annotated[str | None, typer.Option(metavar="TOPIC", help="Tell this topic of its events.")] = None,
    project: Project = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="The queue.")] = None,
    settings: Settings = None,
    snapshot: Annotated[bool, typer.Option("--snapshot", help="Run in a copy of the folder, not in place.")] = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Queue the job and return at once.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a command or a job file, and follow it to the end.

    The exit code is 0 only if the job succeeded. Ctrl-C detaches and leaves the job running.
    """
    from trainshed.cli.follow import Detached

    flags = {
        "algorithm": algorithm,
        "name": name,
        "resources.gpu": gpu,
        "resources.cpu": cpu,
        "resources.memory": memory,
        "replicas": replicas,
        "framework": framework,
        "priority": priority,
        "resume": resume,
        "retries": retries,
        "timeout": timeout,
        "grace_period": grace_period,
        "notify.topic": notify,
        "project": project,
        "queue": queue,
        "pool": pool,
        "flavor": flavor,
        "min_available": min_available,
        "environment": environment,
        "image": image,
        "requirements": read_requirement_options(requirements),
        "working_dir": working_dir,
        "user": user,
        "shared_memory": shared_memory,
        **read_channels("input", inputs),
        **read_channels("output", outputs),
        "mounts": read_mounts(mounts),
        **dict(map(read_secret, secrets or ())),
    }
    draft = _draft(command, file, algorithm).with_changes(
        given(flags) | read_variables(env or []) | read_changes(settings)
    )
    if snapshot and isinstance(draft.data, dict) and not draft.data.get("code"):
        draft = draft.with_changes({"code": draft.data.get("in_place", "."), "in_place": None})
    client = connect()
    job = client.jobs.create(draft)
    if not detach:
        try:
            job = _follow(client, job, as_json)
        except Detached as detached:
            if as_json:
                print_json(client.jobs.get(detached.job.id))
            raise
    elif not as_json:
        announce(job)
    if as_json:
        print_json(job)
    if not detach and job.status != "succeeded":
        raise typer.Exit(1)


def announce(job: "Job") -> None:
    """For a job that is not followed. Only its id goes to standard output, for `id=$(trainshed ...)`."""
    say(f"Job {describe.label(job)} is queued. Follow it with: trainshed job logs -f {job.id}")
    for warning in job.message.split(" Warning: ")[1:]:
        say(f"Warning: {plain(warning)}")
    _remark_on_surroundings(job)
    print(job.id)


def _draft(command: list[str] | None, file: Path | None, algorithm: str | None) -> "Draft":
    from trainshed.client.draft import Draft

    if algorithm is not None and not command and file is None:
        return Draft({}, folder=Path.cwd())
    if bool(command) == (file is not None):
        raise InvalidInput("Give either a command, as in `trainshed run -- python train.py`, or -f JOB_FILE.")
    if file is not None or not command:
        return Draft.from_file(file or "")
    # One quoted argument, such as 'python prepare.py && python train.py', is a line for the shell.
    is_shell_line = len(command) == 1 and len(command[0].split()) > 1 and not os.path.exists(command[0])
    return Draft({"kind": "training", "command": command[0] if is_shell_line else command}, folder=Path.cwd())


def _follow(client: "Client", job: "Job", as_json: bool) -> "Job":
    """A fine-tune's evaluation is followed too, and a failure of either is the run's."""
    from trainshed.cli.follow import detaching, follow_job
    from trainshed.cli.report import print_report

    file = sys.stderr if as_json else sys.stdout
    with detaching(job):
        where = " to run in a snapshot" if job.spec.get("code", "").startswith("sha256:") else ""
        say(f"Job {describe.label(job)} is queued{where}. Ctrl-C detaches.")
        _remark_on_surroundings(job)
        _remark_on_omissions(client, job)
    job = last = follow_job(client, job, file)
    if job.evaluation_job is not None:
        say(f"\nEvaluating, as job {job.evaluation_job}.")
        last = follow_job(client, client.jobs.get(job.evaluation_job), file)
    if last.status != "succeeded":
        return last
    if last.kind == "evaluation":
        print(file=file)
        print_report(client.jobs.report(last.id), file)
    if job.kind == "finetune":
        say(f"\nLoss curves: trainshed job metrics {job.id}\nThe adapter's folder: trainshed job info {job.id}")
    return job


def _remark_on_surroundings(job: "Job") -> None:
    """These may come from the project's policy, so the submitter need not know them."""
    has_own = "image" in job.spec or "requirements" in job.spec
    if job.kind == "training" and not has_own and ("environment" in job.spec or not job.spec["submitter_env"]):
        usual = "its pool's default image" if connect().whoami().on_cluster else "the Python that runs the server"
        say(f"Environment: {job.spec.get('environment') or f'none named, so {usual}'}.")
    if mounts := describe.mounts(job.spec):
        say(f"Mounts: {mounts}.")


def _remark_on_omissions(client: "Client", job: "Job") -> None:
    """What the same command would have had if run directly, and the job does not get."""
    passed = {**job.spec["env"], **job.spec["submitter_env"], **job.spec["secrets"]}
    left = sorted(name for name in os.environ if name.startswith(("HF_", "WANDB_")) and name not in passed)
    if job.kind != "training":
        left = [name for name in left if not name.startswith("HF_HUB_")]  # the engine gets the server's
    if left:
        say(f"Not passed on: {', '.join(left)}. Add --env NAME for any that the job needs.")
    parts = [job.spec, *job.spec.get("roles", {}).values()]
    if job.kind == "training" and not any("gpu" in part["resources"] or "flavor" in part for part in parts):
        gpus = sum(node.gpu for node in client.whoami().nodes)
        if gpus:
            say(f"The job gets no GPU. The server has {count(gpus, 'GPU')}; ask for one with --gpu 1.")
