"""What the engine's commands share: the process's settings, the configuration file, and how a job ends."""

import errno
import json
import logging
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import JobError
from .output import say

_NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    # `datasets` otherwise reports every load, even of a local file.
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    # transformers otherwise asks an online service to convert a model that has only pickled weights.
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}
_QUIET = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "LLAMAFACTORY_VERBOSITY": "ERROR",
}


def run(job: Callable[[dict[str, Any]], None]) -> int:
    """Run `job` on the JSON file named on the command line, and return the exit code.

    The libraries read their settings when they are imported, so `job` must import them itself. SIGTERM keeps its
    default action: the process dies by the signal, which nobody can take for success.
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
        say(" ".join(str(error).split()))
        return 1
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise
        say(f"Cannot use {error.filename or 'the disk'}: {error.strerror}. Put that right and resubmit the job.")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 128 + signal.SIGINT
    return 0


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
    os.environ.update(_NO_TELEMETRY, HF_DATASETS_CACHE=scratch)
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    for category in (FutureWarning, UserWarning):
        warnings.simplefilter("ignore", category)
    # On import, it advises installing an optional package that would download code.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    # One process drives one GPU, and LLaMA-Factory refuses to start if it can see more.
    first_gpu, *others = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = first_gpu
    if others:
        say(f"Warning: this job was given {len(others) + 1} GPUs and uses only the first.")
