"""`/healthz`, `/livez` and `/metrics`, at the places where probes and Prometheus look for them."""

import time
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trainshed.api.requests import Ctx
from trainshed.services.health import health, needs_restart
from trainshed.services.monitoring import Figure, figures
from trainshed.spec.health import OK

router = APIRouter(include_in_schema=False)

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)

# A registry of our own, since the library's is shared with whatever else the process has imported.
_REGISTRY = CollectorRegistry()
ProcessCollector(registry=_REGISTRY)
_REQUESTS = Counter("trainshed_http_requests", "Requests answered.", ["route", "status"], registry=_REGISTRY)
_LATENCY = Histogram(
    "trainshed_http_response_seconds",
    "Until an answer begins.",
    ["route"],
    buckets=_BUCKETS_SECONDS,
    registry=_REGISTRY,
)


@router.api_route("/healthz", methods=["GET", "HEAD"])
async def healthz(ctx: Ctx) -> Response:
    """Not on a worker thread, since a database that hangs may hold them all."""
    found = health(ctx)
    return Response(found.model_dump_json(), 200 if found.status == OK else 503, media_type="application/json")


@router.get("/livez")
async def livez(ctx: Ctx) -> Response:
    return Response(status_code=503 if needs_restart(ctx) else 200)


@router.get("/metrics")
def prometheus_metrics(request: Request, ctx: Ctx) -> Response:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    found = _Figures(figures(ctx, token.strip() if scheme.lower() == "bearer" else None))
    return Response(generate_latest(found) + generate_latest(_REGISTRY), media_type=_TEXT_FORMAT)


class CountRequests:
    """By the name of the route and never by the path, which a caller chooses."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began_at, has_answered = time.monotonic(), False

        def count(status: int) -> None:
            route = getattr(scope.get("route"), "name", "unknown")
            _REQUESTS.labels(route, status).inc()
            _LATENCY.labels(route).observe(time.monotonic() - began_at)

        async def send_and_count(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                count(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, send_and_count)
        except Exception:
            if scope["type"] == "http" and not has_answered:  # the answer to a fault is made further out
                count(500)
            raise


class _Figures:
    def __init__(self, found: list[Figure]) -> None:
        self._found = found

    def collect(self) -> Iterator[Metric]:
        for figure in self._found:
            kind = CounterMetricFamily if figure.kind == "counter" else GaugeMetricFamily
            family = kind(f"trainshed_{figure.name}", figure.about, labels=figure.labels)
            for labels, value in figure.values.items():
                family.add_metric([str(label) for label in labels], value)
            yield family
