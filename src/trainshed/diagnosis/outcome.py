"""How an attempt ended, and which replica was the cause."""

import re
import signal
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from trainshed.backends.protocol import Ending, Observation, Phase
from trainshed.diagnosis.diagnose import diagnose
from trainshed.spec.explanation import Diagnosis, Retry
from trainshed.spec.status import EndReason
from trainshed.spec.units import count, describe_size

#: A replica that crashes closes its connections before it exits, so a peer can fail sooner than the cause does.
_LOST_PEER = re.compile(
    r"Connection (reset|closed) by (remote )?peer|remote process exited|lost the connection to replica"
    r"|Collective ops is aborted",
    re.IGNORECASE,
)
_WAIT_FOR_CAUSE_SECONDS = 3.0
#: A replica that is not waited for may be about to finish all the same.
_WAIT_FOR_SERVERS_SECONDS = 2.0


@dataclass(frozen=True)
class Outcome:
    reason: EndReason
    message: str
    exit_code: int | None = None
    replica: str | None = None
    diagnosis: Diagnosis | None = None


def why_not_again(outcome: Outcome, on_hang: str) -> str | None:
    """For a fault on which a job's remaining retries are not to be spent."""
    if outcome.reason is EndReason.HUNG:
        return "It is not tried again, because of `on_hang: stop`." if on_hang == "stop" else None
    if outcome.diagnosis is not None and outcome.diagnosis.retry == Retry.FUTILE:
        return "It is not tried again, because this fault would only repeat."
    return None


def natural_outcome(
    replicas: Sequence[Observation], log_end: Callable[[str], str], now: float, serving: Collection[str] = ()
) -> Outcome | None:
    """The first failure, or success once all replicas have had it. None until then, and for a stop that we asked for.

    `log_end` gives the end of a replica's output. The replicas in `serving` are not waited for, and their failure
    counts only until the others have succeeded: after that they may well miss a peer.
    """
    failures = sorted(filter(_has_failed, replicas), key=lambda replica: replica.ended_at or 0)
    awaited = [replica for replica in replicas if replica.replica not in serving]
    if all(replica.ending is Ending.EXITED and replica.exit_code == 0 for replica in awaited):
        done_at = max(replica.ended_at or 0 for replica in awaited)
        if all((replica.ended_at or 0) > done_at for replica in failures):
            if now < done_at + _WAIT_FOR_SERVERS_SECONDS and any(replica.phase is Phase.ALIVE for replica in replicas):
                return None
            left = sum(replica.leftovers for replica in awaited)
            remark = f" It left {count(left, 'program')} running, now ended. A script waits for those with `wait`."
            return Outcome(EndReason.COMPLETED, "Completed." + (remark if left else ""), exit_code=0)
    if not failures:
        return None
    cause = next((r for r in failures if len(replicas) == 1 or not _LOST_PEER.search(log_end(r.replica))), None)
    is_early = now < (failures[0].ended_at or 0) + _WAIT_FOR_CAUSE_SECONDS
    if cause is None and is_early and any(replica.phase is Phase.ALIVE for replica in replicas):
        return None
    cause = cause or failures[0]
    outcome = _describe(cause, replicas)
    return replace(outcome, diagnosis=diagnose(outcome.message, log_end(cause.replica)))


def interruption(replicas: Sequence[Observation]) -> Outcome | None:
    """For an attempt that nobody asked to stop: a replica that was stopped all the same."""
    for replica in replicas:
        if replica.ending is Ending.INTERRUPTED:
            message = f"{_subject(replica, replicas)} was stopped from outside Trainshed."
            return Outcome(EndReason.ERROR, message, replica.exit_code, replica.replica)
    return None


def first_exit_code(replicas: Sequence[Observation]) -> int | None:
    codes = [r.exit_code for r in sorted(replicas, key=lambda r: r.ended_at or 0) if r.exit_code is not None]
    return next(filter(None, codes), 0) if codes else None


def _has_failed(replica: Observation) -> bool:
    if replica.ending is Ending.EXITED:
        return replica.exit_code != 0
    return replica.ending not in (None, Ending.INTERRUPTED)


def _subject(replica: Observation, replicas: Sequence[Observation]) -> str:
    return "The command" if len(replicas) == 1 else f"Replica {replica.replica} (rank {replicas.index(replica)})"


def _describe(cause: Observation, replicas: Sequence[Observation]) -> Outcome:
    subject = _subject(cause, replicas)
    match cause.ending:
        case Ending.NODE_LOST:
            return Outcome(EndReason.NODE_LOST, "The machine was restarted under the job.")
        case Ending.START_FAILED:
            reason, message = EndReason.START_FAILED, f"{subject} could not start. {cause.detail}"
        case Ending.OUT_OF_MEMORY:
            used, limit = (describe_size(size or 0) for size in (cause.memory_used_bytes, cause.memory_limit_bytes))
            reason = EndReason.OUT_OF_MEMORY
            message = (
                f"{subject} ran out of memory: it used {used}, and its limit is {limit}. "
                "Raise `resources.memory`, or use a smaller batch or fewer data loader workers."
            )
        case Ending.ABANDONED:
            reason, message = EndReason.ERROR, f"{subject} was ended because {cause.detail}."
        case _:
            reason, message = EndReason.ERROR, f"{subject} exited with code {_explain_code(cause.exit_code or 0)}."
    return Outcome(reason, message, cause.exit_code, cause.replica)


def _explain_code(exit_code: int) -> str:
    try:
        return f"{exit_code} ({signal.Signals(exit_code - 128).name})"
    except ValueError:
        return str(exit_code)
