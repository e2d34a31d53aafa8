"""What Trainshed's own programs do to start quickly and stay small. The SDK leaves its caller's process alone."""

import gc
import sys
import threading
import time
from collections.abc import Callable

#: Each is imported by a library of ours if it happens to be installed, for something that we never use.
_UNUSED = (
    "httpx._main",  # httpx's own command line, with Rich and Pygments
    "pydantic.v1",  # FastAPI looks for models of that version, to refuse them
    "watchfiles",  # uvicorn's reloading
)
#: New objects before a collection. At Python's own 700, collections are a sixth of the time of a long list.
_LOADING_THRESHOLD, _RUNNING_THRESHOLD = 150_000, 25_000
_M_ARENA_MAX = -8
_LOOK_SECONDS = 5.0
#: In processor time: what counts as rest between two looks, and as work that may have left something behind.
_REST_SECONDS, _WORK_SECONDS = 0.05, 0.5


def prepare_to_load(*also_unused: str) -> None:
    """Comes before the imports. What they make is no garbage, so the collector need not go through it often."""
    for name in (*_UNUSED, *also_unused):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    gc.set_threshold(_LOADING_THRESHOLD)


def settle_in() -> None:
    """For a program that has loaded its code and will now run for long, before it starts its threads."""
    import ctypes

    gc.collect(1)
    gc.freeze()
    gc.set_threshold(_RUNNING_THRESHOLD)
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # only glibc has it, and only glibc hoards
        # It would keep eight arenas for each core, which gain nothing under Python's one lock.
        libc.mallopt(_M_ARENA_MAX, 2)
        threading.Thread(target=_give_back, args=[libc.malloc_trim], name="memory", daemon=True).start()


def _give_back(trim: Callable[[int], int]) -> None:
    """Whenever work is followed by rest. At rest no objects are made, so nothing else starts a collection."""
    looked_at = trimmed_at = 0.0
    while True:
        time.sleep(_LOOK_SECONDS)
        used = time.process_time()
        if used - looked_at < _REST_SECONDS and used - trimmed_at > _WORK_SECONDS:
            gc.collect()
            trim(0)
            trimmed_at = used
        looked_at = used
