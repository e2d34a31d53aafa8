"""`python -m trainshed_engine.evaluate CONFIG.json`: scores a model. docs/evaluation.md describes the files."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import entry
from .confusion import save_matrix
from .kept_results import KeptResults
from .output import count, say
from .output_folder import FORMAT, write_json
from .records import TrainedPrompts, read_rows
from .samples import draw, read_samples, usable_samples, was_trained
from .scorers import choose_scorers
from .scoring import Role, Sample


def evaluate(config: dict[str, Any]) -> None:
    output = Path(config["output_dir"])
    output.mkdir(parents=True, exist_ok=True)
    (output / "report.json").unlink(missing_ok=True)
    # Written now, so that a folder which cannot be written, or a full disk, is found before the model has run.
    (output / "samples.jsonl").write_bytes(b"\n")

    given = read_samples(config)
    scorers = choose_scorers(config, given)
    needs = frozenset().union(*(scorer.needs for scorer in scorers))
    samples, notes = _select(config, given, needs)
    roles: list[Role] = (
        ["model", "baseline"] if config["baseline"] or config["baseline_predictions_file"] else ["model"]
    )
    for scorer in scorers:
        scorer.check(samples, roles)

    with entry.loading_libraries():
        from .report import build_report, sample_record

        if not config["predictions_file"]:
            from .running import run_models
    kept = output / "generated.jsonl"
    decoding = None if config["predictions_file"] else run_models(config, samples, needs, KeptResults(kept))
    scores = [scorer.score(samples, roles) for scorer in scorers]
    report = build_report(samples, scores, config["seed"], free_text="answers" in needs)
    report.update(decoding=decoding, warnings=notes + report["warnings"])
    with (output / "samples.jsonl").open("w", encoding="utf-8") as file:
        for index, sample in enumerate(samples):
            file.write(json.dumps(sample_record(index, sample, scores), ensure_ascii=False) + "\n")
    for role, matrix in report.pop("confusion", {}).items():
        save_matrix(output, role, matrix)
    write_json(output / "report.json", FORMAT | report)
    for warning in report["warnings"]:
        say(f"Warning: {warning}")
    say(report["summary"])


def _select(
    config: Mapping[str, Any], given: Sequence[Sample], needs: frozenset[str]
) -> tuple[list[Sample], list[str]]:
    """The samples to score, and a sentence for each kind that is left out or doubtful."""
    trained = TrainedPrompts(row for path in config["trained_files"] for row in read_rows(Path(path)))
    usable, notes = usable_samples(config, given, needs, trained)
    samples = draw(usable, config["max_samples"], config["seed"])
    total, rows = count(len(samples), "sample"), sum(len(sample.rows) for sample in samples)
    drawn = f", drawn at random from {len(usable):,}" if len(samples) < len(usable) else ""
    shared = f" Rows with the same prompt make one sample, and there are {rows:,} rows." if rows > len(samples) else ""
    say(f"Evaluating on {total}{drawn}.{shared}")
    if seen := sum(was_trained(sample, trained) for sample in samples):
        doubt = "so it probably does worse on new prompts. Evaluate on rows that it has not seen"
        notes.insert(0, f"The model was trained on the prompts of {seen:,} of the {total}, {doubt}.")
    return samples, notes


if __name__ == "__main__":
    sys.exit(entry.run(evaluate))
