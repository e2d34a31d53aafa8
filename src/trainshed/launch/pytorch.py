"""The variables by which replicas find each other. PyTorch's names, which other frameworks read too."""

from trainshed.launch.model import LaunchContext
from trainshed.spec.training import RANK_VARIABLES


def rank_environment(context: LaunchContext, rank: int) -> dict[str, str]:
    """For `python train.py`, and for a torchrun line that spells out its options."""
    addresses = context.addresses
    values = (rank, len(context.placement), addresses.master_host, addresses.master_port)
    env = {name: str(value) for name, value in zip(RANK_VARIABLES, values, strict=True)}
    if addresses.interface:
        env["GLOO_SOCKET_IFNAME"] = addresses.interface
    return env


def pytorch_environment(context: LaunchContext, rank: int) -> dict[str, str]:
    env = rank_environment(context, rank)
    return env | {
        "LOCAL_RANK": "0",
        # A bare `torchrun train.py` takes its options from these.
        "PET_NNODES": env["WORLD_SIZE"],
        "PET_NODE_RANK": env["RANK"],
        "PET_MASTER_ADDR": env["MASTER_ADDR"],
        "PET_MASTER_PORT": env["MASTER_PORT"],
        "PET_NPROC_PER_NODE": str(max(len(context.placement[rank].gpus), 1)),
    }
