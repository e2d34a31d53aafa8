"""The cluster's events, and its scheduler's own words for why a gang waits. Pure functions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trainshed.backends.kubernetes.names import Object
from trainshed.backends.kubernetes.quantities import seconds

_MAX_CHARACTERS = 1000
_MAX_REASONS = 5
#: Volcano says so of each pod that is not the gang's problem.
_WOULD_FIT = "can possibly be assigned to"


@dataclass(frozen=True)
class ClusterEvent:
    #: The name of the pod or the PodGroup.
    subject: str
    reason: str
    message: str
    is_warning: bool
    #: By its last time, which has whole seconds only, and then by its name, which holds its first.
    order: tuple[float, str]


def read_event(item: Object) -> ClusterEvent | None:
    subject = item.get("involvedObject", {})
    if subject.get("kind") not in ("Pod", "PodGroup"):
        return None
    stamp = (item.get("series") or {}).get("lastObservedTime") or item.get("lastTimestamp") or item.get("eventTime")
    order = int(seconds(stamp) or 0), item["metadata"]["name"].rpartition(".")[2]
    message = one_line(item.get("message", ""))
    return ClusterEvent(subject["name"], item.get("reason", ""), message, item.get("type") == "Warning", order)


def one_line(text: str) -> str:
    """A registry, for one, chooses some of these words."""
    printable = "".join(character if character.isprintable() else " " for character in text[:_MAX_CHARACTERS])
    return " ".join(printable.split()).rstrip(".")


def condition(item: Object, kind: str) -> Object:
    """Empty if there is none."""
    return next((each for each in item.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def why_unplaced(group: Object | None, pods: Sequence[Object], events: Iterable[ClusterEvent]) -> list[str]:
    """Empty once every pod has a node. Volcano's `reason` is always NotEnoughResources, so only messages count."""
    waiting = [pod for pod in pods if not pod["spec"].get("nodeName")]
    if not waiting:
        return []
    # Old conditions stay true, so only the newest one counts.
    conditions = (group or {}).get("status", {}).get("conditions", ())
    newest: Object = max(conditions, key=lambda each: seconds(each.get("lastTransitionTime")) or 0, default={})
    # The plainest cause, such as a full queue, is told only by an event of the type Normal.
    # Nothing takes that back once the group has been let into its queue, so its events count only until then.
    held_back = [group] if group and group.get("status", {}).get("phase", "Pending") == "Pending" else []
    names = {item["metadata"]["name"] for item in (*waiting, *held_back)}
    told = [each for each in events if each.subject in names and each.reason in ("Unschedulable", "FailedScheduling")]
    latest = {(each.subject, each.is_warning): each for each in sorted(told, key=lambda each: each.order)}
    messages = [
        *(event.message for event in sorted(latest.values(), key=lambda each: each.is_warning)),
        newest.get("message", "") if newest.get("type") == "Unschedulable" else "",
        *(condition(pod, "PodScheduled").get("message", "") for pod in waiting),
    ]
    lines = (one_line(message) for message in messages if _WOULD_FIT not in message)
    return list(dict.fromkeys(filter(None, lines)))[:_MAX_REASONS]
