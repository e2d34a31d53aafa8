"""A report's samples: the worst regressions side by side, and all of them in pages."""

from collections import Counter
from collections.abc import Callable

from nicegui import ui

from trainshed.console.kit.basics import card, cluster, columns, element, empty, text
from trainshed.console.kit.dialogs import close_button, dialog
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Badge, Facts, Shown, Value
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.datasets.words import cut
from trainshed.console.pages.report.metrics import TONES
from trainshed.spec.report import ENDINGS, Outcome, Report, Sample
from trainshed.spec.units import count

#: By metric and value: those of one sample that say more as a word.
_IN_WORDS = {
    ("accuracy", 100.0): Badge("right", "good"),
    ("accuracy", 0.0): Badge("wrong", "bad"),
    ("win_rate", 100.0): Badge("won", "good"),
    ("win_rate", 50.0): Badge("tie"),
    ("win_rate", 0.0): Badge("lost", "bad"),
}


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
            close_button(shown)

    def answer(side: str) -> Callable[[Sample], Value]:
        def cell(sample: Sample) -> Value:
            if (outcome := getattr(sample, side)) is None:
                return None
            return [cut(_answer(outcome)), *_scores(report, outcome, sample.baseline)]

        return cell

    sides = ["baseline", "model"] if report.baseline is not None else ["model"]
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
                    _reasons(sample, who.lower())
    if others := [(name, content) for name, content in sample.detail_texts if not name.startswith("judge / ")]:
        with element("details", "disclosure"):
            element("summary", "", "Details")
            Facts({name: "\n".join(each for own, each in others if own == name) for name, _ in others})


def _reasons(sample: Sample, side: str) -> None:
    """Of a pair, each side has those of the order in which it was shown first."""
    details = sample.detail_texts
    for key, label in ((side, "The judge"), (f"{side} first", "The judge, shown this answer first")):
        said = [content for name, content in details if name == f"judge / {key} / reply"]
        failures = Counter(content for name, content in details if name == f"judge / {key} / failures")
        said += [f"({count(times, 'call')} failed: {cause})" for cause, times in failures.items()]
        if said:
            _block(label, "\n".join(said)).classes("reasons")


def _block(label: str, content: str) -> ui.element:
    with element("div", "stack tight") as block:
        text(label, "muted small")
        text(content, "lines")
    return block


def _answer(outcome: Outcome) -> str:
    return "(not asked)" if outcome.prediction is None else outcome.prediction or "(empty)"


def _scores(report: Report, outcome: Outcome, baseline: Outcome | None) -> list[Badge]:
    badges = []
    for name, value in outcome.scores.items():
        trend = report.facts(name).trend(value, baseline.scores.get(name) if baseline else None)
        shown = "missing" if value is None else report.figure(name, value)
        if value is not None and (name, value) in _IN_WORDS:
            badges.append(_IN_WORDS[name, value])
            continue
        badges.append(Badge(f"{name.replace('_', ' ')} {shown}", TONES.get(trend or "", "neutral")))
    return badges + ([Badge(ENDINGS[outcome.ending], "warn")] if outcome.ending in ENDINGS else [])
