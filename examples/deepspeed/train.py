"""Learns to tell a disc from the ring around it, with ZeRO stage 2. It runs under `deepspeed` and under `torchrun`."""

import argparse
import hashlib
import os

import deepspeed
import torch
from torch import nn

BATCH_SIZE = 64


def fingerprint(model: nn.Module) -> str:
    return hashlib.sha256(repr([weight.tolist() for weight in model.parameters()]).encode()).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--lr", type=float, default=0.02)
    parser.add_argument("--local_rank", type=int, help="given by the deepspeed launcher")
    args = parser.parse_args()

    # With `torch_adam` below, this spares a CPU run minutes of compiling.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed()
    rank, world_size = deepspeed.comm.get_rank(), deepspeed.comm.get_world_size()

    torch.manual_seed(rank)  # DeepSpeed gives every rank the first one's weights, so only the batches differ
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 1))
    config = {
        "train_micro_batch_size_per_gpu": BATCH_SIZE,
        "optimizer": {"type": "Adam", "params": {"lr": args.lr, "torch_adam": True}},
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 10_000, "allgather_bucket_size": 10_000},
    }
    engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)
    print(f"rank {rank} of {world_size} starts with weights {fingerprint(model)}")

    for step in range(1, args.steps + 1):
        points = torch.randn(BATCH_SIZE, 2).to(engine.device)
        labels = (points.norm(dim=1, keepdim=True) < 1.2).float()
        loss = nn.functional.binary_cross_entropy_with_logits(engine(points), labels)
        engine.backward(loss)
        engine.step()
        if rank == 0 and (step == 1 or step % max(args.steps // 10, 1) == 0):
            print(f"step {step} loss={loss.item():.4f}")

    print(f"rank {rank} of {world_size} ends with weights {fingerprint(model)}")
    engine.save_checkpoint(os.environ.get("TRAINSHED_OUTPUT_DIR", "."))
    deepspeed.comm.destroy_process_group()


if __name__ == "__main__":
    main()
