"""Runs an import in a process of its own.

Minutes of parsing then do not slow the server's requests, the memory goes back when it is done, and a file that is
built to exhaust memory or to crash a decoder ends only this process.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trainshed.datasets import limits
from trainshed.datasets.importer import Imported, Options, import_file
from trainshed.datasets.preview import preview_file
from trainshed.spec.errors import InvalidInput, Unavailable, error_class

_REQUEST, _REPLY = "request.json", "reply.json"
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
# Arrow's own allocator, and the threads that numpy starts if it is installed, reserve memory that counts as used.
_FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}


def import_apart(source: Path, folder: Path, options: Options) -> Imported:
    """`import_file`, in a process that ends if this one does."""
    return Imported(**_run("import", source, folder, options))


def preview_apart(source: Path, folder: Path, options: Options) -> dict[str, Any]:
    """`preview_file`, likewise."""
    return _run("preview", source, folder, options)


def _run(work: str, source: Path, folder: Path, options: Options) -> dict[str, Any]:
    (folder / _REQUEST).write_text(json.dumps(asdict(options)))
    command = [sys.executable, "-P", "-m", __name__, work, str(source), str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | _FRUGAL) as process:
        exit_code = process.wait()
    if -exit_code in _CRASHES:
        message = f"{options.filename} is damaged or unpacks to too much: reading it crashed. Save it again."
        raise InvalidInput(message, code="damaged_file", field="file")
    if exit_code:
        raise Unavailable(f"The import was cut short (exit code {exit_code}; see the server's log). Try it again.")
    reply: dict[str, Any] = json.loads((folder / _REPLY).read_bytes())
    if error := reply.get("error"):
        raise error_class(error["status"])(error["message"], code=error["code"], field=error["field"])
    return reply


def _main(work: str, source: Path, folder: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # the server already has a lower limit
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MAX_MEMORY_BYTES, limits.MAX_MEMORY_BYTES))
    failure: InvalidInput | Unavailable
    try:
        task = source, folder, Options(**json.loads((folder / _REQUEST).read_bytes()))
        reply = preview_file(*task) if work == "preview" else asdict(import_file(*task))
    except InvalidInput as error:
        failure = error
    except MemoryError:
        failure = limits.too_much_memory()
    except OSError as error:
        for file in folder.iterdir():
            file.unlink()  # the disk may be full, and the reply needs room
        failure = Unavailable(f"The server cannot store the dataset: {error.strerror}. Tell an administrator.")
    else:
        (folder / _REPLY).write_text(json.dumps(reply))
        return
    about = {"status": failure.http_status, "message": failure.message, "code": failure.code, "field": failure.field}
    (folder / _REPLY).write_text(json.dumps({"error": about}))


def _end_with_parent() -> None:
    """The parent holds the other end of standard input, and never writes to it."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
