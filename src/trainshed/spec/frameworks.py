"""The roles of each framework, and what `replicas: N` means for it."""

from collections.abc import Collection
from typing import Literal

Framework = Literal["pytorch", "tensorflow", "mpi", "deepspeed"]

WORKER = "worker"
#: In the order of their ranks. Workers come last, since `min_available` leaves replicas out from the last rank down.
ROLES: dict[Framework | None, tuple[str, ...]] = {
    None: ("master", WORKER),
    "pytorch": ("master", WORKER),
    "deepspeed": ("master", WORKER),
    "tensorflow": ("chief", "ps", "evaluator", WORKER),
    "mpi": ("launcher", WORKER),
}
#: A job has at most one replica of each.
SINGLE_ROLES = frozenset({"master", "chief", "evaluator", "launcher"})


def split_replicas(framework: Framework | None, replicas: int) -> dict[str, int]:
    """`replicas: N` is N replicas that all train. TensorFlow scripts count the workers, and take the first as chief."""
    first = WORKER if framework in (None, "tensorflow") else ROLES[framework][0]
    return {first: replicas} if first == WORKER or replicas == 1 else {first: 1, WORKER: replicas - 1}


def serving_roles(framework: Framework | None, roles: Collection[str]) -> set[str]:
    """Those that serve the others and never exit by themselves."""
    if framework == "mpi":
        return {WORKER}
    if framework == "tensorflow":
        # Under ParameterServerStrategy the chief coordinates, and the workers too only run a server.
        return {"ps", WORKER} if "ps" in roles and "chief" in roles else {"ps"}
    return set()
