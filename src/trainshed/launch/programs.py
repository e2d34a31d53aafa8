"""Our own programs that a replica runs, as generated files."""

import shlex
from importlib import resources
from pathlib import Path

from trainshed.launch.model import LaunchContext
from trainshed.launch.paths import seen

# Read once, so that an upgrade cannot mix two releases under a running server.
_SOURCES = {
    file.name: file.read_bytes() for file in resources.files("trainshed.agent.shipped").iterdir() if file.is_file()
}


def source(name: str) -> dict[str, bytes]:
    return {name: _SOURCES[name]}


def generated_path(context: LaunchContext, name: str) -> str:
    return str(seen(context, context.folder.generated(context.attempt) / name))


def job_python(context: LaunchContext) -> Path:
    """Of a job without an image."""
    environment = context.inputs.environment
    return environment / "bin" / "python" if environment else context.host.python


def any_python(*names: str) -> tuple[str, ...]:
    """An image may have `python`, `python3` or both."""
    return "bash", "-c", f'exec "$({" || ".join(f"command -v {name}" for name in names)})" "$@"', "bash"


def program_argv(context: LaunchContext, name: str, python: Path | None = None) -> tuple[str, ...]:
    """Runs it out of reach of the job's PYTHONPATH and packages."""
    interpreter = any_python("python3", "python") if context.inputs.image else (str(python or job_python(context)),)
    return *interpreter, "-I", "-S", generated_path(context, name)


def executable(*argv: str) -> bytes:
    return f'#!/usr/bin/env bash\nexec {shlex.join(argv)} "$@"\n'.encode()
