"""TensorFlow: every replica runs the command, and learns its part from TF_CONFIG."""

import json

from trainshed.launch.model import Command, LaunchContext
from trainshed.launch.wiring import Wiring, address, rank_environment


def wire_tensorflow(context: LaunchContext, argv: tuple[str, ...]) -> Wiring:
    cluster: dict[str, list[str]] = {}
    for rank, slot in enumerate(context.placement):
        # An evaluator only reads checkpoints. Listed here, it would be waited for as a peer.
        if slot.role != "evaluator":
            cluster.setdefault(slot.role, []).append(f"{address(context, rank)}:{context.addresses.ports[rank]}")
    commands = []
    for rank, slot in enumerate(context.placement):
        env = {
            "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": slot.role, "index": slot.index}}),
            "TF_NUM_INTRAOP_THREADS": str(max(slot.millicpus // 1000, 1)),
            # Or TensorFlow asks a cloud's metadata service for credentials.
            "NO_GCE_CHECK": "true",
        }
        commands.append(Command(argv, rank_environment(context, rank) | env))
    return Wiring(commands)
