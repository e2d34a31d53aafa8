"""What a framework adds to a job's replicas, and how they reach each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainshed.launch.model import Command, LaunchContext
from trainshed.scheduler.model import Slot
from trainshed.spec.variables import RANK_VARIABLES

#: ModelArts calls every replica a worker, and numbers them through.
TASK_NAME = "worker"
NAMES_RANK = rf"\b({'|'.join(RANK_VARIABLES)})\b"


@dataclass(frozen=True)
class Wiring:
    #: For each replica: what it runs, and the framework's variables.
    commands: Sequence[Command]
    files: Mapping[str, bytes] = field(default_factory=dict)
    #: Whether the framework starts a process for each GPU, and so divides the replica's CPUs.
    per_gpu: bool = False


def processes(slot: Slot) -> int:
    return max(len(slot.gpus), 1)


def domain(context: LaunchContext) -> str:
    """From the id, since a job's name may be in any script."""
    is_shared = context.addresses.master_host is not None
    return f"job-{context.job_id}" if is_shared else attempt_domain(context.job_id, context.attempt)


def attempt_domain(job_id: str, attempt: int) -> str:
    """Where each replica has its own address. DNS caches would lead a new attempt to the last one's."""
    return f"job-{job_id}-{attempt}"


def replica_host(domain: str, rank: int) -> str:
    return f"{domain}-{TASK_NAME}-{rank}"


def short_name(context: LaunchContext, rank: int) -> str:
    return replica_host(domain(context), rank)


def host_name(context: LaunchContext, rank: int) -> str:
    return f"{short_name(context, rank)}.{domain(context)}"


def address(context: LaunchContext, rank: int) -> str:
    """Reaches the replica even where host names do not resolve."""
    return context.addresses.master_host or host_name(context, rank)


def rank_environment(context: LaunchContext, rank: int) -> dict[str, str]:
    """PyTorch's names, which other frameworks read too."""
    values = (rank, len(context.placement), address(context, 0), context.addresses.master_port)
    return {name: str(value) for name, value in zip(RANK_VARIABLES, values, strict=True)} | gloo_environment(context)


def gloo_environment(context: LaunchContext) -> dict[str, str]:
    return {"GLOO_SOCKET_IFNAME": context.addresses.interface} if context.addresses.interface else {}
