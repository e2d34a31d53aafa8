"""`trainshed node`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli.catalog import describe_amount
from trainshed.cli.options import AsJson, connect, given
from trainshed.cli.output import print_json, print_table

if TYPE_CHECKING:
    from trainshed.spec.node import NodeStatus

app = typer.Typer(help="The machines that run jobs.")

Node = Annotated[str, typer.Argument(metavar="NODE", help="The server's own machine is called local.")]
Cards = Annotated[list[int], typer.Argument(metavar="GPU...", help="Indices, as nvidia-smi shows them.")]


@app.command("list")
def list_nodes(as_json: AsJson = False) -> None:
    """List nodes, with what is free on each."""
    page = connect().nodes.list()
    if as_json:
        print_json(page)
    else:
        _print(page.items)


@app.command()
def update(
    node: Node,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Move it to this pool.")] = None,
    scenario: Annotated[
        str | None, typer.Option(help="training, inference or development. Only the first takes jobs.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a node's pool or scenario. Running jobs stay."""
    _change(node, given({"pool": pool, "scenario": scenario}), as_json)


@app.command()
def cordon(node: Node, as_json: AsJson = False) -> None:
    """Start no new job on a node. Running jobs stay."""
    _change(node, {"cordoned": True}, as_json)


@app.command()
def drain(node: Node, as_json: AsJson = False) -> None:
    """Cordon a node, stop its jobs gracefully and queue them again, with no retry spent."""
    _change(node, {"draining": True}, as_json)


@app.command()
def uncordon(node: Node, as_json: AsJson = False) -> None:
    """Let a cordoned or drained node take jobs again."""
    _change(node, {"cordoned": False}, as_json)


@app.command()
def reserve(node: Node, gpus: Cards, as_json: AsJson = False) -> None:
    """Keep GPUs for other uses. A job that holds one keeps it until it ends."""
    _change(node, {"reserve_gpus": gpus}, as_json)


@app.command()
def reclaim(node: Node, gpus: Cards, as_json: AsJson = False) -> None:
    """Give reserved GPUs back to jobs."""
    _change(node, {"reclaim_gpus": gpus}, as_json)


def _change(name: str, changes: dict[str, Any], as_json: bool) -> None:
    node = connect().nodes.update(name, **changes)
    if as_json:
        print_json(node)
    else:
        _print([node])


def _print(nodes: Iterable["NodeStatus"]) -> None:
    rows = [
        (
            node.name,
            node.state,
            node.pool,
            node.scenario,
            " ".join(filter(None, (node.architecture, node.accelerator))),
            describe_amount(node.free),
            describe_amount(node.total),
            " ".join(f"{card.index}:{card.state}" for card in node.gpus) or None,
        )
        for node in nodes
    ]
    print_table([("NAME", "STATE", "POOL", "SCENARIO", "TYPE", "FREE", "TOTAL", "GPUS"), *rows])
