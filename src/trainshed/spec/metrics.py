"""What the server answers about metrics."""

from typing import Annotated

from pydantic import WithJsonSchema

from trainshed.spec.replies import Reply

MetricValue = Annotated[
    float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]})
]


class Point(Reply):
    step: int
    value: float


class Series(Reply):
    name: str
    replica: str
    steps: list[int]
    values: list[MetricValue]
    times: list[float]
    """Seconds since 1970, UTC."""
    count: int
    """Points in the whole series, which is more than `steps` holds if it was thinned."""
    best: Point | None
    """The lowest loss or the highest accuracy; never a non-finite value. Null where the name gives no direction."""
    diverged_at: int | None
    """The first step whose value is not finite."""


class Metrics(Reply):
    series: list[Series]
    warnings: list[str]
    """About lines of a metrics file that could not be used."""
