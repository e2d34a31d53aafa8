"""On a GPU: how close is the memory estimate, and is training without padding faster?

The model has random weights, which need as much memory and time as trained ones, and SmolLM2-1.7B's shape.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from finetune_site import DATASETS, finished, site, submit

from trainshed.engine.environment import default_root, ensure

MAKE_MODEL = """
import sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
config = LlamaConfig(
    vocab_size=len(tokenizer), hidden_size=2048, intermediate_size=8192, num_hidden_layers=24, num_attention_heads=32,
    max_position_embeddings=8192, tie_word_embeddings=True, eos_token_id=tokenizer.eos_token_id,
)
with torch.device("cuda"):
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
"""
CASES = [("lora", True), ("lora", False), ("qlora", True), ("full", True), ("full", False)]
WARM_UP_STEPS = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--dataset", choices=list(DATASETS), default="gsm8k")
    options = parser.parse_args()

    print("| Method | Padding | Estimate | Peak | Error | Steps a second | Last loss |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as model:
        subprocess.run([ensure(default_root(), "cuda", print), "-c", MAKE_MODEL, model], check=True)
        with site(options.data) as client:
            for method, padding_free in CASES:
                parameters = {"batch_size": options.batch, "lora_rank": 8, "val_size": 0, "padding_free": padding_free}
                fields = {"model": model, "method": method, "resources": {"gpu": 1}, "parameters": parameters}
                fields["overrides"] = {"max_steps": options.steps, "logging_steps": 1, "save_strategy": "no"}
                job = finished(client, submit(client, "", options.dataset, 0, 0, **fields))
                record = json.loads(Path(job.output_dir, "run.json").read_text())
                estimate, peak = record["check"]["memory_bytes"], record["peak_memory_bytes"]
                loss = next(each for each in client.jobs.metrics(job.id).series if each.name == "loss")
                rate = (options.steps - WARM_UP_STEPS) / (loss.times[-1] - loss.times[WARM_UP_STEPS - 1])
                memory = f"{estimate / 2**30:.1f} GiB | {peak / 2**30:.1f} GiB | {estimate / peak - 1:+.0%}"
                padding = "none" if padding_free else "padded"
                print(f"| {method} | {padding} | {memory} | {rate:.2f} | {loss.values[-1]:.3f} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
