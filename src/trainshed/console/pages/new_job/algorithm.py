"""The form that saves an algorithm, or a further version of one."""

from trainshed.console import addresses
from trainshed.console.job_fields.settings import Settings
from trainshed.console.kit.basics import button_link, card
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.new_job.editor import Editor, across
from trainshed.console.pages.new_job.layout import KIND_NAMES, draw_form
from trainshed.console.pages.new_job.offers import Offers
from trainshed.spec.errors import Conflict, InvalidInput

_RESOURCE_TYPES = {"": "CPUs or GPUs", "cpu": "CPUs only", "gpu": "GPUs only"}


@page(addresses.NEW_ALGORITHM, section=addresses.ALGORITHMS)
async def edit(visit: Visit) -> None:
    visit.require_member("save algorithms")
    reference = visit.query.get("algorithm")
    earlier = await visit.call(lambda client: client.algorithms.get(reference)) if reference else None
    kind = earlier.template["kind"] if earlier else visit.query.get("kind", "training")
    if kind not in KIND_NAMES:
        raise InvalidInput(f"There is no form for the kind {kind[:40]!r}. Use `trainshed algorithm create`.")
    editor = Editor(visit, kind, await Offers.load(visit, kind))

    def about(editor: Editor) -> None:
        with card("Algorithm"), across(2):
            editor.text("name", "Name", earlier.name if earlier else "", hint="Letters, digits, '.', '_' and '-'.")
            editor.text("description", "Description", earlier.description if earlier else "")
            only = earlier.resource_types[0] if earlier and len(set(earlier.resource_types)) == 1 else ""
            editor.select("resource_types", "Its jobs may use", _RESOURCE_TYPES, only)
            allowed = earlier.flavors if earlier else []
            flavors = sorted({*(flavor.name for flavor in editor.offers.flavors), *allowed})
            editor.select("flavors", "Allowed flavors", flavors, allowed, hint="Any, if none is chosen.", multiple=True)

    async def save(template: Settings) -> str:
        name, types, flavors = editor["name"].strip(), editor["resource_types"], editor["flavors"]
        settings = {
            "description": editor["description"],
            "resource_types": [types] if types else [],
            "flavors": flavors,
        }
        if name != (earlier and earlier.name) and name in {each.name for each in editor.offers.algorithms}:
            raise Conflict(f"name: there is an algorithm {name} already. Edit that one to add a version.", field="name")
        saved = await visit.call(lambda client: client.algorithms.create(name, template, **settings))
        return addresses.algorithm(saved.name)

    above = [("Algorithms", addresses.ALGORITHMS)]
    if earlier is not None:
        heading(visit, f"Edit {earlier.name}", "Saving adds a version. Earlier ones stay as they are.", above=above)
    else:
        with heading(visit, "New algorithm", f"A saved {KIND_NAMES[kind]} for others to start from.", above=above):
            for other in (each for each in KIND_NAMES if each != kind):
                button_link(f"For {KIND_NAMES[other]}s", addresses.with_query(addresses.NEW_ALGORITHM, kind=other))
    draw_form(editor, about, save, is_job=False)
    await editor.load(earlier.template if earlier else {"kind": kind})
