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
from .records import Row, TrainedPrompts, read_rows, sample
from .report import Answer, build_report

_METRICS = ("accuracy",)


def evaluate(config: dict[str, Any]) -> None:
    if unknown := [name for name in config["metrics"] if name not in _METRICS]:
        raise JobError(f"metrics: '{unknown[0]}' is not supported. Use {', '.join(_METRICS)}.")
    output = Path(config["output_dir"])
    output.mkdir(parents=True, exist_ok=True)
    (output / "report.json").unlink(missing_ok=True)
    # Written empty now, so that a folder which cannot be written is found before the model has run.
    (output / "samples.jsonl").write_bytes(b"")

    trained = TrainedPrompts(row for path in config["trained_files"] for row in read_rows(Path(path)))
    all_rows, left_out = _usable_rows(config, trained)
    rows = sample(all_rows, config["max_samples"], config["seed"])
    drawn = f", drawn at random from {len(all_rows):,}" if len(rows) < len(all_rows) else ""
    say(f"Evaluating on {count(len(rows), 'row')}{drawn}.")

    answers = _collect_answers(config, rows)
    report = build_report(
        answers["model"],
        answers.get("baseline"),
        lowercase=config["lowercase"],
        trained_rows=sum(row in trained for row in rows),
    )
    report["warnings"] += left_out
    _write_samples(output / "samples.jsonl", rows, answers, config["lowercase"])
    write_json(output / "report.json", report)
    for warning in report["warnings"]:
        say(f"Warning: {warning}")
    say(report["summary"])


def _usable_rows(config: Mapping[str, Any], trained: TrainedPrompts) -> tuple[list[Row], list[str]]:
    """The rows, and a sentence for each kind that is left out."""
    given = read_rows(Path(config["dataset_file"]))
    answered = [row for each in given if (row := each.with_right_answer())]
    rows = [row for row in answered if config["include_trained_rows"] or row not in trained]
    if not answered:
        raise JobError("No row has a right answer to compare with. Name a `dataset` of prompts and answers.")
    if not rows:
        raise JobError(
            "The model was trained on every row. Name another `dataset`, or set `include_trained_rows: true`."
        )
    notes = []
    if unanswered := len(given) - len(answered):
        notes.append(f"Left out: {count(unanswered, 'row')} with no right answer.")
    if seen := len(answered) - len(rows):
        notes.append(
            f"Left out: {count(seen, 'row')} that the model was trained on; `include_trained_rows` keeps them."
        )
    return rows, notes


def _collect_answers(config: Mapping[str, Any], rows: Sequence[Row]) -> dict[str, list[Answer]]:
    trust, bits = config["trust_remote_code"], config["quantization_bit"]
    model = Source.read(config["model"], trust_remote_code=trust)
    with entry.loading_libraries():
        from .generation import Candidate

        candidates = {"model": Candidate(model, bits)}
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
        record_metrics({"step": answered, "total_steps": len(rows) * len(candidates)})

    answers = {}
    for role, candidate in candidates.items():
        name = f"{candidate.base} with its adapter" if candidate.adapter else candidate.base
        say(f"Running the {role}, {name}, on {hardware.description}.")
        answers[role] = candidate.answer(rows, hardware, on_answered)
    return answers


def _write_samples(path: Path, rows: Sequence[Row], answers: Mapping[str, Sequence[Answer]], lowercase: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        for index, row in enumerate(rows):
            reference = answers["model"][index].reference
            line = {"row": row.line, "prompt": row.record["messages"][:-1], "reference": reference}
            for role, given in answers.items():
                answer = given[index]
                line[role] = {"prediction": answer.text, "correct": answer.matches(lowercase), "ending": answer.ending}
            file.write(json.dumps(line, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    sys.exit(entry.run(evaluate))
