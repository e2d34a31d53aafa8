"""PyTorch: `python train.py`, a bare `torchrun train.py`, and a torchrun line that spells out its options."""

from trainshed.launch.model import Command, LaunchContext
from trainshed.launch.wiring import Wiring, processes, rank_environment


def wire_pytorch(context: LaunchContext, argv: tuple[str, ...]) -> Wiring:
    return Wiring([Command(argv, _environment(context, rank)) for rank in range(len(context.placement))], per_gpu=True)


def _environment(context: LaunchContext, rank: int) -> dict[str, str]:
    env = rank_environment(context, rank)
    return env | {
        "LOCAL_RANK": "0",
        # A bare `torchrun train.py` takes its options from these.
        "PET_NNODES": env["WORLD_SIZE"],
        "PET_NODE_RANK": env["RANK"],
        "PET_MASTER_ADDR": env["MASTER_ADDR"],
        "PET_MASTER_PORT": env["MASTER_PORT"],
        "PET_NPROC_PER_NODE": str(processes(context.placement[rank])),
    }
