"""Why a replica failed."""

from trainshed.spec.explanation import Diagnosis, Retry

_LOG_LINES = 10


def diagnose(how_it_ended: str, log: str) -> Diagnosis:
    return Diagnosis(
        cause="unknown",
        summary=how_it_ended,
        evidence=log.replace("\0", "").splitlines()[-_LOG_LINES:],
        advice=[],
        retry=Retry.MAY_HELP,
    )
