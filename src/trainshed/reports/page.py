"""The report as one HTML page, which loads nothing and runs nothing. Every text of the job's is escaped."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from trainshed.engine.confusion_image import draw_matrix
from trainshed.spec.confusion import ConfusionMatrix
from trainshed.spec.report import ENDINGS, VERDICTS, Interval, Outcome, Report, Sample
from trainshed.spec.units import count

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

#: The class that colours a verdict.
_TONES = {verdict: verdict for verdict in ("better", "worse", "mixed", "invalid")}
_BAR_PX = 150


def page_chunks(report: Report, samples: Iterable[Sample]) -> Iterator[bytes]:
    name = escape(report.subject.get("name", report.job))
    style = files("trainshed.reports").joinpath("page.css").read_text(encoding="utf-8")
    yield "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">',
            f"<title>{name}: evaluation report</title><style>{style}</style></head><body><main>",
            f'<p class="kicker">Evaluation report</p><h1>{name}</h1>',
            *_overview(report),
            *_metrics(report),
            *_labels(report),
            *_regressions(report),
            f"<h2>Every sample</h2><details><summary>Show {count(report.samples, 'sample')}</summary>",
        ]
    ).encode()
    yield from (_sample(report, sample).encode() for sample in samples)
    yield f"</details><footer>{''.join(_method(report))}</footer></main></body></html>\n".encode()


def _overview(report: Report) -> Iterator[str]:
    facts = {key.capitalize(): text for key, text in report.subject.items() if key != "name"}
    facts |= {"Samples": f"{report.samples:,}", "Job": report.job}
    entries = (f"<div><dt>{escape(key)}</dt><dd>{escape(text)}</dd></div>" for key, text in facts.items())
    yield f"<dl>{''.join(entries)}</dl>"
    heading, tone = VERDICTS.get(report.verdict or "", "Result"), _TONES.get(report.verdict or "", "level")
    yield f'<section class="card verdict {tone}"><strong>{heading}</strong><p>{escape(report.summary)}</p></section>'
    if report.warnings:
        yield f'<ul class="card warnings">{"".join(f"<li>{escape(each)}</li>" for each in report.warnings)}</ul>'


def _metrics(report: Report) -> Iterator[str]:
    if not report.metrics:
        return
    yield '<h2>Metrics</h2><p class="note">Each figure has its 95% interval beneath it.</p><div class="card"><table>'
    compared = '<th>Baseline</th><th>Model</th><th>Change</th><th></th><th class="left">Finding</th>'
    yield f"<thead><tr><th>Metric</th>{compared if report.difference else '<th>Model</th>'}</tr></thead><tbody>"
    for name, value in report.metrics.items():
        facts, cells = report.facts(name), _figure(report, name, value)
        finding, tone = VERDICTS.get(facts.finding or "", "Not counted"), _TONES.get(facts.finding or "", "level")
        if report.baseline and report.difference:
            change = report.difference[name]
            cells = (
                f"{_figure(report, name, report.baseline[name])}{cells}{_figure(report, name, change, is_change=True)}"
                f'<td>{_bar(change)}</td><td class="left finding">{finding}</td>'
            )
        direction = "<small>lower is better</small>" * facts.lower_is_better
        yield f'<tr class="{tone}"><td>{escape(facts.heading)}{direction}</td>{cells}</tr>'
    yield "</tbody></table></div>"


def _figure(report: Report, name: str, interval: Interval, *, is_change: bool = False) -> str:
    value, low, high = report.figures(name, interval, is_change=is_change)
    return f"<td><b>{value}</b><small>{low} to {high}</small></td>"


def _bar(change: Interval) -> str:
    """The change's interval, against a line at zero."""
    reach = max(abs(change.low), abs(change.high), abs(change.value)) or 1
    low, value, high = (
        f"{_BAR_PX / 2 + (_BAR_PX / 2 - 8) * (each / reach):.1f}" for each in (change.low, change.value, change.high)
    )
    return (
        f'<svg width="{_BAR_PX}" height="28" aria-hidden="true"><path d="M{_BAR_PX / 2} 0v28" stroke="#9aa5b1"/>'
        f'<path d="M{low} 14H{high}" stroke="currentColor" stroke-width="3" stroke-linecap="round" opacity=".5"/>'
        f'<circle cx="{value}" cy="14" r="4.5" fill="currentColor"/></svg>'
    )


def _labels(report: Report) -> Iterator[str]:
    if (model := report.confusion.get("model")) is None:
        return
    baseline = report.confusion.get("baseline")
    yield '<h2>Labels</h2><p class="note">Each row holds the samples of one label, by what was answered.</p>'
    images = (draw_matrix(each.name, each.labels, each.counts) for each in (baseline, model) if each)
    yield f'<div class="matrices">{"".join(f"<div class=card>{image}</div>" for image in images)}</div>'
    headings = ["Label", "Samples", "Precision", "Recall", "F1", *["Baseline's F1"] * (baseline is not None)]
    yield f'<div class="card"><table class="labels"><thead><tr><th>{"</th><th>".join(headings)}</th></tr></thead>'
    yield "<tbody>"
    yield from _label_rows(model, baseline)
    yield "</tbody></table></div>"


def _label_rows(model: ConfusionMatrix, baseline: ConfusionMatrix | None) -> Iterator[str]:
    before = {each.label: each.f1 for each in baseline.per_label} if baseline else {}
    for each in model.per_label:
        shares = [each.precision, each.recall, each.f1, *[before.get(each.label)] * (baseline is not None)]
        cells = "".join(f"<td>{'&ndash;' if share is None else f'{share:.1f}%'}</td>" for share in shares)
        yield f"<tr><td>{escape(each.label)}</td><td>{each.samples:,}</td>{cells}</tr>"


def _regressions(report: Report) -> Iterator[str]:
    if not report.baseline:
        return
    by = escape(report.facts(next(iter(report.about or report.metrics))).title)
    found = "The samples on which the model fell furthest" if report.regressions else "On no sample did the model fall"
    yield f'<h2>Worst regressions</h2><p class="note">{found} behind its baseline, by {by}.</p>'
    yield from (_sample(report, sample) for sample in report.regressions)


def _sample(report: Report, sample: Sample) -> str:
    asked = f'<div><p class="tag">Row {sample.row:,}</p>{_text(sample.prompt_text)}</div>'
    if sample.references:
        tag = "Reference" if len(sample.references) == 1 else count(len(sample.references), "reference")
        asked += (
            f'<div><p class="tag">{tag}</p><div class="references">{"".join(map(_text, sample.references))}</div></div>'
        )
    answers = _outcome(report, "Baseline", sample.baseline, None) if sample.baseline else ""
    answers += _outcome(report, "Model", sample.model, sample.baseline)
    details = "".join(f"<dt>{escape(name)}</dt><dd>{_text(text)}</dd>" for name, text in sample.detail_texts)
    return (
        f'<article class="card"><div class="sample asked">{asked}</div><div class="sample">{answers}</div>'
        f"{f'<details><summary>Details</summary><dl>{details}</dl></details>' if details else ''}</article>\n"
    )


def _outcome(report: Report, who: str, outcome: Outcome, baseline: Outcome | None) -> str:
    scores = []
    for name, value in outcome.scores.items():
        tone = report.facts(name).trend(value, baseline.scores.get(name) if baseline else None) or ""
        shown = "missing" if value is None else report.figure(name, value)
        scores.append(f'<span class="{tone}">{escape(name)} {shown}</span>')
    ending = f", {ENDINGS[outcome.ending]}" if outcome.ending in ENDINGS else ""
    answer = _text(outcome.prediction) if outcome.prediction else ""
    return f'<div><p class="tag">{who}{ending}</p>{answer}<p class="scores">{"".join(scores)}</p></div>'


def _text(text: str) -> str:
    return f'<p class="text">{escape(text)}</p>'


def _method(report: Report) -> Iterator[str]:
    yield from (f"<p>{escape(sentence)}</p>" for sentence in report.method())
    for name, facts in report.about.items():
        if facts.signature:
            yield f"<p>{escape(name)}: <code>{escape(facts.signature)}</code></p>"
    yield f"<p>Seed {report.seed}. Made by Trainshed.</p>"
