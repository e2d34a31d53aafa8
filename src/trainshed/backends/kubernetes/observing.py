"""Puts the cluster's facts about an attempt together with its supervisors' records."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

from trainshed.agent.records import State
from trainshed.backends.kubernetes import fates
from trainshed.backends.kubernetes.cache import Snapshot
from trainshed.backends.kubernetes.journal import Fate, Journal, PodNote
from trainshed.backends.kubernetes.names import Object, group_name, pod_name
from trainshed.backends.kubernetes.quantities import seconds
from trainshed.backends.kubernetes.reasons import why_unplaced
from trainshed.backends.kubernetes.records import is_supervised, read_state
from trainshed.backends.protocol import AttemptKey, Ending, Observation, Phase
from trainshed.backends.states import finished
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.units import format_duration

CLUSTER_PREFIX = "Cluster: "

_KILLED = 128 + signal.SIGKILL
#: These say nothing that the job's own events do not.
_ROUTINE = ("Created", "Started", "Killing")
#: A pod that was deleted by force is killed within seconds. A lock that outlasts this is a dead node's.
_LINGER_SECONDS = 60
#: In a large gang, only warnings are told of the other pods.
_PODS_TOLD = 4


@dataclass(frozen=True)
class Look:
    """One look at one attempt. It adds what it learns to the journal."""

    key: AttemptKey
    folder: JobFolder
    journal: Journal
    cluster: Snapshot
    settings: KubernetesSettings
    #: Asks the API server for a pod, since the cache may not have heard of a new one yet.
    fetch: Callable[[str], Object | None]
    now: float
    current_since: float

    def observations(self) -> list[Observation]:
        self._tell_events()
        first, *others = map(self._observe, self.key.replicas)
        for line in first.progress[self.journal.progress_lines :]:
            self.journal.tell(line)
            self.journal.progress_lines += 1
        return [replace(first, progress=tuple(self.journal.lines)), *others]

    def _tell_events(self) -> None:
        told = set(self.journal.lines)
        subjects = {group_name(self.key): "the gang"} | {pod_name(self.key, name): name for name in self.key.replicas}
        for position, (subject, label) in enumerate(subjects.items()):
            for event in self.cluster.events.get(subject, ()):
                line = f"{CLUSTER_PREFIX}{label}: {event.reason}: {event.message}."
                if event.reason not in _ROUTINE and (event.is_warning or position <= _PODS_TOLD) and line not in told:
                    told.add(line)
                    self.journal.tell(line)

    def _observe(self, name: str) -> Observation:
        files, note = self.folder.replica(self.key.number, name), self.journal.pods.get(name)
        pod = self.cluster.pods.get(pod_name(self.key, name))
        if note is None:
            if pod is None and not files.state.exists():
                return Observation(name, Phase.ABSENT)
            created_at = seconds(pod["metadata"]["creationTimestamp"]) if pod else None
            note = self.journal.pods[name] = PodNote(created_at=created_at or 0)
        if pod is None and note.vanished_at is None and (pod := self.fetch(pod_name(self.key, name))) is None:
            note.vanished_at = self.now
        # The lock before the record: a supervisor writes its last one before it lets go.
        lingers = pod is None and self.now < (note.vanished_at or 0) + _LINGER_SECONDS and is_supervised(files)
        terminated = fates.container_state(pod, "terminated") if pod else {}
        state = read_state(files, terminated.get("message", ""), note.created_at, self.now)
        note.node = pod["spec"].get("nodeName") if pod else note.node

        was_asked = self.folder.orders(self.key.number, name).stop_request.exists()
        is_over = fates.has_ended(pod) if pod else not lingers
        is_lost = self._is_node_lost(note) and not (pod and is_over)
        # Before the time is up, the cluster may clear away the pods of a node that has left, or that has restarted.
        is_unexplained = is_over and not fates.was_end_seen(terminated) and not (state and state.finished)
        is_lost |= self._has_node_failed(note) and is_unexplained
        has_own_end = state is not None and state.finished and not state.interrupted
        # A peer may fail, and the gang be stopped, before the cluster tells what became of this pod.
        is_given_up = pod is not None and fates.is_given_up(pod)
        if note.fate is None and not has_own_end and (is_lost or is_given_up or not was_asked):
            found = (Ending.NODE_LOST, f"its node, {note.node}, was lost") if is_lost else self._fate(name, pod, note)
            note.fate = Fate.of(*found, self.now) if found else None

        is_gone = is_lost or is_over
        seen = Observation(name, Phase.GONE if is_gone else Phase.ALIVE, node=note.node)
        seen = replace(seen, progress=tuple(state.progress), started_at=state.started_at) if state else seen
        if note.fate is not None and not has_own_end:
            ended_at = max(note.fate.at, (state and state.ended_at) or 0)
            return replace(seen, ending=Ending[note.fate.ending], detail=note.fate.detail, ended_at=ended_at)
        return self._ended(seen, state, terminated, was_asked=was_asked) if is_gone else seen

    def _ended(self, seen: Observation, state: State | None, terminated: Object, *, was_asked: bool) -> Observation:
        if state is not None and state.finished:
            seen = finished(seen, state)
        else:
            ending, detail = (Ending.INTERRUPTED, "") if was_asked else fates.without_record(terminated)
            if ending is Ending.ABANDONED and seen.started_at is None:
                ending, detail = Ending.START_FAILED, f"{detail[0].upper()}{detail[1:]}."
            exit_code = None if seen.started_at is None else terminated.get("exitCode") or _KILLED
            ended_at = seconds(terminated.get("finishedAt")) or self.now
            ended_at = min(max(ended_at, seen.started_at or self.journal.pods[seen.replica].created_at), self.now)
            seen = replace(seen, ending=ending, detail=detail, exit_code=exit_code, ended_at=ended_at)
        # Under cgroup v2 the kernel kills the supervisor too.
        if terminated.get("reason") == "OOMKilled" and seen.exit_code != 0 and seen.ending is not Ending.INTERRUPTED:
            limit_bytes = self.journal.pods[seen.replica].memory_limit_bytes
            seen = replace(seen, memory_used_bytes=limit_bytes, memory_limit_bytes=limit_bytes)
            return replace(seen, ending=Ending.OUT_OF_MEMORY, detail="", exit_code=seen.exit_code or _KILLED)
        return seen

    def _fate(self, name: str, pod: Object | None, note: PodNote) -> tuple[Ending, str] | None:
        if pod is None:
            return Ending.EVICTED, "its pod was deleted"
        if disrupted := fates.disruption(pod):
            return disrupted
        if note.node is None:
            is_late = self._has_passed(note.created_at, self.settings.bind_timeout.total_seconds())
            # A watch can be silent for a minute before it is known to be dead.
            is_unplaced = is_late and not (self.fetch(pod_name(self.key, name)) or pod)["spec"].get("nodeName")
            return (Ending.UNPLACED, self._why_unplaced(pod)) if is_unplaced else None
        events = self.cluster.events.get(pod_name(self.key, name), ())
        if (trouble := fates.trouble(pod, events)) is None:
            note.troubled_since = None
        else:
            (message, is_hopeless), note.troubled_since = trouble, note.troubled_since or self.now
            is_late = self._has_passed(note.troubled_since, self.settings.start_timeout.total_seconds())
            if is_hopeless or (is_late and not fates.is_pulling(events)):
                return Ending.START_FAILED, message
            if not is_late:
                return None
        limit_seconds = note.pull_timeout_seconds
        is_stalled = limit_seconds and fates.is_pending(pod) and self._has_passed(note.created_at, limit_seconds)
        return (Ending.START_FAILED, fates.stalled(events)) if is_stalled else None

    def _why_unplaced(self, pod: Object) -> str:
        who, reasons = scheduler_of(pod), scheduler_reasons(self.key, self.cluster)
        why = f": {'; '.join(reasons)}" if reasons else ", and gave no reason. An administrator must see that it runs"
        return f"{who} did not place it within {format_duration(self.settings.bind_timeout)}{why}"

    def _is_node_lost(self, note: PodNote) -> bool:
        if note.node is None:
            return False
        # Nodes and pods come by different watches, so a new node may be heard of after its first pod.
        node = self.cluster.nodes.get(note.node)
        note.node_unknown_since = (note.node_unknown_since or self.now) if node is None else None
        since = note.node_unknown_since if node is None else node.unready_since
        return since is not None and self._has_passed(since, self.settings.node_timeout.total_seconds())

    def _has_node_failed(self, note: PodNote) -> bool:
        """For however short a time."""
        if note.node is None or (node := self.cluster.nodes.get(note.node)) is None:
            return note.node is not None
        note.boot_id = note.boot_id or node.boot_id
        return node.unready_since is not None or node.boot_id != note.boot_id

    def _has_passed(self, since: float, limit_seconds: float) -> bool:
        return self.now >= max(since, self.current_since) + limit_seconds


def scheduler_of(pod: Object) -> str:
    return "Volcano" if pod["spec"].get("schedulerName") == "volcano" else "The cluster's scheduler"


def scheduler_reasons(key: AttemptKey, cluster: Snapshot) -> list[str]:
    names = [pod_name(key, replica) for replica in key.replicas]
    pods = [cluster.pods[name] for name in names if name in cluster.pods]
    events = [event for name in (group_name(key), *names) for event in cluster.events.get(name, ())]
    return why_unplaced(cluster.groups.get(group_name(key)), pods, events)
