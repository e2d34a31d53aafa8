"""What a job runs on: its flavor or resources, and its image."""

from contextlib import suppress

from trainshed.console.job_fields import fields
from trainshed.console.job_fields.capacity import describe_capacity
from trainshed.console.job_fields.fields import lines, number, text, view
from trainshed.console.job_fields.settings import Settings
from trainshed.console.kit.basics import element
from trainshed.console.kit.live import every
from trainshed.console.kit.values import Badge, Shown
from trainshed.console.pages.new_job.common import named
from trainshed.console.pages.new_job.editor import Editor, Options, across
from trainshed.console.pages.new_job.settling import when_settled
from trainshed.spec.catalog import Flavor
from trainshed.spec.errors import TrainshedError
from trainshed.spec.image import CatalogImage
from trainshed.spec.units import count

_CPU_ONLY = "CPU only"
#: Which images fit depends on these alone, so the rest of the job is stood in for.
_DECIDE_FIT = ("kind", "project", "queue", "pool", "flavor", "resources", "roles", "framework", "evaluate")
_ANY_SUBJECT = {"model": "any/model", "dataset": "any"}


def resources(editor: Editor) -> None:
    flavors = editor.offers.flavors

    def narrowed() -> Options:
        fitting = [
            flavor
            for flavor in flavors
            if (not editor["architecture"] or flavor.architecture in (None, editor["architecture"]))
            and editor["accelerator"] in ("", None, _accelerator(flavor))
        ]
        return {"": "None: give amounts"} | {flavor.name: _describe(flavor) for flavor in fitting}

    with editor.only_when(lambda: flavors or editor["flavor"]):
        with across(3):
            architectures = sorted({flavor.architecture for flavor in flavors if flavor.architecture})
            editor.pick(view("architecture"), "Architecture", named(architectures, "Any"))
            editor.pick(view("accelerator"), "Accelerator", named(sorted({*map(_accelerator, flavors)}), "Any"))
        editor.pick(fields.FLAVOR, "Flavor", narrowed)
    with editor.only_when(lambda: not editor["flavor"] or editor.whole.get("resources")), across(3):
        if editor.kind == "evaluation":
            editor.choice(number("resources.gpu"), "Runs on", {"": "Either", "0": "CPU", "1": "GPU"})
        else:
            editor.line(number("resources.gpu"), "GPUs", "0" if editor.kind == "training" else "1, if there is one")
        editor.line(number("resources.cpu"), "CPUs", "Automatic")
        editor.line(text("resources.memory"), "Memory", "No limit; or 16Gi")


def capacity(editor: Editor) -> None:
    offers = editor.offers
    with element("div", "cluster", role="status"):
        line = Shown(None)

    def show() -> None:
        # Which of several is the project's default is for the server to say.
        queues = [each for each in offers.queues if editor["queue"] in ("", None, each.name)]
        queue = queues[0] if len(queues) == 1 else None
        pool, flavors = editor["pool"] or (queue.pool if queue else None), {f.name: f for f in offers.flavors}
        sentence, is_enough = describe_capacity(editor.whole, flavors, offers.nodes, pool, queue)
        line.set(Badge(sentence, "good" if is_enough else "warn"))

    async def look_again() -> None:
        offers.nodes, offers.queues = await editor.visit.call(lambda c: (c.nodes.list().items, c.queues.list().items))
        show()

    editor.follow(show)
    every(editor.visit, 10, look_again)


def image(editor: Editor) -> None:
    images, is_training = editor.offers.images, editor.kind == "training"
    fitting = [*images]

    def offered() -> Options:
        is_base = editor["software"] == "base"
        return {each.reference: _describe_image(each) for each in fitting if (each.tenant is None) == is_base}

    def needs() -> Settings:
        deciding = {key: value for key, value in editor.whole.items() if key in _DECIDE_FIT}
        return deciding | ({"command": "true"} if is_training else _ANY_SUBJECT)

    async def narrow(job: Settings) -> None:
        found = images
        with suppress(TrainshedError):  # the check tells what is wrong
            found = (await editor.visit.call(lambda client: client.images.offered(job))).items
        fitting[:] = found
        editor.refresh()

    base, own = (
        {name for each in images if (each.tenant is None) == is_base for name in (each.reference, each.name)}
        for is_base in (True, False)
    )
    sources = {"": "Default", "base": "Base image", "own": "Own image", "outside": "Outside image"}
    sources |= {"environment": "Environment", "requirements": "Packages"} if is_training else {}
    editor.choice(fields.image_source(base, own), "Runs in", sources)
    with editor.only_when(lambda: editor["software"] in ("base", "own")):
        editor.search(text("image"), "Image", offered, "Choose", "Those that fit the job and its accelerators' vendor.")
    with editor.only_when(lambda: editor["software"] == "outside"), across(2):
        editor.line(text("image").named("image.address"), "Image address", "registry.example.com/team/image:tag")
        secrets = named((secret.name for secret in editor.offers.secrets), "None")
        editor.pick(text("registry_secret"), "Registry secret", secrets, "One that holds USER:PASSWORD.")
    if is_training:
        with editor.only_when(lambda: editor["software"] == "environment"):
            environments = named(each.name for each in editor.offers.environments)
            editor.search(text("environment"), "Registered environment", lambda: environments, "Choose")
        with editor.only_when(lambda: editor["software"] == "requirements"):
            editor.area(lines("requirements"), "Requirements", "numpy\ntqdm==4.67.1", "They are installed once.")
    if images:
        when_settled(editor, needs, narrow)


def _accelerator(flavor: Flavor) -> str:
    return (" ".join(filter(None, (flavor.vendor, flavor.accelerator))) or "Any GPU") if flavor.gpu else _CPU_ONLY


def _describe(flavor: Flavor) -> str:
    share = f" at {flavor.gpu_compute_percent}%" if flavor.gpu_compute_percent < 100 else ""
    cards = count(flavor.gpu, "GPU") + share if flavor.gpu else _CPU_ONLY
    cpus = count(flavor.cpu, "CPU") if flavor.cpu else None
    return " · ".join(filter(None, (flavor.name, cards, flavor.accelerator, cpus, flavor.memory)))


def _describe_image(each: CatalogImage) -> str:
    return " · ".join(filter(None, (each.reference, each.framework, each.vendor)))
