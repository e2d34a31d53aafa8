"""Reads what a pod says of itself. The job can write there too, so nothing is taken on trust."""

import contextlib
import fcntl
import math
from dataclasses import replace

from pydantic import TypeAdapter

from trainshed.agent.last_words import checked_words
from trainshed.agent.records import ReplicaFiles, State
from trainshed.jobfolder.layout import open_plain_file, read_end

_MAX_BYTES = 2**20
_STATE = TypeAdapter(State)


def read_state(files: ReplicaFiles, last_message: str, earliest: float, now: float) -> State | None:
    """`last_message` is the container's. Times are kept within what is possible, whatever the node's clock says."""
    content = b""
    with contextlib.suppress(OSError):
        content = read_end(files.state, _MAX_BYTES)
    state = _parse(content)
    if state is None or not state.finished:
        last = _parse(last_message.encode())
        state = replace(last, progress=state.progress if state else []) if last else state
    if state is None:
        return None
    says_how = state.exit_code is not None or state.interrupted or bool(state.start_error)

    def possible(time: float | None) -> float | None:
        return None if time is None else min(max(time, earliest), now) if math.isfinite(time) else now

    def size(count: int | None) -> int | None:
        return count and min(abs(count), 2**62)

    return replace(
        state,
        progress=["".join(filter(str.isprintable, line[:1000])) for line in state.progress],
        started_at=possible(state.started_at),
        ended_at=possible(state.ended_at),
        exit_code=state.exit_code and min(abs(state.exit_code), 255),
        start_error=state.start_error and "".join(filter(str.isprintable, state.start_error[:2000])),
        memory_used_bytes=size(state.memory_used_bytes),
        memory_limit_bytes=size(state.memory_limit_bytes),
        leftovers=size(state.leftovers) or 0,
        last_words=[word | {"time": possible(word["time"])} for word in checked_words(state.last_words)],
        kernel_kill_at=possible(state.kernel_kill_at),
        finished=state.finished and says_how,
    )


def is_supervised(files: ReplicaFiles) -> bool:
    with contextlib.suppress(OSError):
        if (file := open_plain_file(files.lock)) is not None:
            with file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return True
    return False


def _parse(content: bytes) -> State | None:
    try:
        return _STATE.validate_json(content)
    except ValueError:
        return None
