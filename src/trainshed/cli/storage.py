"""`trainshed storage`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.hidden_input import read_hidden, warn_if_in_the_clear
from trainshed.cli.options import AsJson, connect

if TYPE_CHECKING:
    from trainshed.spec.catalog import Storage


def _where(storage: "Storage") -> str:
    if storage.bucket is not None:
        return f"s3://{storage.bucket}/{storage.prefix or ''} at {storage.endpoint}"
    source = storage.export or storage.claim
    return f"{source} at {storage.path}" if source else str(storage.path)


noun = Noun(
    "storage",
    "Host folders, NFS exports and S3 buckets for jobs' files. One that is open to all tenants is read-only.",
    {
        "TYPE": lambda storage: storage.type,
        "ACCESS": lambda storage: "read-only" if storage.read_only else "writable",
        "WHERE": _where,
    },
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    tenants: Tenants = None,
    read_only: Annotated[bool | None, typer.Option("--read-only/--writable", help="For its tenants' jobs.")] = None,
    path: Annotated[str | None, typer.Option(help="A folder on the server's machine.")] = None,
    export: Annotated[
        str | None, typer.Option(metavar="HOST:/PATH", help="The NFS export that is mounted at --path.")
    ] = None,
    claim: Annotated[str | None, typer.Option(help="On a cluster, the claim that the server has at --path.")] = None,
    bucket: Annotated[str | None, typer.Option(help="An S3 bucket, in place of --path.")] = None,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="The bucket's server.")] = None,
    region: Annotated[str | None, typer.Option(help="The bucket's region, if not us-east-1.")] = None,
    prefix: Annotated[str | None, typer.Option(help="Only this folder of the bucket.")] = None,
    addressing: Annotated[str | None, typer.Option(metavar="path|virtual", help="OBS needs virtual.")] = None,
    access_key: Annotated[
        str | None, typer.Option(help="The secret key is then asked for, or read from standard input.")
    ] = None,
    anonymous: Annotated[bool | None, typer.Option("--anonymous", help="The bucket needs no keys.")] = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    settings: dict[str, Any] = {"tenants": tenants, "read_only": read_only, "path": path, "export": export}
    settings |= {"bucket": bucket, "endpoint": endpoint, "region": region, "prefix": prefix}
    settings |= {"claim": claim, "addressing": addressing, "anonymous": anonymous}
    if access_key is not None:
        warn_if_in_the_clear(connect().url, "secret key")
        settings |= {"access_key": access_key, "secret_key": read_hidden("secret key"), "anonymous": bool(anonymous)}
    noun.save(ctx, name, settings, unset, as_json)
