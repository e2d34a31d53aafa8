"""What the scheduler reasons about. CPUs are counted in thousandths, so that sums are exact."""

from dataclasses import dataclass

from trainshed.spec.units import describe_resources


def replica_name(role: str, index: int) -> str:
    return f"{role}-{index}"


@dataclass(frozen=True)
class Node:
    name: str
    millicpus: int
    memory_bytes: int
    #: Device indices.
    gpus: tuple[int, ...]


@dataclass(frozen=True)
class Demand:
    """What each replica of one role needs."""

    role: str
    replicas: int
    millicpus: int
    memory_bytes: int | None
    gpus: int


@dataclass(frozen=True)
class Slot:
    """What one replica is given."""

    role: str
    index: int
    node: str
    millicpus: int
    memory_bytes: int | None
    gpus: tuple[int, ...]

    @property
    def replica(self) -> str:
        return replica_name(self.role, self.index)

    def describe(self) -> str:
        return describe_resources(self.millicpus / 1000, self.memory_bytes, self.gpus)


#: A whole job's needs, and what it is given, both in the order of the ranks.
Gang = tuple[Demand, ...]
Placement = tuple[Slot, ...]


def describe_placement(placement: Placement) -> str:
    given = {slot.describe() for slot in placement}
    if len(given) > 1:
        return "; ".join(f"{slot.replica}: {slot.describe()}" for slot in placement)
    return given.pop() if len(placement) == 1 else f"{len(placement)} replicas, each {given.pop()}"
