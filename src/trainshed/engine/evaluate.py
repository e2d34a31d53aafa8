"""`python -m trainshed_engine.evaluate CONFIG.json`: scores a model. docs/engine.md describes the files."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import entry
from .detection import detect_hardware
from .errors import JobError
from .model_source import Source
from .output import count, record_metrics, say
from .output_folder import write_json
from .records import TrainedPrompts, read_rows
from .report import build_report, sample_record
from .samples import draw, group_rows
from .scorers import choose_scorers
from .scoring import Role, Sample


def evaluate(config: dict[str, Any]) -> None:
    output = Path(config["output_dir"])
    output.mkdir(parents=True, exist_ok=True)
    (output / "report.json").unlink(missing_ok=True)
    # Written empty now, so that a folder which cannot be written is found before the model has run.
    (output / "samples.jsonl").write_bytes(b"")

    given = group_rows(read_rows(Path(config["dataset_file"])))
    scorers = choose_scorers(config, given)
    needs = frozenset().union(*(scorer.needs for scorer in scorers))
    samples, notes = _select(config, given, needs)
    roles: list[Role] = ["model", "baseline"] if config["baseline"] else ["model"]
    for scorer in scorers:
        scorer.check(samples, roles)

    _collect_answers(config, samples)
    scores = [scorer.score(samples, roles) for scorer in scorers]
    report = build_report(samples, scores, config["seed"])
    report["warnings"] = notes + report["warnings"]
    with (output / "samples.jsonl").open("w", encoding="utf-8") as file:
        for index, sample in enumerate(samples):
            file.write(json.dumps(sample_record(index, sample, scores), ensure_ascii=False) + "\n")
    write_json(output / "report.json", report)
    for warning in report["warnings"]:
        say(f"Warning: {warning}")
    say(report["summary"])


def _select(
    config: Mapping[str, Any], given: Sequence[Sample], needs: frozenset[str]
) -> tuple[list[Sample], list[str]]:
    """The samples to score, and a sentence for each kind that is left out or doubtful."""
    trained = TrainedPrompts(row for path in config["trained_files"] for row in read_rows(Path(path)))
    answered = [sample for sample in given if sample.references or "references" not in needs]
    usable = [sample for sample in answered if config["include_trained_rows"] or sample.rows[0] not in trained]
    if not answered:
        raise JobError("No row has a right answer to compare with. Name a `dataset` of prompts and answers.")
    if not usable:
        raise JobError(
            "The model was trained on every row. Name another `dataset`, or set `include_trained_rows: true`."
        )
    samples = draw(usable, config["max_samples"], config["seed"])
    drawn = f", drawn at random from {len(usable):,}" if len(samples) < len(usable) else ""
    say(f"Evaluating on {count(len(samples), 'sample')}{drawn}.")
    notes = []
    if seen := sum(sample.rows[0] in trained for sample in samples):
        notes.append(
            f"The model was trained on the prompts of {seen:,} of the {count(len(samples), 'sample')}, so it probably "
            "does worse on new prompts. Evaluate on rows that it has not seen."
        )
    if unanswered := len(given) - len(answered):
        notes.append(f"Left out: {count(unanswered, 'prompt')} with no right answer.")
    if left := len(answered) - len(usable):
        notes.append(
            f"Left out: {count(left, 'prompt')} that the model was trained on; `include_trained_rows` keeps them."
        )
    return samples, notes


def _collect_answers(config: Mapping[str, Any], samples: Sequence[Sample]) -> None:
    trust, bits = config["trust_remote_code"], config["quantization_bit"]
    model = Source.read(config["model"], trust_remote_code=trust)
    with entry.loading_libraries():
        from .generation import Candidate

        candidates: dict[Role, Candidate] = {"model": Candidate(model, bits)}
    if config["baseline"]:
        baseline = Source.read(config["baseline"], trust_remote_code=trust)
        is_start = config["baseline_is_start"]
        candidates["baseline"] = (
            Candidate(baseline, bits, candidates["model"]) if is_start else Candidate(baseline, None)
        )
    hardware = detect_hardware(config["resources"])
    answered = 0

    def on_answered(more: int) -> None:
        nonlocal answered
        answered += more
        record_metrics({"step": answered, "total_steps": len(samples) * len(candidates)})

    for role, candidate in candidates.items():
        name = f"{candidate.base} with its adapter" if candidate.adapter else candidate.base
        say(f"Running the {role}, {name}, on {hardware.description}.")
        for sample, answer in zip(samples, candidate.answer(samples, hardware, on_answered), strict=True):
            sample.answers[role] = answer


if __name__ == "__main__":
    sys.exit(entry.run(evaluate))
