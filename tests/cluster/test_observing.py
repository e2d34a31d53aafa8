"""What becomes of a replica in cases that a cluster of one healthy node cannot show. This needs no cluster."""

import json
from dataclasses import asdict

import pytest

from tests.cluster.builders import NODE, node_object
from trainshed.agent.records import State
from trainshed.backends.kubernetes.cache import Snapshot
from trainshed.backends.kubernetes.journal import Journal, PodNote
from trainshed.backends.kubernetes.nodes import read_node
from trainshed.backends.kubernetes.observing import Look
from trainshed.backends.kubernetes.reasons import ClusterEvent
from trainshed.backends.protocol import AttemptKey, Ending, LastWord, Phase, Unreachable
from trainshed.diagnosis.outcome import natural_outcome
from trainshed.jobfolder import stacks
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.kubernetes import KubernetesSettings

KEY, POD = AttemptKey("job", 1, ("worker-0",)), "job-job-1-worker-0"
SETTINGS = KubernetesSettings(namespace="a", claim="a")
HOUR = 3600


def pod(phase, node=NODE, terminated=None, waiting=None, **status):
    state = {"terminated": terminated} if terminated else {"waiting": waiting}
    containers = [{"name": "main", "state": state}] if terminated or waiting else []
    status |= {"phase": phase, "containerStatuses": containers}
    return {"metadata": {"name": POD}, "spec": {"nodeName": node} if node else {}, "status": status}


class Watcher:
    """Of a pod that was made at the time 100."""

    def __init__(self, root):
        self.folder = JobFolder(root, KEY.job_id)
        self.files = self.folder.replica(1, "worker-0")
        self.files.folder.mkdir(parents=True)
        self.journal = Journal(pods={"worker-0": PodNote(created_at=100, pull_timeout_seconds=HOUR)})

    def record(self, **state):
        self.files.state.write_text(json.dumps(asdict(State("boot", started_at=101)) | state))

    def ask_to_stop(self):
        (orders := self.folder.orders(1, "worker-0")).folder.mkdir(parents=True)
        orders.stop_request.touch()

    def look(self, pod, now=110, ready="True", event=None, since=0, fetch=None, boot="first"):
        """With `ready` None, the node has left the cluster."""
        events = {POD: [ClusterEvent(POD, event, "so it says", event != "Pulling", (0, ""))]} if event else {}
        nodes = {NODE: read_node(node_object(ready=ready, boot=boot))} if ready else {}
        cluster = Snapshot(nodes, {POD: pod} if pod else {}, {}, {}, events)
        look = Look(KEY, self.folder, self.journal, cluster, SETTINGS, fetch or (lambda _: pod), now, since)
        return look.observations()[0]


@pytest.fixture
def watcher(tmp_path):
    return Watcher(tmp_path)


@pytest.mark.parametrize("ready", ["Unknown", "False"])
def test_a_node_is_lost_after_two_minutes_in_which_the_cluster_could_be_heard(watcher, ready):
    assert watcher.look(pod("Running"), 219, ready).phase is Phase.ALIVE
    assert watcher.look(pod("Running"), 1100, ready, since=1000).phase is Phase.ALIVE
    seen = watcher.look(pod("Running"), 1120, ready, since=1000)
    assert (seen.phase, seen.ending) == (Phase.GONE, Ending.NODE_LOST)


def test_a_node_that_is_not_listed_has_two_minutes_from_then(watcher):
    endings = [watcher.look(pod("Running", node="new"), now).ending for now in (1000, 1119, 1120)]
    assert endings == [None, None, Ending.NODE_LOST]


def test_a_pod_that_the_cluster_fails_because_its_node_has_left_is_lost(watcher):
    """The cluster does so within a minute, and deletes the pod only in a second step."""
    watcher.record()
    assert watcher.look(pod("Failed"), ready=None).ending is Ending.NODE_LOST


@pytest.mark.parametrize(
    ("node", "ending"),
    [
        ({"ready": None}, Ending.NODE_LOST),
        ({"ready": "Unknown"}, Ending.NODE_LOST),
        ({"boot": "second"}, Ending.NODE_LOST),
        ({}, Ending.INTERRUPTED),
    ],
)
@pytest.mark.parametrize("last", [None, pod("Failed"), pod("Failed", terminated={"reason": "Unknown"})])
def test_a_node_that_fails_is_the_cause_although_a_peer_noticed_first(watcher, node, ending, last):
    watcher.record()
    watcher.look(pod("Running"))
    watcher.ask_to_stop()
    seen = watcher.look(last, 120, **node)
    assert (seen.phase, seen.ending) == (Phase.GONE, ending)


def test_an_end_that_was_seen_stands_whatever_then_becomes_of_the_node(watcher):
    watcher.record()
    killed = pod("Failed", terminated={"reason": "OOMKilled", "exitCode": 137})
    assert watcher.look(killed, ready=None).ending is Ending.OUT_OF_MEMORY
    watcher.record(finished=True, exit_code=3)
    assert watcher.look(None, ready=None).ending is Ending.EXITED


def test_a_gang_is_unplaced_after_two_minutes_if_the_cluster_still_says_so(watcher):
    def silence(name):
        raise Unreachable("It does not answer.")

    waiting = pod("Pending", node=None)
    assert watcher.look(waiting, 219).ending is None
    assert watcher.look(waiting, 220, fetch=lambda _: pod("Pending")).ending is None
    with pytest.raises(Unreachable):
        watcher.look(waiting, 220, fetch=silence)
    assert watcher.look(waiting, 220).ending is Ending.UNPLACED


@pytest.mark.parametrize(("event", "cause"), [("Pulling", "image_pull_failed"), ("DNSConfigForming", "start_failed")])
def test_a_slow_pull_has_the_whole_pull_timeout_and_no_more(watcher, event, cause):
    assert [watcher.look(pod("Pending"), now, event=event).ending for now in (110, HOUR)] == [None, None]
    seen = watcher.look(pod("Pending"), HOUR + 100, event=event)
    assert "image_pull_timeout" in seen.detail
    assert natural_outcome([seen], lambda _: "", HOUR + 200).diagnosis.cause == cause


@pytest.mark.parametrize(("event", "now"), [("Failed", 500), ("Pulling", HOUR + 100)])
def test_a_second_try_at_a_pull_is_not_cut_short(watcher, event, now):
    """The pod's status tells of the first try until the second is over."""
    waiting = pod("Pending", waiting={"reason": "ImagePullBackOff", "message": "connection reset"})
    assert watcher.look(waiting, 110, event="Failed").ending is None
    assert watcher.look(waiting, 499, event="Pulling").ending is None
    assert watcher.look(waiting, now, event=event).ending is Ending.START_FAILED


def test_an_injected_init_container_that_fails_is_named(watcher):
    added = [{"name": "mesh-init", "state": {"terminated": {"exitCode": 4}}}]
    seen = watcher.look(pod("Failed", waiting={"reason": "PodInitializing"}, initContainerStatuses=added))
    assert (seen.phase, seen.ending) == (Phase.GONE, Ending.START_FAILED)
    assert "mesh-init, failed with code 4" in seen.detail


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ({"reason": "Evicted", "message": "The node was low on resource: memory."}, Ending.EVICTED),
        ({"reason": "Evicted", "message": 'Usage of EmptyDir volume "shm" exceeds the limit "1Gi".'}, Ending.ABANDONED),
        ({"reason": "Terminated", "message": "Pod was terminated in response to imminent shutdown."}, Ending.EVICTED),
        ({"terminated": {"reason": "Unknown", "exitCode": 255}}, Ending.NODE_LOST),
        ({"terminated": {"reason": "OOMKilled", "exitCode": 137}}, Ending.OUT_OF_MEMORY),
    ],
)
def test_a_pod_that_its_node_ends_without_a_last_record(watcher, status, ending):
    watcher.record()
    seen = watcher.look(pod("Failed", **status))
    assert (seen.phase, seen.ending) == (Phase.GONE, ending)
    if ending is Ending.OUT_OF_MEMORY:
        assert "its node ran out of memory" in natural_outcome([seen], lambda _: "", 200).message


def test_a_record_that_the_job_has_spoilt_holds_up_nothing(watcher):
    ended = pod("Failed", terminated={"reason": "Error", "exitCode": 1})
    words = [{"junk": 1}, {"time": 1e99, "rank": [], "text": 7, "cause": None, "more": 1}]
    watcher.record(finished=True, exit_code=1, last_words=words)
    assert watcher.look(ended).last_words == (LastWord(110, None, "7"),)
    watcher.record(finished=True)
    assert (watcher.look(ended).ending, watcher.look(ended).exit_code) == (Ending.ABANDONED, 1)


def test_asking_for_stacks_follows_no_link_among_a_pods_records(watcher, tmp_path):
    watcher.record(finished=True)
    watcher.files.stacks_request.symlink_to(tmp_path / "elsewhere")
    assert stacks.ask_for_stacks({"worker-0": watcher.files}) == {"worker-0": "has already ended"}
    assert not (tmp_path / "elsewhere").exists()
