"""An evaluation's report and a confusion matrix, for the terminal."""

from collections.abc import Iterable
from typing import TextIO

from trainshed.cli.output import plain, print_table, say
from trainshed.spec.confusion import ConfusionMatrix, ConfusionSummary
from trainshed.spec.report import Interval, Report, Sample

_REGRESSIONS_SHOWN = 3
_CHARS_SHOWN = 200
_MOST_LABELS_AS_GRID = 12
_MISTAKES_SHOWN = 15


def print_figures(report: Report, file: TextIO) -> None:
    rows: list[tuple[str | None, ...]] = []
    if report.baseline is None or report.difference is None:
        rows = [("METRIC", "VALUE"), *((name, _figure(report, name, each)) for name, each in report.metrics.items())]
    else:
        rows = [("METRIC", "BEFORE", "AFTER", "CHANGE", "FINDING")]
        for name, after in report.metrics.items():
            figures = (_figure(report, name, each) for each in (report.baseline[name], after))
            change, finding = _figure(report, name, report.difference[name], is_change=True), report.facts(name).finding
            rows.append((name, *figures, change, finding and finding.replace("_", " ")))
    if report.metrics:
        print_table(rows, file)
        print("The brackets hold 95% intervals.\n", file=file)


def print_report(report: Report, file: TextIO) -> None:
    print_figures(report, file)
    verdict = f"Verdict: {report.verdict.replace('_', ' ')}. " if report.verdict else ""
    print(plain(verdict + report.summary), file=file)
    for warning in report.warnings:
        print(plain(f"Warning: {warning}"), file=file)
    if signed := [(f"{name}:", facts.signature) for name, facts in report.about.items() if facts.signature]:
        print("\nSIGNATURES", file=file)
        print_table(signed, file)
    if report.regressions:
        print("\nWORST REGRESSIONS", file=file)
        print_samples(report, report.regressions[:_REGRESSIONS_SHOWN], file, whole=False)
    print(file=file, flush=True)
    say(f"The whole report, with every sample: trainshed job report {report.job} --html report.html")


def print_samples(report: Report, samples: Iterable[Sample], file: TextIO, *, whole: bool) -> None:
    def shown(text: str) -> str:
        return text if whole or len(text) <= _CHARS_SHOWN else f"{text[:_CHARS_SHOWN]}..."

    for place, sample in enumerate(samples):
        rows = [(f"Row {sample.row}:", shown(sample.prompt_text))]
        rows += [("Reference:", shown(each)) for each in sample.references[: None if whole else 1]]
        for who, outcome in (("Baseline:", sample.baseline), ("Model:", sample.model)):
            if outcome is not None:
                notes = [f"{n} {'missing' if v is None else report.figure(n, v)}" for n, v in outcome.scores.items()]
                notes += [outcome.ending.replace("_", " ")] if outcome.ending not in (None, "finished") else []
                rows.append((who, f"{shown(outcome.prediction or '')}  [{', '.join(notes)}]".strip()))
        print("\n" * (place > 0), end="", file=file)
        print_table(rows, file)


def print_matrix(matrix: ConfusionMatrix) -> None:
    shares = f"accuracy {matrix.accuracy:.1f}%, macro-F1 {matrix.macro_f1:.1f}%"
    print(f"{matrix.name.replace('-', ' ').capitalize()}: {shares}, on {matrix.samples:,} samples.\n")
    figures = [
        (
            each.label,
            each.samples,
            *(None if s is None else f"{s:.1f}%" for s in (each.precision, each.recall, each.f1)),
        )
        for each in matrix.per_label
    ]
    print_table([("LABEL", "SAMPLES", "PRECISION", "RECALL", "F1"), *figures])
    print()
    answers, rows = [*matrix.labels, "(no label)"], list(zip(matrix.labels, matrix.counts, strict=True))
    if len(matrix.labels) <= _MOST_LABELS_AS_GRID:
        print_table([("RIGHT \\ ANSWER", *answers), *((label, *counts) for label, counts in rows)])
    else:
        cells = [(times, label, answers[at]) for label, counts in rows for at, times in enumerate(counts) if times]
        mistakes = sorted((cell for cell in cells if cell[1] != cell[2]), key=lambda cell: -cell[0])
        print("COMMONEST MISTAKES")
        print_table([("SAMPLES", "RIGHT", "ANSWER"), *mistakes[:_MISTAKES_SHOWN]])
    if matrix.other_answers:
        others = ", ".join(f"{each.text!r} ({each.samples:,})" for each in matrix.other_answers)
        print(plain(f"The commonest answers that are no label: {others}"))


def print_images(job_id: str, matrices: Iterable[ConfusionSummary]) -> None:
    """Where the images are, and how to get one."""
    listed = [(each.name.replace("-", " "), each.image_path or each.image) for each in matrices]
    if listed:
        print("CONFUSION MATRICES")
        print_table(listed)
        print(flush=True)
        say(f"To see one, or to save its image: trainshed job confusion {job_id} [--of STEP] [--image FILE.svg]")


def _figure(report: Report, name: str, interval: Interval, *, is_change: bool = False) -> str:
    value, low, high = report.figures(name, interval, is_change=is_change)
    return f"{value} ({low.removesuffix('%')} to {high.removesuffix('%')})"
