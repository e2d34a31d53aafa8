"""How long an evaluation takes, beside LLaMA-Factory's own greedy `do_predict` at its default batch size.

Both get SmolLM2-135M-Instruct, the same distinct prompts, the same limit of tokens and the same threads, and both
score the answers. Each is timed from its start to its end. The data is Sebastian Raschka's instruction data
(Apache-2.0), which is not part of this project: give the folder that holds alpaca_en_rasbt.json.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from finetune_site import finished, site

from trainshed.engine.environment import default_root, ensure

TARGET_RATIO = 2
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The peer computes in the model's stored bfloat16. It runs again on so many rows in float32, as Trainshed does.
EXACT_ROWS = 16
FETCH = (
    "import huggingface_hub, sys; print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:]))"
)


def read_rows(file: Path, number: int) -> list[dict]:
    rows = {(row["instruction"], row["input"]): row for row in json.loads(file.read_bytes())}
    return list(rows.values())[:number]


def as_float32(model: Path, folder: Path) -> str:
    """LLaMA-Factory loads weights in the type that config.json names, whatever its `infer_dtype` says."""
    folder.mkdir()
    for file in model.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    config = json.loads((model / "config.json").read_text()) | {"torch_dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_peer(python: Path, folder: Path, env: dict, **changes: object) -> tuple[list[str], dict]:
    """Its answers and its figures."""
    config = {"model_name_or_path": MODEL, "stage": "sft", "do_predict": True, "predict_with_generate": True}
    config |= {"dataset_dir": str(folder), "eval_dataset": "rows", "output_dir": str(folder / "peer")}
    config |= {"do_sample": False, "use_cpu": True, "report_to": "none", "overwrite_output_dir": True}
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "dataset_info.json").write_text(json.dumps({"rows": {"file_name": "rows.json"}}))
    argv = [python, Path(__file__).with_name("finetune_plain.py"), folder / "config.json"]
    result = subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        sys.exit(result.stdout)
    lines = (folder / "peer/generated_predictions.jsonl").read_bytes().splitlines()
    return [json.loads(line)["predict"] for line in lines], json.loads(
        (folder / "peer/predict_results.json").read_text()
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    python = ensure(default_root(), "cpu", print)
    env = os.environ | {"OMP_NUM_THREADS": str(options.threads), "CUDA_VISIBLE_DEVICES": ""}
    env |= {"HF_HUB_DISABLE_TELEMETRY": "1"}
    fetch = [python, "-c", FETCH, MODEL, "*.json", "*.txt", "*.safetensors"]
    model = Path(subprocess.check_output(fetch, env=env, text=True).strip())

    with tempfile.TemporaryDirectory() as scratch, site(options.data, {}) as client:
        folder, rows = Path(scratch), read_rows(options.data / "alpaca_en_rasbt.json", options.rows)
        (folder / "rows.json").write_text(json.dumps(rows))
        env |= {"HF_DATASETS_CACHE": str(folder / "cache"), "TMPDIR": scratch}

        client.datasets.add("rows", folder / "rows.json")
        spec = {"kind": "evaluation", "model": MODEL, "dataset": "rows", "metrics": ["bleu", "rouge", "llamafactory"]}
        spec |= {"max_new_tokens": options.tokens, "resources": {"cpu": options.threads, "gpu": 0}}
        began = time.monotonic()
        job = finished(client, client.jobs.create(spec))
        seconds = time.monotonic() - began
        ours = [sample.model.prediction for sample in client.reports.all_samples(job.id)]
        report, (usage,) = client.jobs.report(job.id), client.jobs.usage(job.id).replicas
        cpu_seconds = sum(cpus * length for cpus, length in zip(usage.cpus, usage.seconds, strict=True))
        print(f"Trainshed      {seconds:5.0f} s  {cpu_seconds:5.0f} CPU s", flush=True)

        began, cpu_before = time.monotonic(), children_cpu_seconds()
        theirs, figures = run_peer(python, folder, env, max_new_tokens=options.tokens)
        peer_seconds = time.monotonic() - began
        print(f"LLaMA-Factory  {peer_seconds:5.0f} s  {children_cpu_seconds() - cpu_before:5.0f} CPU s", flush=True)
        wide = {"model_name_or_path": as_float32(model, folder / "wide"), "max_samples": EXACT_ROWS}
        exact, _ = run_peer(python, folder, env, max_new_tokens=options.tokens, **wide)

    ratio = peer_seconds / seconds
    alike, exactly_alike = (sum(map(str.__eq__, ours, answers)) for answers in (theirs, exact))
    print(f"\n{len(ours)} rows, {ratio:.2f} times as fast (target {TARGET_RATIO})")
    print(f"Characters written: {sum(map(len, ours)):,} against {sum(map(len, theirs)):,}")
    print(f"The same answer on {alike} of {len(theirs)} rows")
    print(f"With the peer in float32, the same on {exactly_alike} of {len(exact)}")
    for name in ("bleu-4", "rouge-1", "rouge-2", "rouge-l"):
        own = report.metrics[f"llamafactory_{name}"].value
        print(f"Its {name}: {own:.2f} against {figures[f'predict_{name}']:.2f}")
    return 0 if ratio >= TARGET_RATIO and exactly_alike == len(exact) else 1


if __name__ == "__main__":
    sys.exit(main())
