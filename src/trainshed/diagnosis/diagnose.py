"""Why a replica failed: the cause, the lines that show it, whether a retry can help, and what to change."""

import math
import re
import signal
from collections.abc import Sequence

from trainshed.backends.protocol import Observation
from trainshed.diagnosis.causes import CAUSES
from trainshed.diagnosis.failure import Failure
from trainshed.diagnosis.launchers import before_report
from trainshed.diagnosis.lines import printable
from trainshed.diagnosis.rules import find_rule
from trainshed.diagnosis.tracebacks import Fault, own_frame
from trainshed.jobfolder.activity import Divergence
from trainshed.spec.explanation import Diagnosis, Retry
from trainshed.spec.stacks import Frame

_EVIDENCE_LINES = 10
_MAX_WORDS_CHARACTERS = 300
_MAX_REFUSAL_CHARACTERS = 2000
_KERNEL_KILL_SECONDS = 45
#: A module may be missing only because the command's own `pip install` could not reach its index.
_FAILED_INSTALL = re.compile(r"Retrying \(Retry\(|Could not install packages|Failed to (fetch|download)|CondaHTTPError")


def diagnosis_of(cause: str, summary: str, evidence: Sequence[str] = ()) -> Diagnosis:
    known = CAUSES[cause]
    return Diagnosis(
        cause=cause, summary=summary, evidence=list(evidence), advice=list(known.advice), retry=known.retry
    )


def diagnose(subject: str, replica: Observation, failure: Failure, divergence: Divergence | None = None) -> Diagnosis:
    """For a command that ended by itself. `subject` names the replica or its rank, as the start of a sentence."""
    if (refusal := failure.refusal) is not None:
        cause = refusal.cause if refusal.cause in CAUSES else "engine_refused"
        summary = printable(" ".join(refusal.text.split()), _MAX_REFUSAL_CHARACTERS)
        return diagnosis_of(cause, summary, quoted(replica.replica, failure.lines))
    if failure.fault is not None:
        found = _from_fault(subject, replica, failure, failure.fault)
    else:
        found = _from_exit(subject, replica, failure)
    if divergence is None:
        return found
    if found.cause in ("unknown", "python_exception", "nan_loss"):
        return diagnosis_of("nan_loss", f"{describe_divergence(divergence)} {found.summary}", found.evidence)
    return found.model_copy(update={"evidence": [*found.evidence, describe_divergence(divergence)]})


def describe_divergence(divergence: Divergence) -> str:
    what = "NaN" if math.isnan(divergence.value) else "infinite"
    return f"The loss became {what} {'at' if divergence.is_first else 'by'} step {divergence.step}."


def quoted(replica: str, lines: Sequence[str]) -> list[str]:
    """The last few, as evidence."""
    return [f"{replica} printed: {line}" for line in [line for line in lines if line][-_EVIDENCE_LINES:]]


def _from_fault(subject: str, replica: Observation, failure: Failure, fault: Fault) -> Diagnosis:
    rule, words = find_rule(fault.text) or (None, fault.head)
    cause = rule.cause if rule else "python_exception" if fault.frames else "signal"
    if cause == "syntax_error" and _is_about_data(fault):
        cause, words = "python_exception", fault.head
    words = printable(words, _MAX_WORDS_CHARACTERS).rstrip(".: ") + _place(fault, cause)
    also = [line for line in failure.lines if re.search(rule.also, line)][:1] if rule and rule.also else []
    evidence = quoted(replica.replica, also) + quoted(replica.replica, fault.lines)
    found = diagnosis_of(cause, f"{subject} failed: {words}.", evidence)
    if found.retry is Retry.FUTILE and (not failure.is_last_word or any(map(_FAILED_INSTALL.search, failure.lines))):
        return found.model_copy(update={"retry": Retry.UNLIKELY})
    return found


def _is_about_data(fault: Fault) -> bool:
    """As from `eval` or `ast.literal_eval` on something that the job read."""
    return len(fault.frames) > 1 and fault.frames[-1].file.startswith("<")


def _place(fault: Fault, cause: str) -> str:
    if not fault.frames:
        return ""
    last = fault.frames[-1]
    own = own_frame(fault.frames) or last
    if cause == "python_exception" and own is not last:
        return f", at {_line_of(last)}, called from {_line_of(own)}"
    return f", at {_line_of(own)}"


def _line_of(frame: Frame) -> str:
    file = frame.file.rpartition("-packages/" if "-packages/" in frame.file else "/")[2][-200:]
    return f"{file}, line {frame.line}" + (f", in {frame.function}" if frame.function != "<module>" else "")


def _from_exit(subject: str, replica: Observation, failure: Failure) -> Diagnosis:
    told = failure.rank_exit
    code = told.code if told else replica.exit_code or 0
    evidence = quoted(replica.replica, [*before_report(failure.lines), told.line] if told else failure.lines)
    if code - 128 not in set(signal.Signals):
        if failure.is_echo:
            return diagnosis_of("lost_peer", f"{subject} failed: it lost its connection to another rank.", evidence)
        return diagnosis_of("unknown", f"{subject} exited with code {code}. The cause is unknown.", evidence)
    number = signal.Signals(code - 128)
    if (
        number is signal.SIGKILL
        and (replica.kernel_kill_at or -math.inf) > (replica.ended_at or 0) - _KERNEL_KILL_SECONDS
    ):
        summary = f"{subject} was killed by SIGKILL, most likely for want of memory."
        why = "At that time the kernel killed a process of this machine, because memory had run out."
        return diagnosis_of("out_of_memory", summary, [why, *evidence])
    found = diagnosis_of("signal", f"{subject} was ended by {number.name} (exit code {code}).", evidence)
    advice = [text for text in found.advice if number.name in text] or list(CAUSES["unknown"].advice)
    return found.model_copy(update={"advice": advice})
