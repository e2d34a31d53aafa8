"""Trainshed beside MLflow: metrics in and out, a list of jobs, a cold start, and a command's whole process.

Both servers are asked through one plain HTTP client, and decoding the JSON counts. The sides take turns, and medians
are compared. Both commit to their database durably. MLflow's points are in that; Trainshed's are appended to a file,
which outlasts the server's death at once and a power cut when the replica has ended.

For tuning, `python -m benchmarks.peers.tracking --only metrics --alone` leaves MLflow out.
"""

import argparse
import compileall
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import trainshed
from benchmarks.peers.mlflow_site import MlflowSite
from benchmarks.peers.result import Result
from benchmarks.peers.trainshed_site import TrainshedSite

Site = TrainshedSite | MlflowSite

#: As many as MLflow's own charts ask for.
CHART_POINTS = 320
SPIKES = (50.0, -7.0, 90.0, -3.0, 20.0)


@dataclass(frozen=True)
class Plan:
    sides: Sequence[type[Site]] = (TrainshedSite, MlflowSite)
    points: int = 100_000
    jobs: int = 1000
    rounds: int = 5


def metrics(plan: Plan) -> Iterator[Result]:
    losses = [2 - step / plan.points + random.random() / 10 for step in range(plan.points)]
    for number, spike in enumerate(SPIKES):
        losses[int(plan.points * (number + random.uniform(0.2, 0.8)) / len(SPIKES))] = spike
    with _sites(plan) as sites:
        _start(sites)
        # MLflow's one round is the sum of many calls, and a second would find its table larger.
        rounds = [plan.rounds if isinstance(site, TrainshedSite) else 1 for site in sites]
        seconds = [
            statistics.median(site.take_in(losses) for _ in range(n)) for site, n in zip(sites, rounds, strict=True)
        ]
        work = f"Taking in {plan.points:,} metric points, until they can be queried"
        yield _faster(work, seconds, 25, lambda each: f"{plan.points / each:,.0f} points/s")

        seconds, answers = _take_turns(sites, min(plan.rounds, 3), lambda site: site.read_whole())
        assert all(values == losses for values in answers), "a side did not return every point"
        yield _faster(f"Reading a {plan.points:,}-point series whole", seconds, 25)

        seconds, answers = _take_turns(sites, 3 * plan.rounds, lambda site: site.read_thinned(CHART_POINTS))
        assert all(CHART_POINTS * 0.9 <= len(values) <= CHART_POINTS for values in answers)
        assert set(SPIKES) <= set(answers[0]), "thinning lost a spike"
        kept = " and ".join(str(len(set(SPIKES) & set(values))) for values in answers)
        yield _faster(f"Reading it thinned to {CHART_POINTS} points (of {len(SPIKES)} spikes, {kept} kept)", seconds, 5)


def listing(plan: Plan) -> Iterator[Result]:
    with _sites(plan) as sites:
        _start(sites)
        for site in sites:
            site.add_jobs(plan.jobs)
        seconds, answers = _take_turns(sites, 3 * plan.rounds, lambda site: site.list_jobs(plan.jobs))
        assert all(len(jobs) == plan.jobs for jobs in answers)
        assert {job["status"] for job in answers[0]} == {"succeeded"}
        yield _faster(f"Listing {plan.jobs:,} jobs", seconds, 3)

        seconds = [statistics.median(site.time_client(plan.jobs, 2 * plan.rounds)) for site in sites]
        yield _faster("Listing them with each one's Python client", seconds, 3)

        seconds, _ = _take_turns(sites, plan.rounds, lambda site: site.run_command())
        row = _faster("`trainshed job list` against `mlflow --help`, whole process", seconds, 10)
        yield replace(row, reached=1 / row.reached, at_least=None, at_most=0.1)


def cold_start(plan: Plan) -> Iterator[Result]:
    rounds = []
    for _ in range(plan.rounds):
        with _sites(plan) as sites:
            rounds.append([_time_start(site) for site in sites])
    yield _faster("Cold start to the first accepted job", [*map(statistics.median, zip(*rounds, strict=True))], 3)


WORKS = {work.__name__: work for work in (metrics, listing, cold_start)}


def measure(plan: Plan | None = None, works: Sequence[str] = tuple(WORKS)) -> Iterator[Result]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    compileall.compile_dir(Path(trainshed.__file__).parent, quiet=1)  # as pip has done for MLflow
    for name in works:
        yield from WORKS[name](plan or Plan())


@contextmanager
def _sites(plan: Plan) -> Iterator[list[Site]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sites = [side(Path(folder, side.__name__)) for side in plan.sides]
        for site in sites:
            stack.callback(site.stop)
        yield sites


def _start(sites: Sequence[Site]) -> None:
    for site in sites:
        site.start()


def _time_start(site: Site) -> float:
    began = time.perf_counter()
    site.start()
    seconds = time.perf_counter() - began
    site.stop()  # or what it does next would slow the other's start
    return seconds


def _take_turns(sites: Sequence[Site], rounds: int, work: Callable[[Site], Any]) -> tuple[list[float], list[Any]]:
    """Each side's median seconds, and its last answer."""
    seconds: list[list[float]] = [[] for _ in sites]
    for _ in range(rounds):
        answers = []
        for site, own in zip(sites, seconds, strict=True):
            began = time.perf_counter()
            answers.append(work(site))
            own.append(time.perf_counter() - began)
    return [*map(statistics.median, seconds)], answers


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def _faster(work: str, seconds: Sequence[float], times: float, show: Callable[[float], str] = _milliseconds) -> Result:
    ours, peer = (*seconds, float("nan"))[:2]
    return Result(work, show(ours), f"MLflow {show(peer)}", peer / ours, at_least=times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKS)
    parser.add_argument("--alone", action="store_true", help="time Trainshed only")
    for size in ("points", "jobs", "rounds"):
        parser.add_argument(f"--{size}", type=int, default=getattr(Plan, size))
    given = parser.parse_args()
    plan = Plan(Plan.sides[:1] if given.alone else Plan.sides, given.points, given.jobs, given.rounds)
    for result in measure(plan, given.only or tuple(WORKS)):
        print(f"{result.work}: {result.ours}" if given.alone else result.row(), flush=True)


if __name__ == "__main__":
    main()
