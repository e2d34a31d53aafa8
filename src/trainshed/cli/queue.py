"""`trainshed queue`."""

from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset, describe_amount
from trainshed.cli.options import AsJson
from trainshed.spec.units import count

if TYPE_CHECKING:
    from trainshed.spec.catalog import Queue


def _quota(queue: "Queue") -> str | None:
    counted = [
        count(limit, noun) for limit, noun in ((queue.max_cpu, "CPU"), (queue.max_gpu, "GPU")) if limit is not None
    ]
    return ", ".join([*counted, *filter(None, [queue.max_memory])]) or None


noun = Noun(
    "queue",
    "Queues divide the machines among teams.",
    {
        "WEIGHT": lambda queue: queue.weight,
        "QUOTA": _quota,
        "RECLAIM": lambda queue: "yes" if queue.reclaim else "no",
        "POOL": lambda queue: queue.pool,
        "RUNNING": lambda queue: queue.running,
        "WAITING": lambda queue: queue.waiting,
        "HOLDS": lambda queue: describe_amount(queue.used),
    },
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    tenants: Tenants = None,
    weight: Annotated[int | None, typer.Option(help="Its share, against other queues' weights. [default: 1]")] = None,
    max_cpu: Annotated[float | None, typer.Option(help="The most CPUs that its jobs may hold together.")] = None,
    max_gpu: Annotated[int | None, typer.Option(help="Likewise, GPUs.")] = None,
    max_memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Likewise, stated memory.")] = None,
    reclaim: Annotated[
        bool | None, typer.Option("--reclaim/--no-reclaim", help="Whether what it borrows may be taken back.")
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="The only pool that its jobs run in.")] = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    quota = {"max_cpu": max_cpu, "max_gpu": max_gpu, "max_memory": max_memory}
    noun.save(
        ctx, name, {"tenants": tenants, "weight": weight, **quota, "reclaim": reclaim, "pool": pool}, unset, as_json
    )
