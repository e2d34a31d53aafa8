"""An evaluation's report, for the terminal."""

from typing import TextIO

from trainshed.cli.output import print_table
from trainshed.spec.replies import Interval, Report


def print_report(report: Report, file: TextIO) -> None:
    if report.baseline is None or report.difference is None:
        rows = [("METRIC", "VALUE"), *((name, _percent(value)) for name, value in report.metrics.items())]
        print_table(rows, file)
    else:
        compared = [
            (name, _percent(report.baseline[name]), _percent(after), _points(report.difference[name]))
            for name, after in report.metrics.items()
        ]
        print_table([("METRIC", "BEFORE", "AFTER", "CHANGE"), *compared], file)
    verdict = f"Verdict: {report.verdict.replace('_', ' ')}. " if report.verdict else ""
    print(f"\n{verdict}Measured on {report.samples:,} rows; the brackets hold 95% intervals.", file=file)
    for warning in report.warnings:
        print(f"Warning: {warning}", file=file)


def _percent(interval: Interval) -> str:
    return f"{interval.value:.1f}% ({interval.low:.1f} to {interval.high:.1f})"


def _points(interval: Interval) -> str:
    return f"{interval.value:+.1f} ({interval.low:+.1f} to {interval.high:+.1f})"
