"""Puts into words why a command could not be started."""

import errno

from trainshed.agent.container.plan import ContainerError
from trainshed.agent.view import SandboxError


def explain_start_error(error: Exception, program: str, cwd: str | None) -> tuple[str, int | None]:
    """The message, and the exit code that a shell would give."""
    if isinstance(error, SandboxError | ContainerError):
        return str(error), None
    if not isinstance(error, OSError):
        return f"Cannot run {program!r}: {error}. Check the job's variables and secrets.", None
    if error.filename == cwd:
        hint = " The job's user needs access to every folder on that path." * (error.errno == errno.EACCES)
        return f"Cannot enter the working folder {cwd}: {error.strerror}.{hint}", None
    if error.errno == errno.ENOENT:
        hint = " Give the program and its arguments as separate words." if " " in program else ""
        if program.endswith((".py", ".sh")) and not hint:
            hint = (
                f" A script needs its interpreter in front: {'python' if program.endswith('.py') else 'bash'} {program}"
            )
        return f"Command not found: {program!r}. Check its spelling, its #! line and the job's PATH.{hint}", 127
    if error.errno in (errno.EACCES, errno.ENOEXEC):
        return f"{program!r} is not executable. Put its interpreter in front, as in `python train.py`.", 126
    return f"Cannot run {program!r}: {error.strerror}.", 126
