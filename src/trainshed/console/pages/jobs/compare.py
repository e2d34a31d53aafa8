"""Several jobs on one chart, and the settings and results in which they differ."""

from collections import Counter
from collections.abc import Iterable, Mapping

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button_link, card, cluster, element, empty, notice
from trainshed.console.kit.live import Live, Task, every
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.tabs import query_select
from trainshed.console.kit.values import Shown, Text, Value, duration, number, status
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.jobs import cells
from trainshed.console.pages.jobs.curves import VIEW, Curves, fetch_series, view_controls
from trainshed.console.pages.jobs.tensorboard import tensorboard_link
from trainshed.spec.comparison import ComparedJob, Comparison, Measure
from trainshed.spec.metrics import Series, find_series
from trainshed.spec.status import ENDED

_REFRESH_SECONDS = 4.0
_MAX_ROWS = 100


@page(addresses.COMPARE_JOBS)
async def compare(visit: Visit) -> None:
    ids = [*dict.fromkeys(filter(None, visit.query.get("jobs").split(",")))]
    buttons = heading(visit, "Compare jobs")
    if len(ids) < 2:
        with empty(
            "Choose two jobs or more", "Tick them in a list of jobs, and press Compare.", symbol="stacked_line_chart"
        ):
            button_link("Go to the training jobs", addresses.TRAINING)
        return

    def load(client: Client) -> Comparison:
        return client.jobs.compare(ids)

    comparison = await visit.call(load)
    names = {name for job in comparison.jobs for name in job.metrics if not name.startswith("report.")}
    is_live = any(job.status not in ENDED for job in comparison.jobs)
    if names:
        with buttons:
            tensorboard_link([job.id for job in comparison.jobs])
        _chart(visit, comparison.jobs, sorted(names, key=lambda name: (name != "loss", name)), is_live=is_live)
    Live(visit, load, _table, seconds=_REFRESH_SECONDS if is_live else None)


def _chart(visit: Visit, jobs: list[ComparedJob], names: list[str], *, is_live: bool) -> None:
    namesakes, turn = Counter(job.name for job in jobs), 0

    def fetch(client: Client) -> dict[str, Series]:
        metric, lines = visit.query.get("metric") if visit.query.get("metric") in names else names[0], {}
        for job in jobs:
            if found := find_series(client.jobs.metrics(job.id, max_points=2).series, metric):
                label = f"{job.name} ({job.id})" if namesakes[job.name] > 1 else job.name
                (lines[label],) = fetch_series(visit, client, job.id, [found])
        return lines

    async def show() -> None:
        nonlocal turn
        own = turn = turn + 1
        lines = await visit.call(fetch)
        if own == turn:
            curves.show(lines)

    with card():
        with cluster():
            query_select(visit, "metric", "Metric", {name: name for name in names}, resets=())
            view_controls(visit)
        curves = Curves(visit, "The jobs' curves", height=340)
    visit.query.watch([*VIEW, "metric"], show)
    Task(show)
    if is_live:
        every(visit, _REFRESH_SECONDS, show)


def _table(comparison: Comparison) -> None:
    jobs = comparison.jobs
    metrics = sorted({name for job in jobs for name in job.metrics})
    results: dict[str, list[Value]] = {
        "Status": [status(job.status) for job in jobs],
        "Run time": [duration(job.run_seconds) for job in jobs],
        **({"Rank by best validation loss": [job.rank for job in jobs]} if jobs[0].rank else {}),
    }
    with card(), element("div", "table-scroll"), element("table", "plain-table compared", aria_label="Comparison"):
        with element("thead"), element("tr"):
            element("td")
            for job in jobs:
                with element("th", scope="col"):
                    Shown(Text(job.name, addresses.job(job.id), job.id))
        _rows("", results)
        _rows("Last values", {name: [_measure(job.metrics.get(name)) for job in jobs] for name in metrics})
        _rows(
            "Settings that differ",
            {path: [cells.setting(job.settings[path]) for job in jobs] for path in jobs[0].settings},
        )
    for warning in comparison.warnings:
        notice(warning, "neutral")


def _rows(title: str, rows: Mapping[str, Iterable[Value]]) -> None:
    with element("tbody"):
        if title and rows:
            with element("tr"):
                cut = f" (the first {_MAX_ROWS} of {len(rows):,})" * (len(rows) > _MAX_ROWS)
                element("th", "compared-group", title + cut, scope="rowgroup", colspan=99)
        for label, values in [*rows.items()][:_MAX_ROWS]:
            with element("tr"):
                element("th", "", label, scope="row")
                for value in values:
                    with element("td"):
                        Shown(value)


def _measure(measure: Measure | None) -> Text | None:
    if measure is None:
        return None
    best = f"Best {number(measure.best.value)} at step {measure.best.step:,}" if measure.best else None
    return Text(
        number(measure.last), note=best if measure.diverged_at is None else f"Diverged at step {measure.diverged_at:,}"
    )
