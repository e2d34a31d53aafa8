"""The metrics of a report, with their intervals drawn."""

from trainshed.console.kit.basics import Tone, element, text
from trainshed.console.kit.values import Badge, Shown
from trainshed.spec.report import VERDICTS, Interval, Report

TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "mixed": "warn", "invalid": "warn"}


def draw_metrics(report: Report) -> None:
    is_compared = report.baseline is not None and report.difference is not None
    heads = ["Baseline", "Model", "", "Change", "", "Finding"] if is_compared else ["Model", ""]
    with element("div", "table-scroll"), element("table", "plain-table metric-rows", aria_label="Metrics"):
        with element("tr"):
            element("th", "", "Metric", scope="col")
            for head in heads:
                with (
                    element("th" if head else "td", "" if head == "Finding" else "numeric", scope="col"),
                    element("span"),
                ):
                    if is_compared and head in ("Baseline", "Model"):
                        element("i", f"swatch of-{head.lower()}")
                    element("span", "", head)
        for name in report.metrics:
            with element("tr"):
                _row(report, name)


def _row(report: Report, name: str) -> None:
    facts = report.facts(name)
    with element("td"):
        text(facts.heading, "strong")
        notes = ["lower is better"] * facts.lower_is_better + [f"{facts.missing:,} missing"] * (facts.missing > 0)
        if notes:
            text("; ".join(notes), "muted small")
    sides = {"baseline": report.baseline[name]} if report.baseline and report.difference else {}
    sides["model"] = report.metrics[name]
    for interval in sides.values():
        _figure(report, name, interval)
    _plot(report, name, {f"of-{side}": interval for side, interval in sides.items()})
    if report.baseline and report.difference:
        change, tone = report.difference[name], TONES.get(facts.finding or "", "neutral")
        _figure(report, name, change, is_change=True)
        _plot(report, name, {f"tone-{tone}": change}, is_change=True)
        with element("td"):
            Shown(Badge(VERDICTS.get(facts.finding or "", "Not counted"), tone))


def _figure(report: Report, name: str, interval: Interval, *, is_change: bool = False) -> None:
    value, low, high = report.figures(name, interval, is_change=is_change)
    with element("td", "numeric"):
        text(value, "strong")
        text(f"{low.removesuffix('%')} to {high.removesuffix('%')}", "muted small")


def _plot(report: Report, name: str, intervals: dict[str, Interval], *, is_change: bool = False) -> None:
    """By the class that colours each. The scale just holds them, and for a change zero too."""
    ends = [end for each in intervals.values() for end in (each.low, each.value, each.high)] + [0.0] * is_change
    least, most = min(ends), max(ends)

    def place(value: float) -> str:
        return f"{(value - least) / (most - least) if most > least else 0.5:.2%}"

    with element("td", "drawn"), element("div", "intervals", aria_hidden="true"):
        for colour, each in intervals.items():
            style = f"--low: {place(each.low)}; --value: {place(each.value)}; --high: {place(each.high)}"
            element("div", f"interval {colour}").style(style)
        ticks = {0.0: "0"} if is_change else {end: report.figure(name, end) for end in (least, most)}
        for value, label in ticks.items():
            element("div", "tick", label).style(f"left: {place(value)}")
