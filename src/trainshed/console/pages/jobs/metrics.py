"""A job's metrics. The training and the validation series of one measure share a chart."""

from collections.abc import Iterable

from nicegui.elements.mixins.text_element import TextElement

from trainshed.client.client import Client
from trainshed.console.kit.basics import card, cluster, element, empty, notice, text
from trainshed.console.kit.tabs import query_search, query_select
from trainshed.console.kit.values import number
from trainshed.console.pages.jobs.curves import VIEW, Curves, fetch_series, view_controls
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.metrics import Metrics, Series, common_name, direction_of

_REFRESH_SECONDS = 2.0
_MAX_CHARTS = 12
_MAX_LINES = 8
_WARNINGS_SHOWN = 5
_HOW = "A job can print lines such as step 10 loss=0.5, write event files, or append to $TRAINSHED_METRICS_FILE."

_Groups = dict[str, list[Series]]


class MetricsTab:
    def __init__(self, followed: Followed) -> None:
        self._followed, self._visit = followed, followed.visit
        self._charts: dict[str, tuple[Curves, TextElement]] = {}
        self._remarks: object = None
        self._turn = 0
        with cluster() as self._tools:
            query_search(self._visit, "metric", "Find a metric")
            view_controls(self._visit)
            followed.redraw(lambda job: job.replicas, lambda job: self._replica_select([r.name for r in job.replicas]))
        self._tools.set_visibility(False)
        reload = followed.keep_loading(self._load, _REFRESH_SECONDS)
        self._grid = element("div", "charts lead-chart")
        self._notes = element("div", "contents")
        self._visit.query.watch([*VIEW, "metric", "replica"], reload)

    def _replica_select(self, names: list[str]) -> None:
        if len(names) > 1:
            query_select(
                self._visit, "replica", "Replica", {"": "First that reports"} | {n: n for n in names}, resets=()
            )

    def _fetch(self, client: Client) -> tuple[Metrics, _Groups, int]:
        query, job_id = self._visit.query, self._followed.id
        outline = client.jobs.metrics(job_id, max_points=2, replica=query.get("replica") or None)
        groups = _grouped(each for each in outline.series if query.get("metric").casefold() in each.name.casefold())
        shown = {title: lines[:_MAX_LINES] for title, lines in [*groups.items()][:_MAX_CHARTS]}
        fetched = iter(fetch_series(self._visit, client, job_id, [each for lines in shown.values() for each in lines]))
        return outline, {title: [next(fetched) for _ in lines] for title, lines in shown.items()}, len(groups)

    async def _load(self) -> None:
        turn = self._turn = self._turn + 1
        outline, groups, total = await self._visit.call(self._fetch)
        if turn != self._turn or self._grid.is_deleted:
            return
        is_narrowed = bool(self._visit.query.get("metric") or self._visit.query.get("replica"))
        self._tools.set_visibility(bool(groups) or is_narrowed)
        if [*groups] != [*self._charts]:
            with self._grid.clear():
                self._charts = {title: self._chart(title) for title in groups}
        latest = {(each.replica, each.name): each for each in outline.series}
        for title, lines in groups.items():
            curves, caption = self._charts[title]
            curves.show({each.name: each for each in lines})
            caption.text = " · ".join(_caption(latest[each.replica, each.name]) for each in lines)
        if (remarks := (total, outline.warnings, is_narrowed, self._followed.job.ended)) != self._remarks:
            self._remarks = remarks
            with self._notes.clear():
                _remark(*remarks)

    def _chart(self, title: str) -> tuple[Curves, TextElement]:
        with card(title).classes("tight"):
            caption = text("", "muted small lines")
            return Curves(self._visit, title, height=240), caption


def _grouped(series: Iterable[Series]) -> _Groups:
    """The loss first, and then what else can get better or worse."""
    first_of: dict[str, Series] = {}
    for each in series:
        first_of.setdefault(each.name, each)
    groups: _Groups = {}
    for name, each in first_of.items():
        groups.setdefault(common_name(name).removeprefix("val_").removeprefix("test_") or name, []).append(each)
    return {title: groups[title] for title in sorted(groups, key=lambda t: (t != "loss", direction_of(t) is None))}


def _caption(series: Series) -> str:
    best = f", best {number(series.best.value)} at step {series.best.step:,}" if series.best else ""
    diverged = "" if series.diverged_at is None else f", diverged at step {series.diverged_at:,}"
    return f"{series.name}: last {number(series.values[-1])}{best}{diverged}"


def _remark(total: int, warnings: list[str], is_narrowed: bool, has_ended: bool) -> None:
    if total:
        more = f" These are {_MAX_CHARTS} of {total:,} measures; find the others by name." * (total > _MAX_CHARTS)
        text(f"Drag across a chart to zoom.{more}", "muted small")
    elif is_narrowed:
        empty("No metric matches", "Try other words, or another replica.", symbol="search_off")
    else:
        empty("It reported no metrics" if has_ended else "No metrics yet", _HOW, symbol="show_chart")
    if warnings:
        notice("\n".join(warnings[:_WARNINGS_SHOWN]), "warn", title="Some reports could not be used")
