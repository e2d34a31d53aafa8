"""Is the check's memory estimate within 25% of the peak? SFT by each method, on two models and two datasets."""

import argparse
import itertools
import json
import sys
from pathlib import Path

from finetune_site import DATASETS, finished, site, submit

TARGET_ERROR = 0.25
SIZES = ("135M", "360M")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--datasets", nargs="+", choices=list(DATASETS), default=list(DATASETS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()

    errors = []
    print("| Dataset | Model | Method | Estimate | Peak | Error |\n|---|---|---|---|---|---|")
    with site(options.data) as client:
        for dataset, size, method in itertools.product(options.datasets, options.sizes, ("lora", "qlora", "full")):
            job = finished(client, submit(client, size, dataset, options.steps, options.threads, method=method))
            record = json.loads(Path(job.output_dir, "run.json").read_text())
            estimate, peak = record["check"]["memory_bytes"], record["peak_memory_bytes"]
            errors.append(estimate / peak - 1)
            figures = f"{estimate / 2**30:.2f} GiB | {peak / 2**30:.2f} GiB | {errors[-1]:+.0%}"
            print(f"| {dataset} | {size} | {method} | {figures} |", flush=True)
    worst = max(map(abs, errors))
    print(f"\nLargest error {worst:.0%}; the target is at most {TARGET_ERROR:.0%}")
    return 0 if worst <= TARGET_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
