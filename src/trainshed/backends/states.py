"""What a supervisor's last record means, wherever it ran."""

from dataclasses import replace

from trainshed.agent.records import State
from trainshed.backends.protocol import Ending, LastWord, Observation, Phase


def finished(seen: Observation, state: State) -> Observation:
    return replace(
        seen,
        phase=Phase.GONE,
        ending=_ending(state),
        ended_at=state.ended_at,
        exit_code=state.exit_code,
        leftovers=state.leftovers,
        detail=state.start_error or "",
        memory_used_bytes=state.memory_used_bytes,
        memory_limit_bytes=state.memory_limit_bytes,
        last_words=tuple(LastWord(**word) for word in state.last_words),
        kernel_kill_at=state.kernel_kill_at,
    )


def _ending(state: State) -> Ending:
    if state.start_error:
        return Ending.START_FAILED
    if state.interrupted:
        return Ending.INTERRUPTED
    return Ending.EXITED if state.memory_used_bytes is None else Ending.OUT_OF_MEMORY
