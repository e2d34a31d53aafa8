"""`trainshed policy`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli import describe
from trainshed.cli.catalog import Unset, unset_keys
from trainshed.cli.options import AsJson, MountOptions, connect, given, read_mounts
from trainshed.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from trainshed.spec.policy import Policy

app = typer.Typer(help="Defaults and limits for the jobs of a tenant or a project.")


@app.command("list")
def list_policies(as_json: AsJson = False) -> None:
    """List policies. What a project's leaves out comes from its tenant's."""
    page = connect().policies.list()
    if as_json:
        print_json(page)
    elif page.items:
        _print(page.items)
    else:
        say("No policies. An administrator sets one with: trainshed policy set --tenant NAME ...")


@app.command("set")
def set_policy(
    tenant: Annotated[str, typer.Option(metavar="NAME", help="The tenant.")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only this project of the tenant.")] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="The default queue.")] = None,
    max_priority: Annotated[str | None, typer.Option(help="low, medium or high.")] = None,
    max_cpu: Annotated[float | None, typer.Option(help="The most CPUs for one job, over all its replicas.")] = None,
    max_gpu: Annotated[int | None, typer.Option(help="Likewise, GPUs.")] = None,
    max_memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Likewise, stated memory.")] = None,
    max_replicas: Annotated[int | None, typer.Option(help="Likewise, replicas.")] = None,
    placement: Annotated[str | None, typer.Option(help="pack or spread.")] = None,
    environment: Annotated[str | None, typer.Option(metavar="NAME", help="The default environment.")] = None,
    mounts: MountOptions = None,
    share_models: Annotated[bool | None, typer.Option(help="Let members share models with all tenants.")] = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    """Change a policy. Options that are left out stay."""
    limits = {"max_cpu": max_cpu, "max_gpu": max_gpu, "max_memory": max_memory, "max_replicas": max_replicas}
    defaults = {"queue": queue, "placement": placement, "environment": environment, "mounts": read_mounts(mounts)}
    settings: dict[str, Any] = {"max_priority": max_priority, **limits, **defaults, "share_models": share_models}
    policy = connect().policies.update(tenant, project, **(given(settings) | unset_keys(unset, settings)))
    if as_json:
        print_json(policy)
    else:
        _print([policy])


def _print(policies: Iterable["Policy"]) -> None:
    def settings(policy: "Policy") -> str | None:
        shown = {**policy.settings, "mounts": describe.mounts(policy.settings)}
        return "; ".join(f"{key.replace('_', '-')} {value}" for key, value in given(shown).items()) or None

    print_table([("TENANT", "PROJECT", "SETTINGS"), *((p.tenant, p.project, settings(p)) for p in policies)])
