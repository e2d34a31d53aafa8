"""Is a short fine-tune on the E2E restaurant descriptions reported `better` by BLEU, through the whole product?

The E2E data is by Novikova, Dušek and Rieser (2017; CC BY-SA 4.0) and is not part of this project. Give the folder that
holds e2e_train_from_dev.csv and e2e_test.csv, each with the columns mr and ref.
"""

import argparse
import sys
from pathlib import Path

from finetune_site import finished, site

from trainshed.cli.report import print_report

DATASETS = {"train": ("e2e_train_from_dev.csv", "mr", "ref"), "test": ("e2e_test.csv", "mr", "ref")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--samples", type=int, default=40)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--html", type=Path, help="Save the report's page here.")
    options = parser.parse_args()
    spec = {
        "kind": "finetune",
        "name": "restaurants",
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "dataset": "train",
        "resources": {"cpu": options.threads},
        "parameters": {"learning_rate": 1e-3, "batch_size": 8, "val_size": 0},
        "overrides": {"max_steps": options.steps},
        "evaluate": {"dataset": "test", "max_samples": options.samples, "max_new_tokens": 96},
    }
    with site(options.data, DATASETS) as client:
        finetune = finished(client, client.jobs.create(spec))
        evaluation = finished(client, client.jobs.get(finetune.evaluation_job))
        report = client.jobs.report(evaluation.id)
        if options.html:
            client.reports.save(evaluation.id, "report.html", options.html)

    print_report(report, sys.stdout)
    print(f"Fine-tune {finetune.run_seconds:.0f} s, evaluation {evaluation.run_seconds:.0f} s")
    return 0 if report.verdict == report.about["bleu"].finding == "better" else 1


if __name__ == "__main__":
    sys.exit(main())
