"""Kubernetes's numbers and times, and what a pod takes of its node."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal

from trainshed.backends.kubernetes.names import CONTAINER, Object

_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}


def amounts(resources: Mapping[str, str] | None) -> Counter[str]:
    """CPUs in thousandths, and everything else whole."""
    pairs = (resources or {}).items()
    return Counter({name: math.ceil(_number(text) * (1000 if name == "cpu" else 1)) for name, text in pairs})


def _number(text: str) -> Decimal:
    match = re.fullmatch(r"([+-]?[\d.]+(?:[eE][+-]?\d+)?)([a-zA-Z]*)", str(text))
    return Decimal(match[1]) * _FACTORS[match[2]] if match else Decimal(0)


def requests_of(pod_spec: Object) -> Counter[str]:
    """As the scheduler counts: init containers run one after another, but sidecars stay."""

    def own(holder: Object) -> Counter[str]:
        return amounts((holder.get("resources") or {}).get("requests"))

    sidecars, peak = Counter[str](), Counter[str]()
    for container in pod_spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += own(container)
        else:
            peak |= sidecars + own(container)
    running = sum(map(own, pod_spec["containers"]), sidecars)
    return (running | peak | own(pod_spec)) + amounts(pod_spec.get("overhead"))


def memory_limit_bytes(pod: Object) -> int | None:
    """Of a pod as the cluster admitted it, since a LimitRange gives one to a job that states none."""
    own = next(each for each in pod["spec"]["containers"] if each["name"] == CONTAINER)
    return amounts(own.get("resources", {}).get("limits"))["memory"] or None


def seconds(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None
