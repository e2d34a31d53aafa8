"""`python -m trainshed_engine.evaluate CONFIG.json`: scores a model. docs/engine.md describes the files."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import entry
from .errors import JobError
from .output import count, record_metrics, say
from .records import Row, read_rows, sample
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

    all_rows = read_rows(Path(config["dataset_file"]))
    rows = sample(all_rows, config["max_samples"], config["seed"])
    trained = {row.prompt_key for row in read_rows(Path(config["trained_file"]))} if config["trained_file"] else set()
    drawn = f", drawn at random from {len(all_rows):,}" if len(rows) < len(all_rows) else ""
    say(f"Evaluating on {count(len(rows), 'row')}{drawn}.")

    answers = _collect_answers(config, rows)
    report = build_report(
        answers["model"],
        answers.get("baseline"),
        lowercase=config["lowercase"],
        trained_rows=sum(row.prompt_key in trained for row in rows),
    )
    _write_samples(output / "samples.jsonl", rows, answers, config["lowercase"])
    draft = output / ".report.json.part"
    draft.write_text(json.dumps(report, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    draft.replace(output / "report.json")
    for warning in report["warnings"]:
        say(f"Warning: {warning}")
    say(report["summary"])


def _collect_answers(config: Mapping[str, Any], rows: Sequence[Row]) -> dict[str, list[Answer]]:
    from .generation import Candidate
    from .hardware import detect_hardware

    candidates = {"model": Candidate(config["model"])}
    if config["baseline"]:
        candidates["baseline"] = Candidate(config["baseline"], tuned=candidates["model"])
    hardware = detect_hardware()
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
