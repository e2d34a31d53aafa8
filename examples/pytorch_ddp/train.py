"""Trains a small character-level language model with DistributedDataParallel.

The text is the Python language reference, which comes with Python itself, so nothing is downloaded. The script
needs only torch, and runs the same under `torchrun train.py` and under plain `python train.py` in a PyTorch job.
"""

import argparse
import hashlib
import json
import os
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from torch import nn

CONTEXT = 8
BYTE_VALUES = 256


def windows(text: bytes) -> torch.Tensor:
    """Every run of CONTEXT characters, each with the character that follows it."""
    return torch.tensor(list(text)).unfold(0, CONTEXT + 1, 1)


def loss_on(model: nn.Module, batch: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(batch[:, :-1]), batch[:, -1])


def report(**values: float) -> None:
    print("  ".join(f"{name}={value:.4g}" for name, value in values.items()))
    if path := os.environ.get("TRAINSHED_METRICS_FILE"):
        with open(path, "a") as file:
            file.write(json.dumps(values) + "\n")


@torch.no_grad()
def validate(model: nn.Module, rows: torch.Tensor, step: int) -> None:
    started = time.perf_counter()
    losses = [loss_on(model, batch).item() for batch in rows.split(1024)]
    speed = len(losses) / (time.perf_counter() - started)
    report(step=step, eval_loss=sum(losses) / len(losses), eval_steps_per_second=speed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--reports", type=int, default=12, help="how often the loss is reported")
    args = parser.parse_args()

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()

    text = " ".join(" ".join(topics.values()).split()).encode()
    held_out = len(text) // 20
    validation = windows(text[:held_out]).to(device)
    shard = windows(text[held_out:])[rank::world_size].to(device)

    torch.manual_seed(rank)  # DDP gives every rank the first one's weights, so only the batches differ
    model = nn.Sequential(
        nn.Embedding(BYTE_VALUES, 16),
        nn.Flatten(),
        nn.Linear(16 * CONTEXT, 256),
        nn.ReLU(),
        nn.Linear(256, BYTE_VALUES),
    ).to(device)
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)

    if rank == 0:
        validate(model, validation, step=0)
    for step in range(1, args.steps + 1):
        loss = loss_on(parallel, shard[torch.randint(len(shard), (128,))])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % max(args.steps // args.reports, 1) == 0:
            report(step=step, total_steps=args.steps, loss=loss.item())
        if rank == 0 and step % max(args.steps // 3, 1) == 0:
            validate(model, validation, step)

    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    print(f"rank {rank} of {world_size} ends with weights {hashlib.sha256(repr(weights).encode()).hexdigest()[:12]}")
    if rank == 0:
        torch.save(model.state_dict(), Path(os.environ.get("TRAINSHED_OUTPUT_DIR", "."), "model.pt"))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
