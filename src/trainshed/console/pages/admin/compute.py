"""Queues, pools, flavors and nodes."""

from collections.abc import Callable
from typing import Any

from trainshed.client.client import Client
from trainshed.console.kit.basics import Tone
from trainshed.console.kit.table import Action, Column
from trainshed.console.kit.values import Badge, Bar, Text, Value, number
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.admin.listing import LIVE_SECONDS, Entries, change, show_list
from trainshed.console.pages.admin.settings import Flag, Pick, Setting, Values, ask, names
from trainshed.spec.catalog import Flavor, Pool, Queue
from trainshed.spec.node import NodeStatus
from trainshed.spec.roles import Role
from trainshed.spec.units import describe_size, parse_size

_POOLS = names(lambda client: client.pools)
_NODE_TONES: dict[str, Tone] = {"ready": "good", "cordoned": "warn", "draining": "warn", "unavailable": "bad"}
_CARD_TONES: dict[str, Tone] = {"free": "good", "in_use": "info", "used_outside": "warn"}
_SCENARIOS = {"training": "Training", "inference": "Inference", "development": "Development"}


def limits(hint: str) -> list[Setting]:
    """A queue's or a policy's."""
    return [
        Setting("max_cpu", "Most CPUs", hint, blank="No limit", half=True),
        Setting("max_gpu", "Most GPUs", blank="No limit", half=True),
        Setting("max_memory", "Most memory", "Such as 256Gi.", blank="No limit", half=True),
    ]


def _use(used: float, quota: float | None, describe: Callable[[Any], str] = number) -> Value:
    if quota is None:
        return describe(used)
    share = used / quota if quota else 0
    return Bar(share, f"{describe(used)} of {describe(quota)}", "warn" if share >= 1 else "info")


def _free_memory(place: Pool | NodeStatus) -> str:
    return f"{describe_size(place.free.memory_bytes)} of {describe_size(place.total.memory_bytes)}"


def _free_cpus(place: Pool | NodeStatus) -> str:
    return f"{number(place.free.cpu)} of {number(place.total.cpu)}"


def _share(flavor: Flavor) -> Text:
    shares = flavor.gpu_compute_percent, flavor.gpu_memory_percent
    return Text(str(flavor.gpu), note=None if shares == (100, 100) else "{}% compute, {}% memory".format(*shares))


def _kind(needs: Flavor | NodeStatus) -> str:
    return " · ".join(filter(None, (needs.architecture, needs.vendor, needs.accelerator)))


queues: Entries[Queue] = Entries(
    "queue",
    "A queue divides the machines among teams. Bars show what its jobs hold of its quota.",
    lambda client: client.queues,
    [
        Column("Pool", lambda queue: queue.pool or "Any"),
        Column("Weight", lambda queue: Text(str(queue.weight), note=None if queue.reclaim else "No reclaim")),
        Column(
            "Running", lambda queue: Text(str(queue.running), note=f"{queue.waiting} waiting" * bool(queue.waiting))
        ),
        Column("CPUs", lambda queue: _use(queue.used.cpu, queue.max_cpu)),
        Column(
            "Memory",
            lambda q: _use(q.used.memory_bytes, parse_size(q.max_memory) if q.max_memory else None, describe_size),
        ),
        Column("GPUs", lambda queue: _use(queue.used.gpu, queue.max_gpu)),
    ],
    [
        Pick("pool", "Pool", "The only one that its jobs run in.", options=_POOLS, blank="Any"),
        *limits("For all its jobs together."),
        Setting("weight", "Weight", "Its share of a busy pool.", blank="1", half=True),
        Flag("reclaim", "Reclaim", "What it holds beyond its share may be taken back for another queue."),
    ],
    advice="Jobs cannot be submitted without one.",
    start={"reclaim": True},
    is_live=True,
)

pools: Entries[Pool] = Entries(
    "pool",
    "A pool is a group of nodes, public or dedicated to tenants.",
    lambda client: client.pools,
    [
        Column("Region", lambda pool: pool.region),
        Column("Image", lambda pool: pool.image),
        Column("Nodes", lambda pool: len(pool.nodes)),
        Column("Free CPUs", _free_cpus),
        Column("Free memory", _free_memory),
        Column("Free GPUs", lambda pool: f"{number(pool.free.gpu)} of {number(pool.total.gpu)}"),
    ],
    [
        Setting("region", "Region", "A label for where it is."),
        Setting("image", "Image", "On a cluster, the address of the image for training jobs that name none."),
    ],
    is_live=True,
)

flavors: Entries[Flavor] = Entries(
    "flavor",
    "A flavor is a named size for one replica.",
    lambda client: client.flavors,
    [
        Column("CPUs", lambda flavor: flavor.cpu),
        Column("Memory", lambda flavor: flavor.memory),
        Column("Scratch", lambda flavor: flavor.scratch),
        Column("GPUs", _share),
        Column("Node must have", _kind),
    ],
    [
        Setting("cpu", "CPUs", half=True),
        Setting("memory", "Memory", blank="Such as 64Gi", half=True),
        Setting("gpu", "GPUs", blank="0", half=True),
        Setting("scratch", "Scratch space", blank="Such as 200Gi", half=True),
        Setting("gpu_compute_percent", "Percent of each card's compute", blank="100", half=True),
        Setting("gpu_memory_percent", "Percent of each card's memory", blank="100", half=True),
        Setting("vendor", "Vendor", "Such as nvidia.", blank="Any", half=True),
        Setting("accelerator", "Accelerator", "A part of its name, such as H100.", blank="Any", half=True),
        Setting("architecture", "Architecture", "x86_64 or aarch64.", blank="Any", half=True),
    ],
    advice="With flavors, people choose a size by name in place of typing its numbers.",
    kept="Jobs that were submitted with it keep their sizes.",
)


async def nodes(visit: Visit) -> None:
    show_list(
        visit,
        "node",
        "The machines that run jobs, and what a job could be given on each now.",
        [
            Column("Name", lambda node: Text(node.name, note=_kind(node))),
            Column("State", lambda node: Badge(node.state.capitalize(), _NODE_TONES.get(node.state, "neutral"))),
            Column("Pool", lambda node: Text(node.pool, note=f"For {node.scenario}")),
            Column("Free CPUs", _free_cpus),
            Column("Free memory", _free_memory),
            Column("GPUs", _cards, wraps=True),
        ],
        lambda client: client.nodes.list().items,
        key=lambda node: node.name,
        buttons={},
        buttons_need=Role.ADMIN,
        advice="No node is in a pool that your tenant may use.",
        actions=_node_actions(visit) if visit.may(Role.ADMIN) else (),
        seconds=LIVE_SECONDS,
    )


def _indices(node: NodeStatus, state: str) -> list[int]:
    return [card.index for card in node.gpus if card.state == state]


def _cards(node: NodeStatus) -> Value:
    return [
        Badge(
            f"{state.replace('_', ' ').capitalize()}: " + ", ".join(f"#{index}" for index in _indices(node, state)),
            _CARD_TONES.get(state, "neutral"),
        )
        for state in sorted({card.state for card in node.gpus})
    ]


def _node_actions(visit: Visit) -> list[Action[NodeStatus]]:
    async def move(node: NodeStatus) -> None:
        settings = [
            Pick("pool", "Pool", "Running jobs stay where they are.", options=_POOLS),
            Pick("scenario", "Scenario", "Only a node for training takes jobs.", options=_SCENARIOS),
        ]
        await ask(
            visit,
            f"Edit the node {node.name}",
            "Save",
            settings,
            lambda client, values: client.nodes.update(node.name, **values),
            start=node.model_dump(),
            is_edit=True,
        )

    async def reserve(node: NodeStatus) -> None:
        def send(client: Client, values: Values) -> NodeStatus:
            wanted = set(values.get("reserve_gpus", ()))
            return client.nodes.update(node.name, reserve_gpus=[*wanted - before], reclaim_gpus=[*before - wanted])

        before, cards = set(_indices(node, "reserved")), {card.index: f"GPU {card.index}" for card in node.gpus}
        hint = "They are kept for other uses. A job that holds one keeps it until it ends."
        pick = Pick("reserve_gpus", "Reserved", hint, options=cards, many=True, blank="None")
        await ask(visit, f"Reserve GPUs of {node.name}", "Save", [pick], send, start={"reserve_gpus": sorted(before)})

    def switch(label: str, states: set[str], changes: Values, warning: str = "") -> Action[NodeStatus]:
        return change(
            visit,
            label,
            lambda node: f"the node {node.name}",
            lambda client, node: client.nodes.update(node.name, **changes),
            f"{label}ed",
            warning=warning,
            when=lambda node: node.state in states,
        )

    draining = "It takes no new job. Its jobs are stopped gracefully and queued again, with no retry spent."
    return [
        Action("Edit", move, lambda _: not visit.me.on_cluster),
        Action("Reserve GPUs", reserve, lambda node: bool(node.gpus) and not visit.me.on_cluster),
        switch("Cordon", {"ready", "unavailable"}, {"cordoned": True}),
        switch("Uncordon", {"cordoned", "draining"}, {"cordoned": False}),
        switch("Drain", {"ready", "cordoned", "unavailable"}, {"draining": True}, draining),
    ]
