"""`trainshed model`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli import describe
from trainshed.cli.model_options import (
    BaseOption,
    Description,
    FieldOption,
    ShareOption,
    TaskOption,
    TypeOption,
    audience,
    report_added,
)
from trainshed.cli.options import (
    AsJson,
    MountOptions,
    Project,
    Reference,
    Settings,
    connect,
    given,
    read_changes,
    read_mounts,
)
from trainshed.cli.output import local_time, plain, print_fields, print_json, print_table, say
from trainshed.cli.run import announce
from trainshed.spec.errors import InvalidInput
from trainshed.spec.status import Status
from trainshed.spec.units import count, describe_size

if TYPE_CHECKING:
    from trainshed.spec.model import Model, ModelDownload

app = typer.Typer(help="The model hub: keep, share, export and compare models.")

_LARGE_BYTES = 64 * 2**20


@app.command("list")
def list_models(
    search: Annotated[str | None, typer.Argument(help="Words to look for.", show_default=False)] = None,
    search_option: Annotated[str | None, typer.Option("--search", help="In place of SEARCH.")] = None,
    model_type: TypeOption = None,
    task: TaskOption = None,
    field: FieldOption = None,
    architecture: Annotated[str | None, typer.Option(help="Such as llama or qwen2.")] = None,
    owner: Annotated[str | None, typer.Option(help="A user of your tenant, another tenant, or platform.")] = None,
    share: ShareOption = None,
    scope: Annotated[str | None, typer.Option(help="mine, shared or platform.")] = None,
    suits: Annotated[str | None, typer.Option(metavar="APP", help="Those that can be tuned on such datasets.")] = None,
    built_on: Annotated[str | None, typer.Option(metavar="MODEL", help="Every version that descends from it.")] = None,
    as_json: AsJson = False,
) -> None:
    """List your models, shared ones and the platform's, each with its newest version."""
    filters = {"type": model_type, "task": task, "field": field, "architecture": architecture, "owner": owner}
    filters |= {"share": share, "scope": scope, "suits": suits, "built_on": built_on}
    filters = given(filters | {"search": " ".join(filter(None, (search, search_option))) or None})
    page = connect().models.list(**filters)
    if as_json:
        print_json(page)
    elif page.items:
        header = ("MODEL", "TYPE", "ML APP", "FIELD", "ARCHITECTURE", "OWNER", "SHARE", "SIZE")
        rows = [(m.reference, m.type, m.task, m.field, m.architecture, m.owner, m.share, _size(m)) for m in page.items]
        print_table([header, *rows])
    else:
        say("No models match." if filters else "No models yet. Add one with `model add` or `checkpoint save`.")


@app.command()
def info(
    reference: Reference,
    card: Annotated[bool, typer.Option("--card", help="Print the whole model card, as Markdown.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one version: where it came from, how it scored, and its files."""
    model = connect().models.get(reference)
    if as_json:
        print_json(model)
    elif card:
        print(*map(plain, (model.card or "").splitlines()), sep="\n")
    else:
        _print_model(model)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="A new model, or one to add a version to.")],
    source: Annotated[str, typer.Argument(help="A folder here, OWNER/REPO, or modelscope://OWNER/REPO.")],
    model_type: TypeOption = None,
    share: ShareOption = None,
    task: TaskOption = None,
    field: FieldOption = None,
    description: Description = None,
    base: BaseOption = None,
    revision: Annotated[str | None, typer.Option(help="Of the repository, or of the adapter's base.")] = None,
    architecture: Annotated[str | None, typer.Option(help="For a repository or an adapter, such as llama.")] = None,
    project: Annotated[str, typer.Option(help="The project.")] = "default",
    as_json: AsJson = False,
) -> None:
    """Upload a model's folder, or register a repository that jobs fetch for themselves."""
    model = connect().models.add(
        name,
        source,
        base=base,
        revision=revision,
        architecture=architecture,
        project=project,
        on_file=_telling("Sending"),
        **given({"type": model_type, "share": share, "task": task, "field": field, "description": description}),
    )
    report_added(model, as_json)
    if model.repository is not None and not as_json:
        say(f"No folder {source} is here, so it was taken for a repository. A job checks it when it is submitted.")


@app.command()
def update(
    name: Annotated[str, typer.Argument(help="The model.")],
    share: ShareOption = None,
    task: TaskOption = None,
    field: FieldOption = None,
    description: Description = None,
    as_json: AsJson = False,
) -> None:
    """Change who may use a model, or how it is described. This holds for all its versions."""
    if not (changes := given({"share": share, "task": task, "field": field, "description": description})):
        raise InvalidInput("Nothing to change. Give --share, --task, --field or --description.")
    model = connect().models.update(name, **changes)
    if as_json:
        print_json(model)
    else:
        print(plain(f"{model.name}: {audience(model)}; ML app {model.task}; field {model.field or 'none'}."))


@app.command()
def delete(
    reference: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="One version, or a model with one.")],
    all_versions: Annotated[bool, typer.Option("--all-versions", help="Delete every version.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a model for good. Not while a waiting or running job, or an adapter, needs it."""
    page = connect().models.delete(reference, all_versions=all_versions)
    if as_json:
        print_json(page)
    else:
        print(f"Deleted {', '.join(model.reference for model in page.items)}.")


@app.command()
def download(
    reference: Reference,
    dest: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder, if not ./NAME-vVERSION.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a model's files and its card, and check their hashes."""
    _report_download(connect().models.download(reference, dest, on_file=_telling("Fetching")), as_json)


@app.command()
def export(
    reference: Reference,
    name: Annotated[str | None, typer.Option(help="The hub's name for the result, if not NAME-merged.")] = None,
    adapter_only: Annotated[bool, typer.Option("--adapter-only", help="Leave the adapter unmerged.")] = False,
    dtype: Annotated[str | None, typer.Option(help="bfloat16, float16 or float32, if not the base's.")] = None,
    base: Annotated[str | None, typer.Option(metavar="MODEL", help="Another place that has the same base.")] = None,
    template: Annotated[str | None, typer.Option(help="A chat template, for a model trained elsewhere.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the job to its end.")] = False,
    dest: Annotated[Path | None, typer.Option(metavar="DIR", help="Also download the result there.")] = None,
    project: Project = None,
    mounts: MountOptions = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Queue a job that merges an adapter into its base, checks the result, and adds it to the hub."""
    from trainshed.cli.follow import follow_job
    from trainshed.client.model_folders import check_destination

    if dest is not None:
        check_destination(dest.expanduser())
    client = connect()
    flags = {"save_as": name, "adapter_only": adapter_only, "dtype": dtype, "base": base, "template": template}
    flags = given(flags | {"project": project, "mounts": read_mounts(mounts)})
    job = client.models.export(reference, **(flags | read_changes(settings)))
    if wait or dest is not None:
        say(f"Job {describe.label(job)} exports {job.spec['model']}.")
        job = follow_job(client, job, sys.stderr)
    if job.status == Status.SUCCEEDED and dest is not None:
        exported = client.models.exported(job.id).reference
        _report_download(client.models.download(exported, dest, on_file=_telling("Fetching")), as_json)
    elif as_json:
        print_json(job)
    elif job.status == Status.SUCCEEDED:
        print(client.models.exported(job.id).reference)
    elif not job.ended:
        announce(job)
    if job.ended and job.status != Status.SUCCEEDED:
        raise typer.Exit(1)


def _print_model(model: "Model") -> None:
    origin, evaluation = model.origin, model.origin.evaluation or {}
    print_fields(
        {
            "Model": model.reference,
            "Description": model.description,
            "Type": model.type,
            "ML app": model.task,
            "Field": model.field,
            "Architecture": model.architecture,
            "Owner": f"{model.owner}; {audience(model)}",
            "Versions": ", ".join(map(str, model.versions or ())),
            "Added": local_time(model.created_at),
            "Repository": model.repository,
            "Base": model.base,
            "Revision": model.revision,
            "Lineage": " < ".join(f"{each.kind} {each.reference}" for each in origin.lineage) or None,
            "Step": origin.step,
            "Dataset": origin.dataset,
            "Settings": ", ".join(f"{name} {value}" for name, value in origin.settings.items() if value) or None,
            "Metrics": ", ".join(f"{name} {value:.4g}" for name, value in origin.metrics.items()) or None,
            "Evaluation": evaluation.get("summary") or evaluation.get("verdict"),
            "Export": origin.export
            and "{dtype}; logits off by {error:.3g} of {tolerance:.3g} allowed".format(**origin.export),
            "Files": f"{len(model.files)}, {_size(model)}" if model.files else None,
            "SHA-256": model.sha256,
        }
    )


def _report_download(done: "ModelDownload", as_json: bool) -> None:
    if as_json:
        print_json(done)
        return
    files = f"{count(len(done.model.files or ()), 'file')} and the card of {done.model.reference}"
    print(plain(f"Saved {files} in {done.folder}. The hashes match."))
    if done.model.is_adapter and done.model.origin.export is None:
        say(f"It is an adapter, which needs its base. For a whole model: trainshed model export {done.model.reference}")


def _size(model: "Model") -> str | None:
    return None if model.repository else describe_size(model.size_bytes)


def _telling(verb: str) -> Callable[[str, int], None]:
    def tell(name: str, size_bytes: int) -> None:
        if size_bytes >= _LARGE_BYTES:
            say(plain(f"{verb} {name} ({describe_size(size_bytes)})"))

    return tell
