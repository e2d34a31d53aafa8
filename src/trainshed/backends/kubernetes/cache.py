"""All that the back end knows of the cluster. Watches feed it, so looking costs no request."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from trainshed.backends.kubernetes.api import Api, path_of
from trainshed.backends.kubernetes.mirror import Mirror
from trainshed.backends.kubernetes.names import INSTALLATION, Object
from trainshed.backends.kubernetes.nodes import ClusterNode, read_node, read_workload, with_workloads
from trainshed.backends.kubernetes.reasons import ClusterEvent, read_event
from trainshed.backends.protocol import Unreachable
from trainshed.scheduler.model import Node
from trainshed.spec.kubernetes import KubernetesSettings

_FIRST_ANSWER_SECONDS = 30
_HOLDING_RESOURCES = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


@dataclass(frozen=True)
class Snapshot:
    """By name. Events are by the name of their subject."""

    nodes: dict[str, ClusterNode]
    pods: dict[str, Object]
    services: dict[str, Object]
    groups: dict[str, Object]
    events: dict[str, list[ClusterEvent]]


class Cache:
    def __init__(self, api: Api, settings: KubernetesSettings, installation: str, wake: Callable[[], None]) -> None:
        namespace, ours = settings.namespace, {"labelSelector": f"{INSTALLATION}={installation}"}
        self._scheduler = settings.scheduler
        self._nodes = Mirror(api, path_of("nodes"), {}, read_node, wake)
        workload = partial(read_workload, installation)
        self._workloads = Mirror(api, path_of("pods"), {"fieldSelector": _HOLDING_RESOURCES}, workload, wake)
        self._pods = Mirror(api, path_of("pods", namespace), ours, _lean, wake)
        # The controller's tick finds these soon enough.
        self._services = Mirror(api, path_of("services", namespace), ours, _lean, _nothing)
        self._events = Mirror(api, path_of("events", namespace), {}, read_event, _nothing)
        self._mirrors: list[Mirror[Any]] = [self._nodes, self._workloads, self._pods, self._services, self._events]
        self._groups: Mirror[Object] | None = None
        if settings.scheduler != "default":
            self._groups = Mirror(api, path_of("podgroups", namespace), ours, _lean, _nothing, is_optional=True)
            self._mirrors.append(self._groups)
        self._known_nodes: tuple[object, list[Node]] = None, []
        self._snapshot: tuple[object, Snapshot] | None = None
        give_up_at = time.monotonic() + _FIRST_ANSWER_SECONDS
        for mirror in self._mirrors:
            mirror.has_tried.wait(max(give_up_at - time.monotonic(), 0))

    def close(self) -> None:
        for mirror in self._mirrors:
            mirror.close()

    @property
    def problem(self) -> str | None:
        if problem := next(filter(None, (mirror.problem for mirror in self._mirrors)), None):
            return problem
        if self._scheduler == "volcano" and not self.has_volcano:
            return "The cluster has no Volcano. Install it, or set `kubernetes.scheduler` to `default`."
        return None

    @property
    def current_since(self) -> float:
        """Time limits start afresh after an outage, during which the cluster could not act either."""
        return max(mirror.current_since for mirror in self._mirrors)

    @property
    def has_volcano(self) -> bool:
        return self._groups is not None and self._groups.is_installed

    def require_current(self) -> None:
        if (problem := self.problem) is not None:
            raise Unreachable(problem)

    def nodes(self) -> list[Node]:
        """As last seen, if the cluster does not answer."""
        if self._known_nodes[0] != (generation := (self._nodes.generation, self._workloads.generation)):
            self._known_nodes = generation, with_workloads(self._nodes.items(), self._workloads.items())
        return self._known_nodes[1]

    def snapshot(self) -> Snapshot:
        generation = [mirror.generation for mirror in self._mirrors if mirror is not self._workloads]
        if (known := self._snapshot) is None or known[0] != generation:
            events = defaultdict(list)
            for event in sorted(self._events.items(), key=lambda each: each.order):
                events[event.subject].append(event)
            nodes = {each.node.name: each for each in self._nodes.items()}
            fresh = Snapshot(
                nodes, _by_name(self._pods), _by_name(self._services), _by_name(self._groups), dict(events)
            )
            known = self._snapshot = generation, fresh
        return known[1]


def _by_name(mirror: Mirror[Object] | None) -> dict[str, Object]:
    return {item["metadata"]["name"]: item for item in mirror.items()} if mirror else {}


def _lean(item: Object) -> Object:
    metadata = {key: value for key, value in item["metadata"].items() if key not in ("managedFields", "annotations")}
    spec = {key: value for key, value in item.get("spec", {}).items() if key in ("nodeName", "schedulerName")}
    return {"metadata": metadata, "spec": spec, "status": item.get("status", {})}


def _nothing() -> None:
    pass
