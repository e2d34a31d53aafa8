"""What a job has used, for the terminal."""

from collections.abc import Callable, Iterator, Sequence

from trainshed.cli.output import print_table, say
from trainshed.spec.units import describe_duration, describe_size
from trainshed.spec.usage import ReplicaUsage, Usage

_Values = Sequence[float | None]

_LEVELS = "_.:-=+*#"
_CHART_WIDTH = 40


def print_usage(usage: Usage) -> None:
    measured = [replica for replica in usage.replicas if replica.times]
    if not measured:
        say("No usage has been measured. The first sample is taken a second after the command starts.")
    for replica in measured:
        print(f"{replica.replica}, attempt {replica.attempt}, over {describe_duration(sum(replica.seconds))}")
        rows = [_row(label, values, replica.seconds, show) for label, values, show in _resources(replica)]
        print_table([("RESOURCE", "LATEST", "MEAN", "PEAK", "OVER TIME"), *rows])
        print()


def _resources(replica: ReplicaUsage) -> Iterator[tuple[str, _Values, Callable[[float], str]]]:
    yield "CPUs", replica.cpus, "{:.2f}".format
    yield "Memory", replica.memory_bytes, _size
    yield "Network in", replica.received_bytes_per_second, lambda rate: f"{_size(rate)}/s"
    yield "Network out", replica.sent_bytes_per_second, lambda rate: f"{_size(rate)}/s"
    for gpu in replica.gpus:
        yield f"GPU {gpu.index}", gpu.percent, "{:.0f}%".format
        yield f"GPU {gpu.index} memory", gpu.memory_bytes, _size


def _row(label: str, values: _Values, seconds: Sequence[float], show: Callable[[float], str]) -> list[str | None]:
    known = [(value, length) for value, length in zip(values, seconds, strict=True) if value is not None]
    if not known:
        return [label, None, None, None, "could not be measured"]
    mean = sum(value * length for value, length in known) / sum(length for _, length in known)
    peak = max(value for value, _ in known)
    return [label, show(known[-1][0]), show(mean), show(peak), _chart(values, seconds, peak)]


def _chart(values: _Values, seconds: Sequence[float], peak: float) -> str:
    """Each column shows the highest value in its share of the time."""
    width = min(len(values), _CHART_WIDTH)
    columns, start, scale = [0.0] * width, 0.0, width / sum(seconds)
    for value, length in zip(values, seconds, strict=True):
        first = min(round(start * scale), width - 1)
        start += length
        for column in range(first, max(round(start * scale), first + 1)):
            columns[column] = max(columns[column], value or 0)
    return "".join(_LEVELS[round(value / (peak or 1) * (len(_LEVELS) - 1))] for value in columns)


def _size(size_bytes: float) -> str:
    return describe_size(round(size_bytes))
