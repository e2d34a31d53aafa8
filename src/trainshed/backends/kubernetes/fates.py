"""What a pod's status means for its replica. Pure functions."""

from collections.abc import Sequence

from trainshed.agent.container.pull_errors import is_permanent, registry_advice
from trainshed.backends.kubernetes.names import CONTAINER, Object
from trainshed.backends.kubernetes.reasons import ClusterEvent, condition, one_line
from trainshed.backends.protocol import Ending

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable")
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_SET_UP_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
#: Reasons of events. Other warnings, as about a node's DNS settings, keep no pod from starting.
_OBSTACLES = (
    *("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "FailedCreatePodContainer"),
    *("NetworkNotReady", "Failed"),
)
#: Of a container whose node does not know what became of it.
_UNKNOWN_ENDS = ("Unknown", "ContainerStatusUnknown")
_ENDED = ("Succeeded", "Failed")
#: The cluster gives these when it takes the pod of a node that has stopped answering.
_NODE_FAILURES = ("DeletionByTaintManager", "DeletionByPodGC")


def container_state(pod: Object, kind: str) -> Object:
    """`kind` is waiting, running or terminated. Empty unless it is in that state."""
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((each.get("state", {}).get(kind, {}) for each in statuses if each["name"] == CONTAINER), {})


def has_ended(pod: Object) -> bool:
    """Not by the container's state: the kubelet tells of an eviction only with the last phase."""
    # A container that a cluster injected may outlive ours, and so keep the phase from ever changing.
    has_others = len(pod.get("status", {}).get("containerStatuses", ())) > 1
    return pod.get("status", {}).get("phase") in _ENDED or (has_others and bool(container_state(pod, "terminated")))


def was_end_seen(terminated: Object) -> bool:
    """By the container's node."""
    return bool(terminated) and terminated.get("reason") not in _UNKNOWN_ENDS


def is_pending(pod: Object) -> bool:
    return bool(pod.get("status", {}).get("phase") == "Pending")


def is_being_deleted(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_given_up(pod: Object) -> bool:
    """Its kubelet evicted it, or did not admit it."""
    return pod.get("status", {}).get("phase") == "Failed" and bool(pod["status"].get("reason"))


def disruption(pod: Object) -> tuple[Ending, str] | None:
    """How the cluster ended a pod that Trainshed did not ask to stop."""
    status, target = pod.get("status", {}), condition(pod, "DisruptionTarget")
    if is_given_up(pod):
        message = one_line(status.get("message") or status["reason"])
        if status["reason"] == "Evicted" and "exceed" in message and "limit" in message:  # it would only do so again
            return Ending.ABANDONED, f"it used more space than it may: {message}"
        return Ending.EVICTED, f"its node gave up its pod: {message}"
    if not is_being_deleted(pod):
        return None
    if target.get("status") != "True":
        return Ending.EVICTED, "its pod was deleted"
    ending = Ending.NODE_LOST if target.get("reason") in _NODE_FAILURES else Ending.EVICTED
    return ending, f"the cluster evicted its pod: {one_line(target.get('message') or target.get('reason', ''))}"


def trouble(pod: Object, events: Sequence[ClusterEvent]) -> tuple[str, bool] | None:
    """Why a placed pod does not start, and whether waiting is pointless. `events` are its own, oldest first."""
    if has_ended(pod) and container_state(pod, "waiting"):
        for added in pod["status"].get("initContainerStatuses", ()):
            if code := added.get("state", {}).get("terminated", {}).get("exitCode"):
                cause = f"A container that the cluster added to its pod, {added['name']}, failed with code {code}."
                return f"{cause} An administrator must mend it, or keep it out of this namespace.", True
    if not pod["spec"].get("nodeName") or not is_pending(pod):
        return None
    waiting = container_state(pod, "waiting")
    reason, message = waiting.get("reason"), one_line(waiting.get("message", ""))
    if reason in (*_PULL_FAILURES, *_HOPELESS):
        # While it backs off, the registry's words may be only in an event.
        told = [event.message for event in events if event.message.startswith("Failed to pull image")]
        message = told[-1] if told and reason == "ImagePullBackOff" else message
        sentence = f"Cannot pull the image: {message}. {registry_advice(message)}"
        return sentence, reason in _HOPELESS or is_permanent(message)
    if reason in _SET_UP_FAILURES:
        return f"The node could not make its container: {message}.", False
    if events and events[-1].reason in _OBSTACLES:
        return f"Its pod could not be set up ({events[-1].reason}): {events[-1].message}.", False
    return None


def is_pulling(events: Sequence[ClusterEvent]) -> bool:
    """Meanwhile the pod's status still tells of an earlier try's failure."""
    return bool(events) and events[-1].reason == "Pulling"


def stalled(events: Sequence[ClusterEvent]) -> str:
    """For a placed pod that neither starts nor fails."""
    late = "within the server's `image_pull_timeout`"
    if is_pulling(events):
        return f"Cannot pull the image {late}. Check that the registry is up and that the nodes can reach it."
    return f"Its node did not start its pod {late}." + (f" It last said: {events[-1].message}." if events else "")


def without_record(terminated: Object) -> tuple[Ending, str]:
    """For a container that ended without its supervisor's last word, and that nobody disturbed."""
    message = one_line(terminated.get("message", "")[-500:])
    if terminated.get("reason") in ("StartError", "ContainerCannotRun"):
        lacks_bash = "bash" in message and "not found" in message
        cause = "The image has no bash, which it needs" if lacks_bash else f"The node could not run it: {message}"
        return Ending.START_FAILED, f"{cause}."
    if terminated.get("reason") in _UNKNOWN_ENDS:
        return Ending.NODE_LOST, "its node was restarted"
    return (
        Ending.ABANDONED,
        f"its supervisor ended with code {terminated.get('exitCode')}{f': {message}' * bool(message)}",
    )
