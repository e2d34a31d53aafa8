"""How an attempt ended, and which replica was the cause."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from trainshed.backends.protocol import Ending, Observation, Phase
from trainshed.diagnosis.diagnose import describe_divergence, diagnose, diagnosis_of, quoted
from trainshed.diagnosis.failure import Failure, read_failure
from trainshed.diagnosis.lines import printable
from trainshed.diagnosis.rules import START_RULES, find_rule
from trainshed.jobfolder.activity import Divergence
from trainshed.spec.explanation import Diagnosis, Retry
from trainshed.spec.status import EndReason
from trainshed.spec.units import count, describe_size

#: Only so many logs are read in search of the cause, since the controller waits.
_MAX_SUSPECTS = 16
_WAIT_FOR_CAUSE_SECONDS = 3.0
#: A replica that is not waited for may be about to finish all the same.
_WAIT_FOR_SERVERS_SECONDS = 2.0
#: As `launch.wiring.replica_host` names them. mpirun calls its own host by the machine's name.
_WORKER_HOST = re.compile(r"job-[\w-]{1,100}-worker-(\d{1,7})\b")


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
    replicas: Sequence[Observation],
    log_end: Callable[[str], str],
    now: float,
    serving: Collection[str] = (),
    find_divergence: Callable[[], Divergence | None] = lambda: None,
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
            return _completed(awaited, find_divergence())
    if not failures:
        return None
    found = _first_cause(failures, replicas, log_end)
    is_early = now < (failures[0].ended_at or 0) + _WAIT_FOR_CAUSE_SECONDS
    if found is None and is_early and any(replica.phase is Phase.ALIVE for replica in replicas):
        return None
    cause, failure = found or (failures[0], read_failure(failures[0], log_end(failures[0].replica)))
    host: str | None = cause.replica
    if failure.mpi_exit is not None and len(replicas) > 1:
        words = sorted((word for replica in replicas for word in replica.last_words), key=lambda word: word.time)
        failure = read_failure(replace(cause, last_words=tuple(words)), log_end(cause.replica))
        host = _host_of_mpi_rank(failure, cause, replicas)
    subject = _subject(cause, replicas)
    if failure.rank is not None and cause.ending is Ending.EXITED:
        subject = f"Rank {failure.rank}" + (f" (in replica {host})" if host else "")
    outcome = _describe(cause, subject, failure, find_divergence())
    return replace(outcome, replica=host) if host and outcome.replica else outcome


def failed_start(message: str) -> Outcome:
    rule, _ = find_rule(printable(message, 2000), START_RULES) or (None, None)
    return Outcome(
        EndReason.START_FAILED, message, diagnosis=diagnosis_of(rule.cause if rule else "start_failed", message)
    )


def outside_interference(message: str) -> Outcome:
    return Outcome(EndReason.ERROR, message, diagnosis=diagnosis_of("killed_from_outside", message))


def interruption(replicas: Sequence[Observation]) -> Outcome | None:
    """For an attempt that nobody asked to stop: a replica that was stopped all the same."""
    for replica in replicas:
        if replica.ending is Ending.INTERRUPTED:
            message = f"{_subject(replica, replicas)} was stopped from outside Trainshed."
            return replace(outside_interference(message), exit_code=replica.exit_code, replica=replica.replica)
    return None


def first_exit_code(replicas: Sequence[Observation]) -> int | None:
    codes = [r.exit_code for r in sorted(replicas, key=lambda r: r.ended_at or 0) if r.exit_code is not None]
    return next(filter(None, codes), 0) if codes else None


def _has_failed(replica: Observation) -> bool:
    if replica.ending is Ending.EXITED:
        return replica.exit_code != 0
    return replica.ending not in (None, Ending.INTERRUPTED)


def _subject(replica: Observation, replicas: Sequence[Observation]) -> str:
    rank = [each.replica for each in replicas].index(replica.replica)
    return "The command" if len(replicas) == 1 else f"Replica {replica.replica} (rank {rank})"


def _host_of_mpi_rank(failure: Failure, launcher: Observation, replicas: Sequence[Observation]) -> str | None:
    """Of a rank that only exits with a code, mpirun does not say where it ran."""
    for replica in replicas:
        if any(word.rank is not None and word.rank == failure.rank for word in replica.last_words):
            return replica.replica
    if (told := failure.mpi_exit) is None or told.node is None or told.rank != failure.rank:
        return None
    found = _WORKER_HOST.match(told.node)
    return replicas[int(found[1])].replica if found and int(found[1]) < len(replicas) else launcher.replica


def _first_cause(
    failures: Sequence[Observation], replicas: Sequence[Observation], log_end: Callable[[str], str]
) -> tuple[Observation, Failure] | None:
    for replica in failures[:_MAX_SUSPECTS]:
        failure = read_failure(replica, log_end(replica.replica))
        if len(replicas) == 1 or replica.ending is not Ending.EXITED or not failure.is_echo:
            return replica, failure
    # The one at fault may have been so slow to exit that it was stopped with the rest.
    for replica in [replica for replica in replicas if replica.ending is Ending.INTERRUPTED][:_MAX_SUSPECTS]:
        failure = read_failure(failed := replace(replica, ending=Ending.EXITED, exit_code=1), log_end(replica.replica))
        if failure.refusal or (failure.fault and failure.fault.rank is not None and not failure.is_echo):
            return failed, failure
    return None


def _completed(awaited: Sequence[Observation], divergence: Divergence | None) -> Outcome:
    left = sum(replica.leftovers for replica in awaited)
    remark = f" It left {count(left, 'program')} running, now ended. A script waits for those with `wait`."
    message = "Completed." + (remark if left else "")
    if divergence is None:
        return Outcome(EndReason.COMPLETED, message, exit_code=0)
    warning = f"{describe_divergence(divergence)} It never came back, so the model is probably of no use."
    return Outcome(EndReason.COMPLETED, f"{message} {warning}", 0, diagnosis=diagnosis_of("nan_loss", warning))


def _describe(cause: Observation, subject: str, failure: Failure, divergence: Divergence | None) -> Outcome:
    reason, evidence = EndReason.ERROR, quoted(cause.replica, failure.lines)
    match cause.ending:
        case Ending.NODE_LOST:
            return Outcome(EndReason.NODE_LOST, "The machine was restarted under the job.")
        case Ending.START_FAILED:
            outcome = failed_start(f"{subject} could not start. {cause.detail}")
            return replace(outcome, exit_code=cause.exit_code, replica=cause.replica)
        case Ending.OUT_OF_MEMORY if cause.memory_limit_bytes is None:
            summary = f"{subject} was killed because its node ran out of memory. `resources.memory` sets some aside."
            reason, found = EndReason.OUT_OF_MEMORY, diagnosis_of("out_of_memory", summary, evidence)
        case Ending.OUT_OF_MEMORY:
            used, limit = (describe_size(size or 0) for size in (cause.memory_used_bytes, cause.memory_limit_bytes))
            summary = (
                f"{subject} ran out of memory: it used {used}, and its limit is {limit}. "
                "Raise `resources.memory`, or use a smaller batch or fewer data loader workers."
            )
            reason, found = EndReason.OUT_OF_MEMORY, diagnosis_of("out_of_memory", summary, evidence)
        case Ending.ABANDONED:
            found = diagnosis_of("killed_from_outside", f"{subject} was ended because {cause.detail}.")
        case _:
            found = diagnose(subject, cause, failure, divergence)
    return Outcome(reason, found.summary, cause.exit_code, cause.replica, found)
