"""What a user does to a model: adding, changing, exporting and deleting it."""

from contextlib import suppress
from typing import Any

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import columns, element, stack, text
from trainshed.console.kit.dialogs import confirm, form_dialog
from trainshed.console.kit.forms import Form
from trainshed.console.kit.transfers import Upload
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.hub.words import SHARES, TASKS, name_of
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.model import ANY_TASK, Model, ModelShare, ModelType
from trainshed.spec.project import DEFAULT_PROJECT
from trainshed.spec.replies import Job
from trainshed.spec.roles import Role
from trainshed.spec.units import count

_ORIGINS = {"repository": "A repository, which each job fetches", "folder": "A folder, which is uploaded"}
_PRECISIONS = {"auto": "The base's own", "bfloat16": "bfloat16", "float16": "float16", "float32": "float32"}


def uses(visit: Visit, model: Model) -> dict[str, str]:
    """The addresses of the pages that start a job on it, by label."""
    if not visit.may(Role.MEMBER):
        return {}
    evaluate = {"Evaluate this": addresses.new_evaluation(model=model.reference)}
    if model.type == ModelType.REWARD:
        return evaluate
    chat = {"Compare answers": addresses.chat(model=model.reference)}
    return chat | evaluate | {"Fine-tune this": addresses.new_finetune(model=model.reference)}


def mounts_for(client: Client, model: Model) -> dict[str, Any]:
    """An adapter whose base is a folder can be loaded only with the mounts of the job that trained it."""
    if model.is_adapter and (model.base or "").startswith("/") and model.origin.job:
        with suppress(NotFound):
            return {"mounts": client.jobs.get(model.origin.job).spec.get("mounts", [])}
    return {}


async def add_model(visit: Visit, *, to: Model | None = None) -> None:
    """With `to`, as that model's next version."""
    uploads: list[Upload] = []

    def fields(form: Form) -> None:
        def show_origin() -> None:
            repository.set_visibility(form["origin"] == "repository")
            folder.set_visibility(form["origin"] == "folder")

        if to is None:
            form.text("name", "Name")
        form.select("origin", "From", _ORIGINS, "repository" if to is None or to.repository else "folder")
        with columns("2fr 1fr") as repository:
            form.text("repository", "Repository", placeholder="OWNER/REPO or modelscope://OWNER/REPO")
            form.text("revision", "Revision", placeholder="The newest")
        with stack() as folder:
            uploads.append(Upload(visit, "A model's folder", lambda _: None, folder=True))
            form.text("base", "Base", hint="Only for an adapter: the repository or hub model that it was trained on.")
        if to is None:
            _describing(visit, form, None)
        form.on_change(show_origin)
        show_origin()

    def send(client: Client, form: Form) -> Model:
        values = form.values()
        is_folder = values.pop("origin") == "folder"
        if (source := uploads[0].path if is_folder else values.pop("repository", None)) is None:
            raise InvalidInput("Upload the model's folder." if is_folder else "Name one.", field="repository")
        name, project = to.name if to else values.pop("name", ""), visit.project or DEFAULT_PROJECT
        if to is None and any((m.tenant, m.name) == (visit.me.tenant, name) for m in client.models.list().items):
            # This form's share and ML app would replace those of all its versions.
            raise InvalidInput("That model exists. Choose another name, or add a version on its page.", field="name")
        try:
            return client.models.add(name, source, project=project, **values)
        except InvalidInput as error:
            if error.code == "not_uploaded" and not is_folder:
                raise InvalidInput("Write it as OWNER/REPO or modelscope://OWNER/REPO.", field="repository") from None
            error.message = error.message.replace(f"{source}", f"{getattr(source, 'name', source)}")
            raise

    if added := await form_dialog(visit, f"Add a version to {to.name}" if to else "Add a model", "Add", fields, send):
        visit.go(addresses.model(added.reference))


async def change_model(visit: Visit, model: Model) -> None:
    def send(client: Client, form: Form) -> Model:
        return client.models.update(name_of(model), **{"field": "", "description": ""} | form.values())

    title = f"Change all versions of {model.name}"
    if await form_dialog(visit, title, "Save", lambda form: _describing(visit, form, model), send):
        visit.go(visit.query.address())


async def export_model(visit: Visit, model: Model) -> None:
    def fields(form: Form) -> None:
        text("A job makes a folder that is ready to be served, checks its logits, and adds it to the hub.", "muted")
        form.text("save_as", "Name of the result", placeholder="Automatic")
        form.select("dtype", "Precision", _PRECISIONS, "auto")
        if model.is_adapter:
            is_reward = model.type == ModelType.REWARD
            alone = form.checkbox("adapter_only", "The adapter alone, not merged into its base", is_reward)
            form.fields["dtype"].bind_visibility_from(alone, "value", value=False)
        with element("details", "disclosure"):
            element("summary", "", "Advanced")
            with stack():
                form.text("base", "Base", hint="Another place that has the same base.")
                form.text("template", "Chat template", hint="One of LLaMA-Factory's, for a model trained elsewhere.")

    def send(client: Client, form: Form) -> Job:
        settings = {"project": visit.project or DEFAULT_PROJECT, **mounts_for(client, model), **form.values()}
        return client.models.export(model.reference, **settings)

    if job := await form_dialog(visit, f"Export {model.reference}", "Export", fields, send):
        visit.go(addresses.job(job.id))


async def delete_model(visit: Visit, model: Model, *, version: int | None = None) -> None:
    """Without a version, all of them."""
    name, versions = name_of(model), model.versions or []
    goes_whole = version is None or len(versions) == 1
    reference = name if version is None else f"{name}@{version}"
    what = f"{name}, with {count(len(versions), 'version')}" if goes_whole else reference
    if await confirm(visit, f"Delete {what}?", "Its files are removed for good. This cannot be undone.", "Delete"):
        await visit.call(lambda client: client.models.delete(reference, all_versions=version is None))
        visit.go(addresses.MODELS if goes_whole else addresses.model(name, tab="versions"))


def _describing(visit: Visit, form: Form, model: Model | None) -> None:
    shares = {key: label for key, label in SHARES.items() if key != ModelShare.PLATFORM or visit.may(Role.ADMIN)}
    with columns():
        form.select("share", "Shared with", shares, model.share if model else ModelShare.PRIVATE.value)
        form.select("task", "ML app", TASKS, model.task if model else ANY_TASK)
    form.text("field", "Field of application", (model and model.field) or "", placeholder="Such as banking")
    form.text("description", "Description", (model and model.description) or "")
