"""`trainshed flavor`."""

from typing import Annotated

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.options import AsJson

noun = Noun(
    "flavor",
    "Flavors are named sizes for a replica.",
    {
        "CPUS": lambda flavor: flavor.cpu and f"{flavor.cpu:g}",
        "MEMORY": lambda flavor: flavor.memory,
        "SCRATCH": lambda flavor: flavor.scratch,
        "GPUS": lambda flavor: flavor.gpu,
        "COMPUTE/MEMORY": lambda f: f"{f.gpu_compute_percent}%/{f.gpu_memory_percent}%" if f.gpu else None,
        "NEEDS": lambda f: " ".join(filter(None, (f.architecture, f.vendor, f.accelerator))) or None,
    },
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    tenants: Tenants = None,
    cpu: Annotated[float | None, typer.Option(help="CPUs.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="A memory limit.")] = None,
    scratch: Annotated[str | None, typer.Option(metavar="SIZE", help="Scratch space that the node must have.")] = None,
    gpu: Annotated[int | None, typer.Option(help="Cards.")] = None,
    gpu_compute_percent: Annotated[int | None, typer.Option(help="A share of each card's compute.")] = None,
    gpu_memory_percent: Annotated[int | None, typer.Option(help="A share of each card's memory.")] = None,
    architecture: Annotated[str | None, typer.Option(help="Such as x86_64 or aarch64.")] = None,
    vendor: Annotated[str | None, typer.Option(help="Such as nvidia.")] = None,
    accelerator: Annotated[str | None, typer.Option(help="The card's type, such as H100.")] = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    sizes = {"cpu": cpu, "memory": memory, "scratch": scratch, "gpu": gpu}
    shares = {"gpu_compute_percent": gpu_compute_percent, "gpu_memory_percent": gpu_memory_percent}
    needs = {"architecture": architecture, "vendor": vendor, "accelerator": accelerator}
    noun.save(ctx, name, {"tenants": tenants, **sizes, **shares, **needs}, unset, as_json)
