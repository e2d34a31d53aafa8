"""Short-lived pods by which the doctor learns what a job would meet. They lack a job's labels, so no server minds."""

import contextlib
import os
import secrets
import time
from dataclasses import dataclass
from enum import Enum, auto

from trainshed.backends.kubernetes import fates
from trainshed.backends.kubernetes.api import Api, Refused, path_of
from trainshed.backends.kubernetes.names import CONTAINER, VOLCANO_API, Object
from trainshed.backends.kubernetes.reasons import one_line, read_event, why_unplaced
from trainshed.spec.errors import TrainshedError
from trainshed.spec.kubernetes import KubernetesSettings

_LABELS = {"app.kubernetes.io/managed-by": "trainshed-doctor"}
_RESOURCES = {"cpu": "100m", "memory": "128Mi"}
_PLACING_SECONDS, _STARTING_SECONDS = 20, 90
_POLL_SECONDS = 0.25


class Stage(Enum):
    """How far a pod got."""

    REFUSED = auto()
    UNPLACED = auto()
    NOT_STARTED = auto()
    #: Nothing is wrong that the cluster knows of. Most likely the image is large.
    SLOW = auto()
    ENDED = auto()


@dataclass(frozen=True)
class Result:
    stage: Stage
    #: The cluster's words, or else the script's.
    message: str = ""
    exit_code: int | None = None
    node: str | None = None


class Trials:
    def __init__(self, api: Api, settings: KubernetesSettings) -> None:
        self._api, self._settings = api, settings
        self._made: list[str] = []

    def close(self) -> None:
        for path in self._made:
            with contextlib.suppress(TrainshedError):
                self._api.delete(path, grace_seconds=1)

    def pod(self, image: str, script: str = "true", **spec: object) -> Object:
        """As confined as a job's. What the script prints is the result's message."""
        container = {
            "name": CONTAINER,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["bash", "-c", f"exec >/dev/termination-log; {script}"],
            "resources": {"requests": _RESOURCES, "limits": _RESOURCES},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        identity = {"runAsUser": os.geteuid(), "runAsGroup": os.getegid(), "runAsNonRoot": os.geteuid() != 0}
        tolerations = [
            each.model_dump(exclude_none=True) | {"operator": each.operator or ("Equal" if each.value else "Exists")}
            for each in self._settings.tolerations
        ]
        common = {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "securityContext": identity | {"seccompProfile": {"type": "RuntimeDefault"}},
            "imagePullSecrets": [{"name": name} for name in self._settings.image_pull_secrets],
            # With the taints that by custom keep off only pods without a card, since a cluster may have no other node.
            "tolerations": [
                *tolerations,
                *({"key": f"{each}.com/gpu", "operator": "Exists"} for each in ("nvidia", "amd")),
            ],
            "containers": [container],
        }
        metadata = {"name": f"trainshed-doctor-{secrets.token_hex(4)}", "labels": _LABELS}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": common | spec}

    def admitted(self, pod: Object) -> Object:
        """As the cluster would change it. Makes nothing."""
        return self._api.call("POST", self._path("pods"), pod, {"dryRun": "All"})

    def refusal(self, pod: Object) -> str | None:
        try:
            self.admitted(pod)
        except Refused as error:
            return error.message
        return None

    def run(self, pod: Object, *, as_gang: bool = False) -> Result:
        name = pod["metadata"]["name"]
        try:
            if as_gang:  # in Volcano's own queue, since the server may never have run
                spec = {"minMember": 1, "queue": "default"}
                group = {"apiVersion": VOLCANO_API, "kind": "PodGroup", "metadata": pod["metadata"], "spec": spec}
                self._make("podgroups", group)
                pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": name}
                pod["spec"]["schedulerName"] = "volcano"
            self._make("pods", pod)
        except Refused as error:
            return Result(Stage.REFUSED, error.message)
        began = time.monotonic()
        while (result := self._look(name, time.monotonic() - began)) is None:
            time.sleep(_POLL_SECONDS)
        return result

    def _look(self, name: str, waited_seconds: float) -> Result | None:
        if (pod := self._api.get(self._path("pods", name))) is None:
            return Result(Stage.NOT_STARTED, "Someone deleted its pod.")
        node = pod["spec"].get("nodeName")
        if ended := fates.container_state(pod, "terminated"):
            if ended.get("reason") in ("StartError", "ContainerCannotRun"):
                return Result(Stage.NOT_STARTED, fates.without_record(ended)[1], node=node)
            return Result(Stage.ENDED, one_line(ended.get("message", "")), ended["exitCode"], node)
        if disrupted := fates.disruption(pod):
            return Result(Stage.NOT_STARTED, f"It was disturbed: {disrupted[1]}.", node=node)
        pages = self._api.list(self._path("events"), {"fieldSelector": f"involvedObject.name={name}"})
        told = filter(None, (read_event(item) for page in pages for item in page["items"] or ()))
        events = sorted(told, key=lambda event: event.order)
        if node is None:
            is_late = waited_seconds > min(_PLACING_SECONDS, self._settings.bind_timeout.total_seconds())
            return Result(Stage.UNPLACED, "; ".join(why_unplaced(None, [pod], events))) if is_late else None
        is_late = waited_seconds > min(_STARTING_SECONDS, self._settings.start_timeout.total_seconds())
        if (trouble := fates.trouble(pod, events)) is None:
            return Result(Stage.SLOW, node=node) if is_late else None
        # A job would wait for a registry to come back, but its administrator is to hear of it now.
        has_failed_to_pull = "Image" in fates.container_state(pod, "waiting").get("reason", "")
        return Result(Stage.NOT_STARTED, trouble[0], node=node) if is_late or has_failed_to_pull else None

    def _make(self, plural: str, item: Object) -> None:
        self._made.append(self._path(plural, item["metadata"]["name"]))
        self._api.create(self._path(plural), item)

    def _path(self, plural: str, name: str | None = None) -> str:
        return path_of(plural, self._settings.namespace, name)
