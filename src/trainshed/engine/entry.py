"""What the engine's commands share: the process's settings, the configuration file, and how a job ends."""

import errno
import gc
import json
import logging
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import JobError
from .output import refuse, say

_NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    # `datasets` otherwise reports every load, even of a local file.
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    # transformers otherwise asks an online service to convert a model that has only pickled weights.
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    # ModelScope's client otherwise asks a cloud's metadata service which region it is in.
    "MODELSCOPE_DOWNLOAD_INTRA_CLOUD": "false",
}
_DISK_CAUSES: dict[int | None, str] = {
    errno.ENOSPC: "disk_full",
    errno.EDQUOT: "disk_full",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.ENOTDIR: "engine_refused",
}
_QUIET = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "LLAMAFACTORY_VERBOSITY": "ERROR",
    "TQDM_DISABLE": "1",
}


def run(job: Callable[[dict[str, Any]], None]) -> int:
    """Run `job` on the JSON file named on the command line, and return the exit code.

    The libraries read their settings when they are imported, so `job` must import them itself. On SIGTERM the
    process dies by the signal, which nobody can take for success; a fine-tune saves first.
    """
    if len(sys.argv) != 2:
        say("Give one argument: the job's configuration, as a JSON file.")
        return 2
    try:
        config = _read_config(Path(sys.argv[1]))
        with tempfile.TemporaryDirectory(dir=_scratch_folder(), ignore_cleanup_errors=True) as scratch:
            _configure_libraries(scratch)
            job(config)
    except JobError as error:
        refuse(error.cause, " ".join(str(error).split()))
        return 1
    except ModuleNotFoundError as error:
        refuse(
            "missing_module",
            f"{sys.executable} lacks a package that the job needs ({error}). With `image`, its python3 must have "
            "LLaMA-Factory; leave `image` out to use Trainshed's own.",
        )
        return 1
    except OSError as error:
        if error.errno not in _DISK_CAUSES:
            raise
        problem = f"Cannot use {error.filename or 'the disk'}: {error.strerror}."
        refuse(_DISK_CAUSES[error.errno], f"{problem} Put that right and resubmit the job.")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 128 + signal.SIGINT
    return 0


@contextmanager
def loading_libraries() -> Iterator[None]:
    """The collector would go through their million objects again and again, while they load and ever after."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise JobError(f"Cannot read the job's configuration {path}: {error}.") from error
    return config


def _scratch_folder() -> str | None:
    folder = os.environ.get("TRAINSHED_CACHE_DIR") or None
    if folder:
        os.makedirs(folder, exist_ok=True)
    return folder


def _configure_libraries(scratch: str) -> None:
    # Fresh memory is slow to come by in small pages, and a step takes and frees gigabytes.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.update(_NO_TELEMETRY, HF_DATASETS_CACHE=scratch)
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    for category in (FutureWarning, UserWarning):
        warnings.simplefilter("ignore", category)
    # On import, it advises installing an optional package that would download code.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    # trl warns through the root logger of arguments that LLaMA-Factory gives it.
    logging.getLogger().setLevel(logging.ERROR)
    logging.getLogger("modelscope_hub").addHandler(logging.NullHandler())
