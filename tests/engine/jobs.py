"""Runs the engine's commands as the server does: from a copy of the package, with few environment variables."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import trainshed.agent.shipped
import trainshed.engine

PARAMETERS = {
    "epochs": 1,
    "learning_rate": 0.01,
    "batch_size": 4,
    "cutoff_len": 256,
    "val_size": 0,
    "lora_rank": 16,
    "lora_alpha": 32,
}
RESOURCES = {
    "processes": 1,
    "local_processes": 1,
    "gpus": 0,
    "gpu_memory_percent": 100,
    "memory_bytes": None,
    "threads": 1,
    "own_threads": False,
}
COLOURS = {"grass": "green", "snow": "white", "coal": "black"}
COMMON = {"seed": 7, "trust_remote_code": False, "resources": RESOURCES, "include_trained_rows": False}


def source(base, adapter=None):
    return {"base": str(base), "adapter": adapter and str(adapter), "record": None}


def finetune_config(model="a/b", *, parameters=None, **changes):
    config = {
        "model": model if isinstance(model, dict) else source(model),
        "reward_model": None,
        "evaluation_file": None,
        "stage": "sft",
        "method": "lora",
        "parameters": PARAMETERS | (parameters or {}),
        "overrides": {},
        "hold_out_test": False,
        "keep_checkpoints": None,
        "copy_to": None,
    }
    return COMMON | config | changes


def chat(prompt, answer, system=None):
    opening = [{"role": "system", "content": system}] if system else []
    return {"messages": [*opening, {"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")
    return str(path)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


class Job:
    def __init__(self, python, folder):
        self.python = python
        self.folder = folder
        self.output = folder / "output"
        self.metrics_file = folder / "metrics.jsonl"
        package = folder / "path" / "trainshed_engine"
        shutil.copytree(Path(trainshed.engine.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(Path(trainshed.agent.shipped.__file__).parent, package.with_name("trainshed_hooks"))
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": str(package.parent),
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "TRAINSHED_METRICS_FILE": str(self.metrics_file),
            "TRAINSHED_CACHE_DIR": str(folder / "cache"),
        }

    def finetune_command(self, model, records, **changes):
        dataset_file = write_lines(self.folder / "dataset.jsonl", records)
        return self._command("finetune", finetune_config(model, dataset_file=dataset_file, **changes))

    def finetune(self, model, records, **changes):
        return self.run(self.finetune_command(model, records, **changes))

    def evaluate(self, model, records, **changes):
        config = {
            "model": model,
            "baseline": None,
            "dataset_file": write_lines(self.folder / "dataset.jsonl", records),
            "baseline_is_start": False,
            "quantization_bit": None,
            "trained_files": [],
            "mode": "auto",
            "metrics": ["accuracy"],
            "lowercase": False,
            **dict.fromkeys(("max_samples", "max_new_tokens", "labels", "bleu_tokenizer")),
            **dict.fromkeys(("predictions_file", "baseline_predictions_file")),
        }
        return self.run(self._command("evaluate", COMMON | config | changes))

    def run(self, command):
        """The result's `stdout` holds both streams, as a job's log does."""
        return subprocess.run(
            command, env=self.env, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def series(self, name):
        return {point["step"]: point[name] for point in read_lines(self.metrics_file) if name in point}

    def _command(self, module, config):
        path = self.folder / "config.json"
        path.write_text(json.dumps({"output_dir": str(self.output)} | config))
        return [self.python, "-m", f"trainshed_engine.{module}", path]


def refusal(result):
    """The last line of a job that ended as a user's error should."""
    assert result.returncode == 1, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout.splitlines()[-1]
