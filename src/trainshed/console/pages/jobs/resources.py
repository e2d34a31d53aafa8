"""What each replica has used, over time."""

import math
from collections.abc import Mapping, Sequence

from trainshed.console.kit.basics import card, cluster, element, empty
from trainshed.console.kit.charts import Chart
from trainshed.console.kit.tabs import query_select
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.replies import Job
from trainshed.spec.usage import ReplicaUsage

_REFRESH_SECONDS = 3.0
_POINTS = 300
_REPLICAS_AT_ONCE = 8
_UNITS = {
    "GPU use": "percent",
    "GPU memory": "bytes",
    "CPUs": "number",
    "Memory": "bytes",
    "Network, per second": "bytes",
}

_Values = Sequence[float | None]


def resources_tab(followed: Followed) -> None:
    visit, query = followed.visit, followed.visit.query
    charts: dict[str, Chart] = {}

    def choices(job: Job) -> None:
        if len(job.replicas) > 1:
            every = "All" if len(job.replicas) <= _REPLICAS_AT_ONCE else f"The first {_REPLICAS_AT_ONCE}"
            query_select(visit, "replica", "Replica", {"": every} | {r.name: r.name for r in job.replicas}, resets=())
        if job.attempt > 1:
            attempts = {"": "Latest"} | {str(number): str(number) for number in range(job.attempt - 1, 0, -1)}
            query_select(visit, "attempt", "Attempt", attempts, resets=())

    async def load() -> None:
        attempt = next((n for n in range(1, followed.job.attempt + 1) if str(n) == query.get("attempt")), None)
        usage = await visit.call(lambda client: client.jobs.usage(followed.id, attempt=attempt, max_points=_POINTS))
        chosen = [each for each in usage.replicas if each.replica == query.get("replica")]
        lines = _lines([each for each in chosen or usage.replicas[:_REPLICAS_AT_ONCE] if each.times])
        if grid.is_deleted:
            return
        if [*lines] != [*charts] or not grid.default_slot.children:
            charts.clear()
            with grid.clear():
                for title in lines:
                    with card(title):
                        charts[title] = Chart(title, {}, height=200)
                if not lines:
                    advice = "The first sample is taken a second after the command starts."
                    empty("Nothing has been measured", advice, symbol="monitor_heart")
        for title, chart in charts.items():
            chart.set(_options(_UNITS[title], lines[title]))

    with cluster().classes("hidden-if-empty"):
        followed.redraw(lambda job: (job.attempt, len(job.replicas)), choices)
    query.watch(["replica", "attempt"], followed.keep_loading(load, _REFRESH_SECONDS))
    grid = element("div", "charts")


def _lines(replicas: Sequence[ReplicaUsage]) -> dict[str, dict[str, list[tuple[float, float | None]]]]:
    """By chart and label. What could not be measured at all is left out."""
    lines: dict[str, dict[str, list[tuple[float, float | None]]]] = {title: {} for title in _UNITS}
    for each in replicas:
        measured: list[tuple[str, str, _Values]] = [
            *(("GPU use", f" GPU {gpu.index}", gpu.percent) for gpu in each.gpus),
            *(("GPU memory", f" GPU {gpu.index}", gpu.memory_bytes) for gpu in each.gpus),
            ("CPUs", "", each.cpus),
            ("Memory", "", each.memory_bytes),
            ("Network, per second", " in", each.received_bytes_per_second),
            ("Network, per second", " out", each.sent_bytes_per_second),
        ]
        for title, part, values in measured:
            if any(value is not None for value in values):
                lines[title][each.replica + part] = [*zip((time * 1000 for time in each.times), values, strict=True)]
    return {title: found for title, found in lines.items() if found}


def _options(unit: str, lines: Mapping[str, Sequence[tuple[float, float | None]]]) -> dict[str, object]:
    axis: dict[str, object] = {"unit": unit, "min": 0, "max": 100 if unit == "percent" else None}
    if unit == "bytes":  # ECharts would choose round numbers of bytes, which are not round in MiB
        peak = max(1024, *(value or 0 for data in lines.values() for _, value in data))
        interval = 2 ** math.ceil(math.log2(peak / 5))
        axis |= {"interval": interval, "max": math.ceil(peak / interval) * interval}
    return {
        "legend": {"type": "scroll"},
        "xAxis": {"type": "time", "splitNumber": 4, "splitLine": {"show": False}},
        "yAxis": axis,
        "series": [
            {"type": "line", "name": name, "data": data, "showSymbol": len(data) < 3} for name, data in lines.items()
        ],
    }
