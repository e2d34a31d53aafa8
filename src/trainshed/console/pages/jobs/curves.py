"""Charts of metrics by step. Their zoom, smoothing and scale are in the address, and hold for all on a page."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from nicegui import ui

from trainshed.client.client import Client
from trainshed.console.kit.basics import button, element
from trainshed.console.kit.charts import Chart
from trainshed.console.kit.tabs import query_select
from trainshed.console.kit.visit import Visit
from trainshed.spec.metrics import Series

#: The names in the address that a chart depends on.
VIEW = ("from", "to", "smoothing", "scale")

_POINTS = 600
_FEW_POINTS = 30
_COLOURS = 8
_NO_POINTS = {
    "text": "No points in these steps",
    "left": "center",
    "top": "middle",
    "textStyle": {"color": "var(--muted)", "fontSize": 13, "fontWeight": "normal"},
}
_SMOOTHING = {"": "Off", "0.6": "Light", "0.9": "Medium", "0.98": "Heavy"}


def view_controls(visit: Visit) -> None:
    """Not the chart's own zoom: the server thins the chosen steps anew, so every point can be reached."""
    query = visit.query

    def show() -> None:
        for name, box in boxes.items():
            box.value = query.get(name)
        reset.set_visibility(_steps(visit) != (None, None))

    def take() -> None:
        query.change({name: (box.value or "").strip() for name, box in boxes.items()})

    query_select(visit, "smoothing", "Smoothing", _SMOOTHING, resets=())
    query_select(visit, "scale", "Scale", {"": "Linear", "log": "Log"}, resets=())
    boxes = {}
    for name, label in (("from", "From"), ("to", "To")):
        boxes[name] = (
            ui.input(prefix=label, placeholder="step").classes("step-box").on("keydown.enter", take).on("blur", take)
        )
        boxes[name].props("outlined dense inputmode=numeric").props["aria-label"] = f"{label} step"
    reset = button("Reset zoom", lambda: query.change({"from": None, "to": None}), symbol="zoom_out")
    query.watch(["from", "to"], show)
    show()


def fetch_series(visit: Visit, client: Client, job_id: str, wanted: Sequence[Series]) -> list[Series]:
    """Those series anew and in that order, with as many points of the chosen steps as a chart can show."""
    first, last = _steps(visit)
    found: dict[tuple[str, str], Series] = {}
    for replica in {each.replica for each in wanted}:
        names = [each.name for each in wanted if each.replica == replica]
        reply = client.jobs.metrics(
            job_id, max_points=_POINTS, names=names, replica=replica, first_step=first, last_step=last
        )
        found |= {(replica, each.name): each for each in reply.series}
    return [found.get((each.replica, each.name), each) for each in wanted]


class Curves:
    """Dragging across it zooms."""

    def __init__(self, visit: Visit, label: str, *, height: int = 260) -> None:
        self._visit = visit
        with element("shed-zoom").on(
            "zoom", lambda event: visit.query.change(dict(zip(VIEW, event.args, strict=False)))
        ):
            self._chart = Chart(label, {}, height=height)

    def show(self, lines: Mapping[str, Series]) -> None:
        query, (first, last) = self._visit.query, _steps(self._visit)
        weight = float(query.get("smoothing")) if query.get("smoothing") in _SMOOTHING.keys() - {""} else 0.0
        is_log = query.get("scale") == "log"
        drawn = [part for at, each in enumerate(lines.items()) for part in _line(at, *each, weight, is_log=is_log)]
        options = {
            "legend": {"type": "scroll", "data": [*lines]},
            "xAxis": {
                "min": "dataMin" if first is None else first,
                "max": "dataMax" if last is None else last,
                "minInterval": 1,
                "splitLine": {"show": False},
            },
            "yAxis": {"type": "log" if is_log else "value", "scale": True, "unit": "number"},
            "title": {"show": not any(each.steps for each in lines.values()), **_NO_POINTS},
            "series": drawn,
        }
        self._chart.set(options)


def smooth(values: Sequence[float | None], weight: float) -> list[float | None]:
    """A moving average, corrected so that it does not start from zero. A gap stays one."""
    total = share = 0.0
    smoothed: list[float | None] = []
    for value in values:
        if value is not None:
            total, share = weight * total + (1 - weight) * value, weight * share + (1 - weight)
        smoothed.append(None if value is None or not math.isfinite(total / share) else total / share)
    return smoothed


def _line(position: int, label: str, series: Series, weight: float, *, is_log: bool) -> list[dict[str, Any]]:
    values = [value if math.isfinite(value) and (value > 0 or not is_log) else None for value in series.values]
    is_sparse = len(values) <= _FEW_POINTS
    line = {
        "type": "line",
        "name": label,
        "color": f"var(--series-{position % _COLOURS + 1})",
        "data": [*zip(series.steps, values, strict=True)],
        "showSymbol": is_sparse,
        "symbol": "circle",
    }
    marks = {}
    if series.diverged_at is not None:
        mark = {"xAxis": series.diverged_at, "label": {"formatter": "diverged", "color": "var(--bad)"}}
        marks = {"markLine": {"symbol": "none", "silent": True, "lineStyle": {"color": "var(--bad)"}, "data": [mark]}}
    if not weight:
        return [line | marks]
    faint = {"lineStyle": {"opacity": 0.22, "width": 1}, "showSymbol": False, "tooltip": {"show": False}}
    return [line | faint, line | marks | {"data": [*zip(series.steps, smooth(values, weight), strict=True)]}]


def _steps(visit: Visit) -> tuple[int | None, int | None]:
    given = (visit.query.get(name).replace(",", "") for name in ("from", "to"))
    first, last = (int(each) if each.removeprefix("-").isdecimal() and len(each) < 17 else None for each in given)
    return first, last
