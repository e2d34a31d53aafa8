"""Ends that a cluster gave an attempt. They are nobody's fault, whatever the other replicas then die of."""

from collections.abc import Sequence

from trainshed.backends.protocol import Ending, Observation
from trainshed.diagnosis.outcome import Outcome
from trainshed.spec.status import EndReason


def disruption(replicas: Sequence[Observation]) -> Outcome | None:
    for replica in replicas:
        subject = "The job" if len(replicas) == 1 else f"Replica {replica.replica}"
        match replica.ending:
            case Ending.UNPLACED:
                return Outcome(EndReason.EVICTED, f"{replica.detail}.")
            case Ending.EVICTED:
                return Outcome(EndReason.EVICTED, f"{subject} was evicted: {replica.detail}.")
            case Ending.NODE_LOST if replica.detail:
                return Outcome(EndReason.NODE_LOST, f"{subject} was cut off: {replica.detail}.")
    return None
