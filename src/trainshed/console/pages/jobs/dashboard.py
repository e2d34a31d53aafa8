"""What runs, what waits, what is free, and what has failed lately."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import card, code, columns, element, icon, link, text
from trainshed.console.kit.live import Live, every
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Column, Table
from trainshed.console.kit.values import Bar, Text, Value, number
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.jobs import cells
from trainshed.console.pages.jobs.lists import new_job_menu, row_actions
from trainshed.spec.catalog import Amount, Queue
from trainshed.spec.node import NodeStatus
from trainshed.spec.replies import Job
from trainshed.spec.roles import Role
from trainshed.spec.status import ACTIVE, Status
from trainshed.spec.units import count, describe_size

_REFRESH_SECONDS = 3.0
_ROWS = 6
_FIRST_STEPS = (
    ("table_rows", "Add a dataset", "A CSV, Excel, JSON or Parquet file. Every row is checked.", addresses.NEW_DATASET),
    ("tune", "Fine-tune a model", "Choose a model and your dataset, and watch the loss.", addresses.NEW_FINETUNE),
    ("model_training", "Run your own code", "Any command, on one replica or on many.", addresses.NEW_TRAINING),
)


@dataclass(frozen=True)
class _Figures:
    counts: dict[str, int]
    nodes: list[NodeStatus]


@page(addresses.DASHBOARD)
async def dashboard(visit: Visit) -> None:
    def load(client: Client) -> _Figures:
        return _Figures(client.jobs.counts(project=visit.project, tenant=visit.me.tenant), client.nodes.list().items)

    async def look_for_a_first_job() -> None:
        if (await visit.call(load)).counts:
            visit.go(visit.query.address())

    figures = await visit.call(load)
    with heading(visit, "Dashboard"):
        new_job_menu(visit, visit.project)
    if not figures.counts:
        _first_steps(visit)
        every(visit, _REFRESH_SECONDS, look_for_a_first_job)
    Live(visit, load, _tiles, seconds=_REFRESH_SECONDS)
    if figures.counts:
        _jobs(visit)
    with card("Queues", "What their jobs hold, against the quota or else against all nodes."):
        _queues(visit, figures.nodes)


def _tiles(figures: _Figures) -> None:
    counts, nodes = Counter(figures.counts), figures.nodes
    gpus, cpus = (_free_of([(getattr(n.free, what), getattr(n.total, what)) for n in nodes]) for what in ("gpu", "cpu"))
    by_type: defaultdict[str, float] = defaultdict(float)
    for node in (node for node in nodes if node.total.gpu):
        by_type[node.accelerator or "GPUs"] += node.free.gpu
    free = ", ".join(name if len(by_type) == 1 else f"{number(amount)} {name}" for name, amount in by_type.items())
    ended = f"{counts[Status.SUCCEEDED]:,} succeeded, {counts[Status.FAILED]:,} failed so far"
    with element("div", "tiles"):
        _tile("Running", f"{sum(counts[each] for each in ACTIVE):,}", ended)
        _tile(
            "Waiting",
            f"{counts[Status.QUEUED]:,}",
            "A job's page says why" if counts[Status.QUEUED] else "Nothing is held up",
        )
        _tile("Free accelerators", gpus if by_type else "None", free or "Jobs run on CPUs")
        _tile("Free CPUs", cpus, f"On {count(len(nodes), 'node')}")


def _free_of(amounts: Sequence[tuple[float, float]]) -> str:
    return f"{number(sum(free for free, _ in amounts))} of {number(sum(total for _, total in amounts))}"


def _tile(label: str, figure: str, note: str) -> None:
    with element("div", "card tile", role="group", aria_label=label):
        text(label, "muted")
        text(figure, "figure")
        element("div", "muted small clip", note, title=note)


def _first_steps(visit: Visit) -> None:
    if not visit.may(Role.MEMBER):
        with card("No jobs yet", "They appear here when a colleague starts one."):
            return
    with card("Start here", "There are no jobs yet."):
        with element("div", "tiles"):
            for symbol, title, about, address in _FIRST_STEPS:
                with link("", address).classes("card tile first-step"):
                    icon(symbol)
                    text(title, "strong")
                    text(about, "muted")
        text("Or from a terminal, in your project's folder:", "muted")
        code("trainshed run -- python train.py")


def _jobs(visit: Visit) -> None:
    def table(title: str, statuses: Collection[str], empty: str, *shown: Column[Job]) -> None:
        with card(title):
            Table(
                visit,
                title,
                [Column("Name", _name), *shown],
                lambda client, ask: client.jobs.list(
                    status=statuses, project=visit.project, tenant=visit.me.tenant, limit=ask.limit, cursor=ask.cursor
                ),
                key=lambda job: job.id,
                empty=(empty, ""),
                searchable=False,
                actions=row_actions(visit),
                seconds=_REFRESH_SECONDS,
                page_size=_ROWS,
                prefix=f"{min(statuses)}-",
            ).toolbar.classes("snug")

    with columns().classes("level"):
        table(
            "Running",
            ACTIVE,
            "Nothing is running",
            Column("Progress", _progress, "130px"),
            Column("Run time", cells.run_time, "80px", numeric=True),
        )
        table(
            "Waiting",
            [Status.QUEUED],
            "Nothing is waiting",
            Column("Queue", lambda job: Text(job.queue, note=f"{job.priority.capitalize()} priority"), "120px"),
            Column("Submitted", lambda job: job.created_at, "90px"),
        )
    table(
        "Recent failures",
        [Status.FAILED],
        "Nothing has failed",
        Column("Cause", lambda job: job.message, "58%", wraps=True),
        Column("Ended", lambda job: job.ended_at, "104px"),
    )


def _progress(job: Job) -> Value:
    is_moving = job.status == Status.RUNNING and not cells.seems_to_hang(job)
    return cells.progress(job) if is_moving and job.progress else cells.state(job)


def _name(job: Job) -> Text:
    return Text(job.name, addresses.job(job.id), f"{cells.kind(job)} by {job.owner}")


def _queues(visit: Visit, nodes: Sequence[NodeStatus]) -> None:
    total = Amount(cpu=sum(n.total.cpu for n in nodes), gpu=sum(n.total.gpu for n in nodes), memory_bytes=0)

    def use(used: float, quota: float | None, of_all: float) -> Value:
        limit = of_all if quota is None else quota
        is_full = used >= limit
        return Bar(used / limit, f"{number(used)} of {number(limit)}", "warn" if is_full else "info") if limit else None

    def memory(queue: Queue) -> str | None:
        held = describe_size(queue.used.memory_bytes)
        return f"{held} of {queue.max_memory}" if queue.max_memory else held if queue.used.memory_bytes else None

    shown: list[Column[Queue]] = [
        Column("Queue", lambda queue: queue.name),
        Column("GPUs", lambda queue: use(queue.used.gpu, queue.max_gpu, total.gpu), "22%"),
        Column("CPUs", lambda queue: use(queue.used.cpu, queue.max_cpu, total.cpu), "22%"),
        Column("Memory", memory, "140px", numeric=True),
        Column("Running", lambda queue: queue.running, "84px", numeric=True),
        Column("Waiting", lambda queue: queue.waiting, "84px", numeric=True),
    ]
    Table(
        visit,
        "Queues",
        shown,
        lambda client, ask: ask.among(
            (queue for queue in client.queues.list().items if visit.me.tenant in (queue.tenants or [visit.me.tenant])),
            lambda queue: queue.name,
        ),
        key=lambda queue: queue.name,
        empty=("This tenant has no queue", "An administrator can give it one."),
        searchable=False,
        seconds=_REFRESH_SECONDS,
        page_size=10,
        prefix="queues-",
    )
