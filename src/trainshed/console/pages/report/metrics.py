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
    ends = [end for each in sides.values() for end in (each.low, each.high, each.value)]
    # A share is drawn on its whole scale, so that a small gap looks small.
    span = (0.0, 100.0) if facts.percent else (min(0, *ends), max(ends))
    if name == "judge_score" and report.judge and report.judge.scale:
        span = (report.judge.scale[0], report.judge.scale[-1])
    with element("td", "drawn"), element("div", "intervals", aria_hidden="true"):
        for side, interval in sides.items():
            _interval(interval, span, f"of-{side}")
    if report.baseline and report.difference:
        change, tone = report.difference[name], TONES.get(facts.finding or "", "neutral")
        _figure(report, name, change, is_change=True)
        reach = max(abs(change.low), abs(change.high), abs(change.value)) or 1
        with element("td", "drawn"), element("div", "intervals about-zero", aria_hidden="true"):
            _interval(change, (-reach, reach), f"tone-{tone}")
        with element("td"):
            Shown(Badge(VERDICTS.get(facts.finding or "", "Not counted"), tone))


def _figure(report: Report, name: str, interval: Interval, *, is_change: bool = False) -> None:
    value, low, high = report.figures(name, interval, is_change=is_change)
    with element("td", "numeric"):
        text(value, "strong")
        text(f"{low.removesuffix('%')} to {high.removesuffix('%')}", "muted small")


def _interval(interval: Interval, span: tuple[float, float], colour: str) -> None:
    low, value, high = (
        min(max((each - span[0]) / (span[1] - span[0] or 1), 0), 1)
        for each in (interval.low, interval.value, interval.high)
    )
    element("div", f"interval {colour}").style(f"--low: {low:.2%}; --value: {value:.2%}; --high: {high:.2%}")
