"""Learns to tell a disc from the ring around it. Each rank has its own batches, and MPI averages the gradients."""

import argparse
import hashlib
import os

import numpy as np
from mpi4py import MPI

BATCH_SIZE = 64


def features(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points, points**2])


def fingerprint(weights: np.ndarray) -> str:
    return hashlib.sha256(weights.tobytes()).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--lr", type=float, default=0.5)
    args = parser.parse_args()

    world = MPI.COMM_WORLD
    random = np.random.default_rng(world.rank)
    weights = world.bcast(random.normal(size=5, scale=0.1))
    # One write for each line, or mpirun may mix the lines of two ranks.
    print(f"rank {world.rank} of {world.size} starts with weights {fingerprint(weights)}\n", end="")

    for step in range(1, args.steps + 1):
        points = random.normal(size=(BATCH_SIZE, 2))
        inputs, labels = features(points), np.linalg.norm(points, axis=1) < 1.2
        logits = inputs @ weights
        gradient = inputs.T @ (1 / (1 + np.exp(-logits)) - labels) / BATCH_SIZE
        weights -= args.lr * world.allreduce(gradient) / world.size
        if world.rank == 0 and (step == 1 or step % max(args.steps // 10, 1) == 0):
            print(f"step {step} loss={np.mean(np.logaddexp(0, logits) - labels * logits):.4f}\n", end="")

    print(f"rank {world.rank} of {world.size} ends with weights {fingerprint(weights)}\n", end="")
    if world.rank == 0:
        np.save(os.path.join(os.environ.get("TRAINSHED_OUTPUT_DIR", "."), "model.npy"), weights)


if __name__ == "__main__":
    main()
