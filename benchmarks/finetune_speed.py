"""Tokens per second of LoRA SFT on SmolLM2-135M, beside plain LLaMA-Factory on the same rows in the same order.

Each run is timed from the line that opens training to that of its last step. Tokens are the rows' own, without padding.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from finetune_site import BATCH, finished, site, submit

from trainshed.engine.environment import default_root, ensure
from trainshed.engine.model_shape import read_shape

TARGET_RATIO, TARGET_LOSS_GAP = 2, 0.02
STEPS = {"gsm8k": 20, "banking77": 30}
#: LLaMA-Factory's values for the settings that Trainshed chooses.
DEFAULTS = {
    "per_device_train_batch_size": BATCH,
    "gradient_accumulation_steps": 1,
    "disable_gradient_checkpointing": False,
}
#: The fastest that were found for each dataset. Packing is left out: it changes the rows of a step.
BEST = {
    "gsm8k": {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8, "flash_attn": "disabled"},
    "banking77": {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "flash_attn": "disabled"},
}
COUNT_TOKENS = """
import json, os, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
def tokens(turns, **options):
    return tokenizer.encode(tokenizer.apply_chat_template(turns, tokenize=False, **options))
rows = [json.loads(line)["messages"] for line in open(sys.argv[2])][: int(sys.argv[3])]
prompts = [tokens(row[:-1], add_generation_prompt=True) for row in rows]
total = sum(len(tokens(row)) for row in rows)
print(total, total - sum(map(len, prompts)), len(os.path.commonprefix(prompts)))
"""
MULTIPLY = """
import time, torch
matrix, best = torch.randn(2048, 2048).to(getattr(torch, "{number_type}")), 0
for _ in range(30):
    began = time.perf_counter()
    matrix @ matrix.T
    best = max(best, 2 * 2048**3 / (time.perf_counter() - began))
print(best)
"""


@dataclass(frozen=True)
class Run:
    start_seconds: float
    train_seconds: float
    loss: float


def watch(lines: Iterable[str], steps: int) -> Run:
    launched = began = ended = time.monotonic()
    losses = []
    for line in lines:
        if line.startswith("Training "):
            began = time.monotonic()
        elif step := re.match(r"step +\d+/\d+  loss (\S+)", line):
            ended = time.monotonic()
            losses.append(float(step[1]))
    if len(losses) != steps:
        sys.exit(f"A run made {len(losses)} of its {steps} steps.")
    return Run(began - launched, ended - began, statistics.mean(losses))


def run_plain(python: Path, output: Path, changes: dict, steps: int, env: dict) -> Run:
    changes = changes | {"output_dir": str(output / "plain")}
    argv = [
        python,
        Path(__file__).with_name("finetune_plain.py"),
        output / "llamafactory/config.yaml",
        json.dumps(changes),
    ]
    env = env | {"HF_DATASETS_CACHE": str(output / "plain-cache"), "LLAMAFACTORY_VERBOSITY": "ERROR"}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        return watch(process.stdout, steps)


def needed_operations(model: Path, steps: int, tokens: int, trained: int, shared: int) -> float:
    """The frozen weights' products, forward and back, for each distinct token. Attention and LoRA are not counted."""
    shape = read_shape(json.loads((model / "config.json").read_text()))
    distinct = tokens - steps * (BATCH - 1) * shared
    return 4 * (distinct * shape.linear_parameters + trained * shape.hidden * shape.vocabulary)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    python = ensure(default_root(), "cpu", print)
    env = os.environ | {"OMP_NUM_THREADS": str(options.threads), "CUDA_VISIBLE_DEVICES": ""}

    ratios, gaps = {"defaults": [], "best": []}, []
    with site(options.data) as client:
        for dataset, steps in STEPS.items():
            job = submit(client, "135M", dataset, steps, options.threads)
            runs = {"Trainshed": watch(client.logs.lines(job.id, follow=True), steps)}
            output = Path(finished(client, job).output_dir)
            record = json.loads((output / "run.json").read_text())
            number_type = record["choices"]["number_type"]
            peak = float(subprocess.check_output([python, "-c", MULTIPLY.format(number_type=number_type)], env=env))
            runs["defaults"] = run_plain(python, output, DEFAULTS, steps, env)
            runs["best"] = run_plain(python, output, BEST[dataset], steps, env)

            model = Path(re.search(r"^model_name_or_path: (.*)", (output / "llamafactory/config.yaml").read_text())[1])
            counting = [python, "-c", COUNT_TOKENS, model, output / "data/train.jsonl", str(steps * BATCH)]
            tokens, trained, shared = map(int, subprocess.check_output(counting).split())
            ours = runs["Trainshed"]
            print(f"\n{dataset}: {steps} steps, {tokens:,} tokens, {trained:,} trained, {shared} shared by all rows")
            for name, run in runs.items():
                speed = f"{tokens / run.train_seconds:5.0f} tokens/s"
                print(f"  {name:10}{speed}  mean loss {run.loss:.4f}  {run.start_seconds:.1f} s to the first step")
            share = needed_operations(model, steps, tokens, trained, shared) / ours.train_seconds / peak
            print(f"  {share:.0%} of the peak of {peak / 1e9:.0f} GFLOP/s in {number_type}", flush=True)
            estimate, used = record["check"]["memory_bytes"] / 2**30, record["peak_memory_bytes"] / 2**30
            print(f"  Peak memory {used:.2f} GiB; the estimate was {estimate:.2f} GiB", flush=True)
            for name, found in ratios.items():
                found.append(runs[name].train_seconds / ours.train_seconds)
            gaps.append(abs(ours.loss / runs["defaults"].loss - 1))

    means = {name: statistics.geometric_mean(found) for name, found in ratios.items()}
    print(f"\n{means['defaults']:.2f} times its defaults (target {TARGET_RATIO}), {means['best']:.2f} times its best")
    print(f"Loss within {max(gaps):.2%} (target {TARGET_LOSS_GAP:.0%})")
    return 0 if means["defaults"] >= TARGET_RATIO and max(gaps) <= TARGET_LOSS_GAP else 1


if __name__ == "__main__":
    sys.exit(main())
