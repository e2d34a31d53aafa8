"""Why a gang waits, from objects that a real Volcano left. This needs no cluster."""

import pytest

from trainshed.backends.kubernetes.reasons import read_event, why_unplaced


def reasons(recorded, moment, gang, *, with_events=True):
    (group,) = recorded(moment, "PodGroup", gang)
    events = filter(None, map(read_event, recorded(moment, "Event"))) if with_events else ()
    pods = recorded(moment, "Pod", gang)
    assert pods
    return why_unplaced(group, pods, events)


def test_the_plainest_cause_comes_first_and_each_is_told_once(recorded):
    cause, consequence = reasons(recorded, "waiting", "b")
    assert cause == "resource in cluster is overused"
    assert consequence.startswith("2/2 tasks in gang unschedulable: pod group is not ready, 2 Pending, 2 minAvailable")


def test_what_kept_a_gang_out_of_its_queue_is_not_told_once_it_is_in(recorded):
    (group,) = recorded("waiting", "PodGroup", "b")
    group = group | {"status": group["status"] | {"phase": "Inqueue"}}
    events = filter(None, map(read_event, recorded("waiting", "Event")))
    assert why_unplaced(group, recorded("waiting", "Pod", "b"), events) == reasons(recorded, "waiting", "b")[1:]


def test_the_reason_outlasts_its_events(recorded):
    assert reasons(recorded, "waiting", "b", with_events=False) == reasons(recorded, "waiting", "b")[1:]


@pytest.mark.parametrize(("moment", "gang"), [("waiting", "a"), ("finished", "a"), ("finished", "b")])
def test_a_gang_that_was_placed_has_no_reason_though_its_old_condition_stays(recorded, moment, gang):
    assert reasons(recorded, moment, gang) == []
