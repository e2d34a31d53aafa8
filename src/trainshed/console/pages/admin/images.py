"""The catalogue of images, and the registries that they come from."""

from functools import partial

from trainshed.client.client import Client
from trainshed.console.kit.basics import notice
from trainshed.console.kit.dialogs import dialog, done_button, result_dialog
from trainshed.console.kit.table import Action, Column
from trainshed.console.kit.tabs import query_search, query_select
from trainshed.console.kit.values import Badge, Facts, Text, Value, size
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.listing import Entries, change, show_list
from trainshed.console.pages.admin.settings import File, Flag, Pick, Setting, Values, Words, ask, names
from trainshed.spec.catalog import Registry
from trainshed.spec.errors import InvalidInput
from trainshed.spec.image import CatalogImage, SyncResult
from trainshed.spec.roles import Role

_SCENARIOS = {"training": "Training", "fine-tuning": "Fine-tuning", "evaluation": "Evaluation"}
_FILTERS = ("framework", "vendor", "scenario")
_TAGS = [
    Setting("framework", "Framework", "Such as pytorch or tensorflow.", blank="Any", half=True),
    Setting("vendor", "Vendor", "Such as nvidia or amd; cpu for none.", blank="Any", half=True),
    Pick("scenarios", "Scenarios", options=_SCENARIOS, many=True, blank="Any", half=True),
]
_SHARE = Pick("share", "Shared with", options={"tenant": "Its tenant", "all": "All tenants"}, half=True)
_DESCRIPTION = Setting("description", "Description")


def _secrets(client: Client) -> dict[str, str]:
    return {
        f"{secret.project or ''}/{secret.name}": secret.name + (f" ({secret.project})" if secret.project else "")
        for secret in client.secrets.list().items
    }


_secret = partial(Pick, "registry_secret", "Secret", "It holds USER:PASSWORD.", options=_secrets, blank="None")


def _with_access(visit: Visit, values: Values) -> Values:
    project, _, secret = values.get("registry_secret", "").partition("/")
    return values | {"registry_secret": secret or None, "project": project or visit.project}


async def images(visit: Visit) -> None:
    def is_kept(image: CatalogImage) -> bool:
        return visit.may(Role.ADMIN) or (image.tenant == visit.me.tenant and visit.may_change(image.owner))

    def load(client: Client) -> list[CatalogImage]:
        return client.images.list(**{name: visit.query.get(name).strip().lower() or None for name in _FILTERS}).items

    delete: Action[CatalogImage] = change(
        visit,
        "Delete",
        lambda image: f"the image {image.reference}",
        lambda client, image: client.images.delete(image.reference),
        "Deleted",
        warning="A registry keeps its copy, but an uploaded archive is removed for good.",
        when=is_kept,
    )
    sync = {"Sync a registry": partial(_sync, visit, None)} if visit.may(Role.ADMIN) else {}
    table = show_list(
        visit,
        "image",
        "The platform's base images, and those of tenants.",
        [
            Column("Image", lambda image: Text(image.reference, note=image.description, mono=True)),
            Column("Framework", lambda image: image.framework or "Any"),
            Column("Vendor", lambda image: image.vendor or "Any"),
            Column("Scenarios", _scenarios, wraps=True),
            Column("For", _audience),
            Column("Added", lambda image: image.created_at),
        ],
        load,
        key=lambda image: image.reference,
        buttons={"Add image": partial(_add, visit), **sync},
        buttons_need=Role.MEMBER,
        advice="Add one by its address in a registry, or upload what docker save wrote.",
        actions=[Action("Details", partial(_details, visit)), Action("Edit", partial(_edit, visit), is_kept), delete],
        filters=_FILTERS,
    )
    with table.toolbar:
        query_search(visit, "framework", "Framework", resets=["cursor"])
        query_search(visit, "vendor", "Vendor", resets=["cursor"])
        query_select(visit, "scenario", "Scenario", {"": "Any"} | _SCENARIOS)


def _scenarios(image: CatalogImage) -> str:
    return ", ".join(_SCENARIOS.get(each, each) for each in image.scenarios) or "Any"


def _audience(image: CatalogImage) -> Value:
    if image.tenant is None:
        return Badge("Base image")
    return "All tenants" if image.share == "all" else image.tenant


def _details(visit: Visit, image: CatalogImage) -> None:
    with dialog(visit, image.reference, wide=True) as shown:
        Facts(
            {
                "Description": image.description,
                "Source": Text(image.address, mono=True) if image.address else "An uploaded archive",
                "Digest": image.digest and Text(image.digest, mono=True),
                "Size": size(image.size_bytes),
                "For": _audience(image),
                "Added by": image.owner,
                "Added": image.created_at,
            }
        )
        done_button(shown)


async def _add(visit: Visit) -> None:
    def send(client: Client, values: Values) -> CatalogImage:
        if values.pop("source") == "archive" and "archive" not in values:
            raise InvalidInput("Choose a file, and wait until it has arrived.", field="archive")
        return client.images.add(**_with_access(visit, values))

    settings = [
        Setting("name", "Name", half=True, always=True),
        Setting("version", "Version", blank="latest", half=True),
        Pick("source", "Source", options={"address": "An address in a registry", "archive": "An uploaded archive"}),
        Setting(
            "address", "Address", "It is pinned to its digest.", half=True, when=lambda f: f["source"] == "address"
        ),
        _secret(half=True, when=lambda form: form["source"] == "address"),
        File("archive", "", blank="Choose what docker save wrote", when=lambda form: form["source"] == "archive"),
        *_TAGS,
        _SHARE,
        _DESCRIPTION,
        *[Flag("platform", "A base image of the platform, for every tenant")] * visit.may(Role.ADMIN),
    ]
    if made := await ask(visit, "Add image", "Add", settings, send):
        visit.toast(f"Added the image {made.reference}.")


async def _edit(visit: Visit, image: CatalogImage) -> None:
    await ask(
        visit,
        f"Edit the image {image.reference}",
        "Save",
        [*_TAGS, *[_SHARE] * bool(image.tenant), _DESCRIPTION],
        lambda client, values: client.images.update(image.reference, **values),
        start=image.model_dump(),
        is_edit=True,
    )


async def _sync(visit: Visit, registry: Registry | None) -> None:
    settings = [
        Pick("registry", "Registry", options=names(lambda client: client.registries), half=True, always=True),
        _secret(half=True),
        Words("repositories", "Repositories", blank="All that it lists"),
        *_TAGS,
    ]
    result = await ask(
        visit,
        "Sync a registry",
        "Sync",
        settings,
        lambda client, values: client.images.sync(**_with_access(visit, values)),
        start={"registry": registry and registry.name},
        about="Each tag becomes a base image, and those that are gone are removed. New ones are tagged as below.",
    )
    if result is not None:
        await result_dialog(visit, "Synced", lambda _: result, _draw_sync)


def _draw_sync(result: SyncResult) -> None:
    changed = {"Added": result.added, "Updated": result.updated, "Removed": result.removed}
    Facts({label: "\n".join(found) or "None" for label, found in changed.items()} | {"Unchanged": result.unchanged})
    if result.skipped:
        notice("\n".join(result.skipped), "warn", title="Skipped")


registries: Entries[Registry] = Entries(
    "registry",
    "Members take images only from these.",
    lambda client: client.registries,
    [
        Column("Address", lambda registry: Text(registry.address, mono=True)),
        Column("Default", lambda registry: registry.default),
        Column("Connection", lambda registry: Badge("Insecure", "warn") if registry.insecure else "Verified TLS"),
    ],
    [
        Setting("address", "Address", "HOST[:PORT], or HOST[:PORT]/PREFIX to allow only a part of it."),
        Flag("default", "Default", "An image's short name gets this address in front."),
        Flag("insecure", "Insecure", "Allows plain HTTP, and any certificate."),
    ],
    advice="Add one, and then sync it to offer its images to all tenants.",
    kept="Members can no longer take images from it.",
    actions=lambda visit: [Action("Sync", partial(_sync, visit))],
)
