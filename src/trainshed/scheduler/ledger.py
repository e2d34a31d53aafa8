"""The room on each node of a pool, indexed so that a node that fits is found without looking at all of them."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trainshed.scheduler.amounts import Amount, total
from trainshed.scheduler.model import Demand, Gang, Node
from trainshed.scheduler.room import Room, idle_room


class Kind(NamedTuple):
    """What all the nodes of one gang have in common."""

    architecture: str
    vendor: str
    accelerator: str

    @staticmethod
    def of(node: Node) -> "Kind":
        return Kind(node.architecture.lower(), node.vendor.lower(), node.accelerator.lower())

    def mismatch(self, demand: Demand) -> str | None:
        """The name of the first thing that the demand wants otherwise."""
        if demand.architecture and demand.architecture.lower() != self.architecture:
            return "architecture"
        if demand.vendor and demand.vendor.lower() != self.vendor:
            return "vendor"
        if demand.accelerator and demand.accelerator.lower() not in self.accelerator:
            return "accelerator"
        return None

    def suits(self, gang: Gang) -> bool:
        return not any(self.mismatch(demand) for demand in gang)


_Entry = tuple[int, int, int, str]


def _entry(name: str, room: Room) -> _Entry:
    return room.gpu_percent, room.millicpus, max(room.memory_bytes, 0), name


class Ledger:
    def __init__(self, nodes: Iterable[Node], rooms: dict[str, Room] | None = None) -> None:
        """The nodes are idle unless `rooms` is given."""
        self.nodes = {node.name: node for node in nodes}
        self.rooms = {name: idle_room(node) if rooms is None else rooms[name] for name, node in self.nodes.items()}
        self.kind_of = {name: Kind.of(node) for name, node in self.nodes.items()}
        self.largest = largest_node(self.nodes.values())
        self._sorted: dict[Kind, list[_Entry]] = {kind: [] for kind in sorted(set(self.kind_of.values()))}
        for entry in sorted(_entry(name, room) for name, room in self.rooms.items()):
            self._sorted[self.kind_of[entry[3]]].append(entry)

    def kinds_for(self, gang: Gang) -> list[Kind]:
        return [kind for kind in self._sorted if kind.suits(gang)]

    def total(self) -> Amount:
        return total(Amount(*(max(part, 0) for part in room[:3])) for room in self.rooms.values())

    def set(self, name: str, room: Room) -> None:
        entries = self._sorted[self.kind_of[name]]
        del entries[bisect_left(entries, _entry(name, self.rooms[name]))]
        insort(entries, _entry(name, room))
        self.rooms[name] = room

    def fullest_first(self, kind: Kind, least: Amount) -> Iterator[str]:
        """The nodes that have at least this much. Runs of nodes that lack the same thing are jumped over."""
        entries = self._sorted[kind]
        position = bisect_left(entries, (least.gpu_percent,))
        while position < len(entries):
            gpu_percent, millicpus, memory_bytes, name = entries[position]
            if millicpus < least.millicpus:
                position = bisect_left(entries, (gpu_percent, least.millicpus), position)
            elif memory_bytes < least.memory_bytes:
                position = bisect_left(entries, (gpu_percent, millicpus, least.memory_bytes), position)
            else:
                yield name
                position += 1

    def emptiest_first(self, kind: Kind, least: Amount) -> Iterator[str]:
        entries = self._sorted[kind]
        position = len(entries) - 1
        while position >= 0 and entries[position][0] >= least.gpu_percent:
            gpu_percent, millicpus, memory_bytes, name = entries[position]
            if millicpus < least.millicpus:
                position = bisect_left(entries, (gpu_percent,))
            elif memory_bytes < least.memory_bytes:
                position = bisect_left(entries, (gpu_percent, millicpus))
            else:
                yield name
            position -= 1


def largest_node(nodes: Iterable[Node]) -> tuple[int, int]:
    """The most cards and the most millicpus that any of them has."""
    sizes = [(len(node.gpus), node.millicpus) for node in nodes]
    return max((cards for cards, _ in sizes), default=0), max((millicpus for _, millicpus in sizes), default=0)
