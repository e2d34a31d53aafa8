"""A report's samples: the worst regressions side by side, and all of them in pages."""

from collections.abc import Callable

from trainshed.console.kit.basics import button, card, cluster, columns, element, empty, text
from trainshed.console.kit.dialogs import dialog, dialog_buttons
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Badge, Facts, Shown, Text, Value
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.datasets.words import cut
from trainshed.console.pages.report.metrics import TONES
from trainshed.spec.report import ENDINGS, Outcome, Report, Sample


def draw_regressions(report: Report) -> None:
    by = report.facts(next(iter(report.metrics))).title
    if not report.regressions:
        with card():
            empty("No regressions", f"On no sample did the model fall behind its baseline, by {by}.", symbol="done_all")
        return
    text(f"The samples on which the model fell furthest behind its baseline, by {by}.", "muted")
    for sample in report.regressions:
        with card().props(f'role=group aria-label="Row {sample.row}"'):
            _sample(report, sample)


def draw_samples(visit: Visit, report: Report) -> None:
    def show(sample: Sample) -> None:
        with dialog(visit, f"Row {sample.row:,}", wide=True) as shown:
            _sample(report, sample)
            with dialog_buttons():
                button("Close", shown.close)

    def answer(side: str) -> Callable[[Sample], Value]:
        def cell(sample: Sample) -> Value:
            if (outcome := getattr(sample, side)) is None:
                return None
            scores = " · ".join(each.text for each in _scores(report, outcome, None))
            return Text(cut(_answer(outcome)), note=scores)

        return cell

    sides = ["baseline", "model"] if report.baseline else ["model"]
    Table[Sample](
        visit,
        "Samples",
        [
            Column("Row", lambda sample: sample.row, "60px"),
            Column("Prompt", lambda sample: cut(sample.prompt_text), "26%", wraps=True),
            Column("Reference", lambda sample: cut("\n".join(sample.references)), "20%", wraps=True),
            *(Column(side.capitalize(), answer(side), f"{46 // len(sides)}%", wraps=True) for side in sides),
        ],
        lambda client, ask: client.reports.samples(report.job, limit=ask.limit, cursor=ask.cursor),
        key=lambda sample: str(sample.row),
        searchable=False,
        actions=[Action("Show the judge's reasons" if report.judge else "Show all of it", show)],
    )


def _sample(report: Report, sample: Sample) -> None:
    with columns():
        _block(f"Prompt, row {sample.row:,}", sample.prompt_text)
        if sample.references:
            _block("Reference" + "s" * (len(sample.references) > 1), "\n\n".join(sample.references))
    with columns("1fr 1fr" if sample.baseline else "1fr").classes("answers"):
        for who, outcome, before in (("Baseline", sample.baseline, None), ("Model", sample.model, sample.baseline)):
            if outcome is not None:
                with element("div", "answer"):
                    with cluster():
                        element("i", f"swatch of-{who.lower()}")
                        text(who, "strong")
                        Shown([*_scores(report, outcome, before)])
                    text(_answer(outcome), "lines" if outcome.prediction else "faint")
    if details := sample.detail_texts:
        merged: dict[str, list[str]] = {}
        for name, content in details:
            merged.setdefault(name[:1].upper() + name[1:], []).append(content)
        with element("details", "disclosure", open=True if report.judge else None):
            element("summary", "", "The judge's reasons" if report.judge else "Details")
            Facts({name: "\n".join(contents) for name, contents in merged.items()})


def _block(label: str, content: str) -> None:
    with element("div", "stack tight"):
        text(label, "muted small")
        text(content, "lines")


def _answer(outcome: Outcome) -> str:
    return "(not asked)" if outcome.prediction is None else outcome.prediction or "(empty)"


def _scores(report: Report, outcome: Outcome, baseline: Outcome | None) -> list[Badge]:
    badges = []
    for name, value in outcome.scores.items():
        trend = report.facts(name).trend(value, baseline.scores.get(name) if baseline else None)
        shown = "missing" if value is None else report.figure(name, value)
        badges.append(Badge(f"{name.replace('_', ' ')} {shown}", TONES.get(trend or "", "neutral")))
    return badges + ([Badge(ENDINGS[outcome.ending], "warn")] if outcome.ending in ENDINGS else [])
