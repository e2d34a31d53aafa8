"""Lets a job's Python tell its stack when asked, and leave word of the exception that ended it.

See agent/stacks.py and agent/last_words.py for the other ends.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import enum into every Python of the job
import atexit
import faulthandler
import os
import sys

#: By default a process ignores both, so neither can kill one that has no handler.
MAIN_THREAD_SIGNAL, OTHER_THREADS_SIGNAL = _signal.SIGURG, _signal.SIGWINCH
STACKS_NAME = "trainshed-stacks"
#: Ends an answer to the second signal.
END = b"End of threads\n"
#: Beside TRAINSHED_METRICS_FILE.
LAST_WORDS_NAME = "last_words.jsonl"
_MPI_RANKS = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")


def install() -> None:
    # A terminal sends SIGWINCH itself, and what fails in a shell is not the job.
    if os.isatty(0):
        return
    names = ("RANK",) if "TORCHELASTIC_RUN_ID" in os.environ else (*_MPI_RANKS, "RANK")
    rank = next((os.environ[name] for name in names if os.environ.get(name, "").isdigit()), "")
    if "TRAINSHED_METRICS_FILE" in os.environ:
        inbox = os.path.dirname(os.environ["TRAINSHED_METRICS_FILE"])
        atexit.register(_leave_word, os.path.join(inbox, LAST_WORDS_NAME), rank)
    try:
        descriptor = _nameless_file()
        os.write(descriptor, os.fsencode(rank + ":" + os.environ.get("LOCAL_RANK", "") + "\n"))
        # Not all threads: it would walk their frames while they run, which crashes a busy process.
        faulthandler.register(MAIN_THREAD_SIGNAL, descriptor, all_threads=False)
        _signal.signal(OTHER_THREADS_SIGNAL, lambda *_: _tell_other_threads(descriptor))
    except (OSError, ValueError, RuntimeError):  # no room, or a second interpreter: the job matters more
        pass


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(STACKS_NAME)
    path = "/tmp/" + STACKS_NAME + "-" + os.urandom(8).hex()
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


def _tell_other_threads(descriptor: int) -> None:
    """In faulthandler's form. It runs with the GIL, and so is safe, but only if the main thread can be interrupted."""
    try:
        if STACKS_NAME not in os.readlink("/proc/self/fd/" + str(descriptor)):  # the script closed it
            return
        threading, lines = sys.modules["threading"], []
        frames = sys._current_frames()
        for thread in threading.enumerate():
            if thread is not threading.current_thread() and (frame := frames.get(thread.ident)):
                lines.append("Thread " + " ".join(thread.name.split()))
                while frame is not None:
                    code = frame.f_code
                    lines.append(f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}')
                    frame = frame.f_back
        os.write(descriptor, "".join(line + "\n" for line in lines).encode(errors="replace") + END)
    except Exception:  # it would be raised in the script
        pass


def _leave_word(path: str, rank: str) -> None:
    """Python sets `last_value` only for an exception that nothing caught."""
    if (error := getattr(sys, "last_value", None)) is None:
        return
    try:
        import json
        import time
        import traceback

        text = "".join(traceback.format_exception(type(error), error, getattr(sys, "last_traceback", None)))
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps({"time": time.time(), "rank": rank, "text": text}).encode() + b"\n")
    except Exception:  # it would be printed after the script's own
        pass
