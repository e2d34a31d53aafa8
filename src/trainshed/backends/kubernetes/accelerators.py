"""How each stack of drivers offers its cards, and how a pod asks for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from trainshed.scheduler.model import WHOLE_CARD_PERCENT, Node, Slot

#: An administrator sets these on a node whose stack does not say, or says wrongly.
CARDS_LABEL, MEMORY_LABEL, NAME_LABEL = "trainshed/gpu-count", "trainshed/gpu-memory-mib", "trainshed/accelerator"
NAME_LABELS = (NAME_LABEL, "nvidia.com/gpu.product", "amd.com/gpu.product-name")

_HAMI_ANNOTATION = "hami.io/node-nvidia-register"
_VGPU_ANNOTATION = "volcano.sh/node-vgpu-register"
_ASCEND = re.compile(r"huawei\.com/Ascend[0-9A-Za-z]+")
_MIB = 2**20


@dataclass(frozen=True)
class Stack:
    vendor: str
    cards: str
    #: Those that can share a card take megabytes or a percentage of its memory, and a percentage of its compute.
    memory: str | None = None
    compute: str | None = None


NVIDIA = Stack("nvidia", "nvidia.com/gpu")
HAMI = Stack("nvidia", "nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpucores")
VOLCANO_VGPU = Stack("nvidia", "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory", "volcano.sh/vgpu-cores")
AMD = Stack("amd", "amd.com/gpu")


@dataclass(frozen=True)
class Cards:
    stack: Stack
    count: int
    name: str
    memory_bytes: int | None


def cards_of(allocatable: Mapping[str, int], labels: Mapping[str, str], annotations: Mapping[str, str]) -> Cards | None:
    ascend = [Stack("ascend", name) for name in sorted(allocatable) if _ASCEND.fullmatch(name)]
    stacks = (VOLCANO_VGPU, HAMI if _HAMI_ANNOTATION in annotations else NVIDIA, AMD, *ascend)
    if (stack := next((each for each in stacks if allocatable.get(each.cards)), None)) is None:
        return None
    count, name = allocatable[stack.cards], stack.cards.partition("/")[2] if stack.vendor == "ascend" else ""
    if stack.memory:  # such a stack offers each card several times over
        register = annotations.get(_HAMI_ANNOTATION if stack is HAMI else _VGPU_ANNOTATION, "")
        listed = len(set(re.findall(r"GPU-[0-9a-f-]+", register)))
        count = listed or _whole(labels, "nvidia.com/gpu.count") or count
    memory_mib = _whole(labels, MEMORY_LABEL) or _whole(labels, "nvidia.com/gpu.memory")
    name = next((labels[label] for label in NAME_LABELS if label in labels), name)
    return Cards(stack, _whole(labels, CARDS_LABEL) or count, name, memory_mib * _MIB or None)


def card_resources(slot: Slot, node: Node, stack: Stack | None) -> dict[str, str]:
    if not slot.gpus or stack is None:
        return {}
    asked = {stack.cards: len(slot.gpus)}
    if stack.memory and stack.compute:
        asked[stack.compute] = slot.gpu_compute_percent
        # A label's figure may be a little above what the stack has, so a whole card is asked for by percentage.
        if node.gpu_memory_bytes and slot.gpu_memory_percent < WHOLE_CARD_PERCENT:
            asked[stack.memory] = node.gpu_memory_bytes // _MIB * slot.gpu_memory_percent // WHOLE_CARD_PERCENT
        else:
            asked[f"{stack.memory}-percentage"] = slot.gpu_memory_percent
    return {name: str(amount) for name, amount in asked.items()}


def _whole(labels: Mapping[str, str], name: str) -> int:
    text = labels.get(name, "")
    return int(text) if text.isdecimal() else 0
