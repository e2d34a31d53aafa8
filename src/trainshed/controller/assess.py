"""What the facts about an attempt mean. Pure functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from trainshed.backends.protocol import Ending, Observation, Phase
from trainshed.diagnosis.disruption import disruption
from trainshed.diagnosis.outcome import (
    Outcome,
    failed_start,
    first_exit_code,
    interruption,
    natural_outcome,
    outside_interference,
)
from trainshed.jobfolder.activity import Divergence
from trainshed.services.attempts import ActiveAttempt, Update
from trainshed.spec.status import EndReason
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec
from trainshed.spec.units import describe_duration, format_duration

_LATE_SECONDS = 60
_ASKED_FOR = (EndReason.STOPPED, EndReason.TIMEOUT, EndReason.PREEMPTED, EndReason.EVICTED, EndReason.HUNG)


def assess(
    attempt: ActiveAttempt,
    replicas: Sequence[Observation],
    log_end: Callable[[str], str],
    find_divergence: Callable[[], Divergence | None],
    now: float,
) -> Update | None:
    """What is to be stored, or None if the database already knows it all."""
    replicas = [_finished_anyway(attempt, replica) for replica in replicas]
    starts = [replica.started_at for replica in replicas if replica.started_at is not None]
    started_at = min(starts) if len(starts) == len(replicas) else None
    progress = replicas[0].progress

    def natural() -> Outcome | None:
        found = natural_outcome(replicas, log_end, now, serving_replicas(attempt), find_divergence)
        return found if found and found.reason is EndReason.COMPLETED else disruption(replicas) or found

    # Once an attempt is stopping, a replica that never started never will.
    over = (Phase.GONE,) if attempt.stop_outcome is None else (Phase.GONE, Phase.ABSENT)
    if all(replica.phase in over for replica in replicas):
        ended_at = max(replica.ended_at or now for replica in replicas)
        return Update(progress, started_at, _final_outcome(attempt.stop_outcome, natural(), replicas), ended_at)

    outcome = None
    if attempt.stop_outcome is None:
        outcome = natural() or interruption(replicas) or _timeout(attempt, now)
    is_news = len(progress) > attempt.progress_lines or (started_at is not None and attempt.started_at is None)
    return Update(progress, started_at, outcome) if outcome or is_news else None


def deadline(attempt: ActiveAttempt) -> float | None:
    """When the job's time runs out. Waiting in the queue and setting up do not count."""
    if attempt.spec.timeout is None or attempt.started_at is None or attempt.stop_outcome is not None:
        return None
    return attempt.started_at + attempt.spec.timeout.total_seconds() - attempt.earlier_seconds


def _finished_anyway(attempt: ActiveAttempt, replica: Observation) -> Observation:
    """A fine-tune that has only saved leaves by the signal. A script may exit with 0 either way."""
    has_finished = isinstance(attempt.spec, FinetuneSpec) and replica.exit_code == 0
    return replace(replica, ending=Ending.EXITED) if has_finished and replica.ending is Ending.INTERRUPTED else replica


def serving_replicas(attempt: ActiveAttempt) -> set[str]:
    roles = attempt.spec.unawaited_roles if isinstance(attempt.spec, TrainingSpec) else set()
    return {slot.replica for slot in attempt.holder.placement if slot.role in roles}


def _timeout(attempt: ActiveAttempt, now: float) -> Outcome | None:
    due = deadline(attempt)
    if attempt.spec.timeout is None or due is None or now < due:
        return None
    late = f", and ran {describe_duration(now - due)} more while the server was down" * (now - due > _LATE_SECONDS)
    return Outcome(EndReason.TIMEOUT, f"Reached its timeout of {format_duration(attempt.spec.timeout)}{late}.")


def _final_outcome(stop: Outcome | None, natural: Outcome | None, replicas: Sequence[Observation]) -> Outcome | None:
    if stop is None:
        return natural or interruption(replicas)
    # A job that finished before the stop reached it has succeeded. For a failure, the last records know the cause best.
    was_asked = stop.reason in _ASKED_FOR
    if stop.reason is EndReason.COMPLETED:  # whatever became of the replicas that were then stopped
        return replace(stop, exit_code=0, diagnosis=natural.diagnosis if natural and not natural.exit_code else None)
    if natural is not None and (natural.reason is EndReason.COMPLETED or not was_asked):
        return natural
    if stop.reason in (EndReason.START_FAILED, EndReason.ERROR):  # of which only the message was stored
        stop = (outside_interference if stop.reason is EndReason.ERROR else failed_start)(stop.message)
    return replace(stop, exit_code=first_exit_code(replicas))
