"""`trainshed image`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trainshed.cli.catalog import Unset, unset_keys
from trainshed.cli.options import AsJson, Project, connect, given
from trainshed.cli.output import local_time, plain, print_fields, print_json, print_table, say
from trainshed.spec.errors import InvalidInput
from trainshed.spec.units import describe_size

if TYPE_CHECKING:
    from trainshed.spec.image import CatalogImage

app = typer.Typer(help="The catalogue of container images.")

Reference = Annotated[str, typer.Argument(metavar="IMAGE", help="[TENANT::]NAME[:VERSION]")]
Framework = Annotated[str | None, typer.Option(help="Such as pytorch, tensorflow, mpi or deepspeed.")]
Vendor = Annotated[str | None, typer.Option(help="The accelerators' maker, such as nvidia, amd or ascend; or cpu.")]
Scenarios = Annotated[
    list[str] | None, typer.Option("--scenario", help="training, fine-tuning or evaluation. Repeatable.")
]
Share = Annotated[str | None, typer.Option(metavar="tenant|all", help="Who may use it.")]
Description = Annotated[str | None, typer.Option(metavar="TEXT")]
RegistrySecret = Annotated[
    str | None, typer.Option(metavar="NAME", help="A secret of yours with USER:PASSWORD for the registry.")
]


@app.command("list")
def list_images(
    file: Annotated[Path | None, typer.Option("--file", "-f", help="Only those that fit this job file.")] = None,
    framework: Framework = None,
    vendor: Vendor = None,
    scenario: Annotated[str | None, typer.Option(help="training, fine-tuning or evaluation.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the images that you may use, or only those that fit."""
    from trainshed.client.draft import Draft

    filters = given({"framework": framework, "vendor": vendor, "scenario": scenario})
    if file and filters:
        raise InvalidInput(f"A job file brings its own --{next(iter(filters))}. Give one or the other.", field="file")
    page = connect().images.offered(Draft.from_file(file)) if file else connect().images.list(**filters)
    if as_json:
        print_json(page)
    elif page.items:
        _print_images(page.items)
    else:
        say("No image fits." if file or filters else "No images. Add one with: trainshed image add NAME:VERSION SOURCE")


@app.command()
def add(
    image: Annotated[str, typer.Argument(metavar="NAME[:VERSION]")],
    source: Annotated[str, typer.Argument(help="An address in a registry, or a file that `docker save` wrote.")],
    registry_secret: RegistrySecret = None,
    framework: Framework = None,
    vendor: Vendor = None,
    scenarios: Scenarios = None,
    share: Share = None,
    description: Description = None,
    platform: Annotated[bool, typer.Option("--platform", help="As a base image for all. Administrators only.")] = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Add an image to your tenant's catalogue."""
    name, _, version = image.partition(":")
    is_file = Path(source).is_file() or source.startswith((".", "/")) or source.endswith((".tar", ".tar.gz", ".tgz"))
    settings = _settings(framework, vendor, scenarios) | {"share": share, "description": description}
    settings |= {"version": version or None, "registry_secret": registry_secret, "project": project}
    settings |= {"archive" if is_file else "address": source, "platform": platform}
    _show(connect().images.add(name, **given(settings)), as_json)


@app.command()
def info(image: Reference, as_json: AsJson = False) -> None:
    """Show one image."""
    _show(connect().images.get(image), as_json)


@app.command()
def update(
    image: Reference,
    framework: Framework = None,
    vendor: Vendor = None,
    scenarios: Scenarios = None,
    share: Share = None,
    description: Description = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    """Change which jobs an image fits, or who may use it. Options that are left out stay."""
    settings = _settings(framework, vendor, scenarios) | {"share": share, "description": description}
    _show(connect().images.update(image, **given(settings) | unset_keys(unset, settings)), as_json)


@app.command()
def delete(image: Reference, as_json: AsJson = False) -> None:
    """Take one version of an image out of the catalogue. Its registry keeps it."""
    deleted = connect().images.delete(image)
    if as_json:
        print_json(deleted)
    else:
        print(f"Deleted the image {deleted.reference}.")


@app.command()
def sync(
    registry: Annotated[str, typer.Argument(help="A name from `trainshed registry list`.")],
    repositories: Annotated[
        list[str] | None, typer.Option("--repository", metavar="NAME", help="Only this one. Repeatable.")
    ] = None,
    registry_secret: RegistrySecret = None,
    framework: Framework = None,
    vendor: Vendor = None,
    scenarios: Scenarios = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Make the platform's base images those of a registry. New ones get the framework, vendor and scenarios."""
    source = {"repositories": repositories, "registry_secret": registry_secret, "project": project}
    result = connect().images.sync(registry, **given(_settings(framework, vendor, scenarios) | source))
    if as_json:
        print_json(result)
        return
    for label in ("added", "updated", "removed", "skipped"):
        for line in getattr(result, label):
            print(f"{label.capitalize()} {plain(line)}")
    print(f"{result.unchanged} unchanged.")


def _settings(framework: str | None, vendor: str | None, scenarios: list[str] | None) -> dict[str, Any]:
    return {"framework": framework, "vendor": vendor, "scenarios": scenarios}


def _print_images(images: Iterable["CatalogImage"]) -> None:
    rows = [
        (i.reference, i.framework or "any", i.vendor or "any", ",".join(i.scenarios) or "any", i.share, i.description)
        for i in images
    ]
    print_table([("IMAGE", "FRAMEWORK", "VENDOR", "SCENARIOS", "SHARED WITH", "DESCRIPTION"), *rows])


def _show(image: "CatalogImage", as_json: bool) -> None:
    if as_json:
        print_json(image)
        return
    print_fields(
        {
            "Image": image.reference,
            "Source": image.address or f"an archive of {describe_size(image.size_bytes or 0)}",
            "Digest": image.digest,
            "Framework": image.framework or "any",
            "Vendor": image.vendor or "any",
            "Scenarios": ", ".join(image.scenarios) or "any",
            "Shared with": "all tenants" if image.share == "all" else f"the tenant {image.tenant}",
            "Description": image.description,
            "Added": f"{local_time(image.created_at)}" + (f" by {image.owner}" if image.owner else ""),
        }
    )
