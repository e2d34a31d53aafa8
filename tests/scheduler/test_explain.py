from dataclasses import replace

import pytest

from tests.scheduler.builders import cluster, job, node, placements, running, singles
from trainshed.scheduler.explain import explain, node_verdicts
from trainshed.scheduler.model import Pool, Queue


def why(state, *waiting, viewer="lab"):
    """Explains the last of the waiting jobs."""
    return explain(state, waiting, waiting[-1].job_id, viewer_tenant=viewer)


def test_a_gpu_used_outside_the_platform_gets_no_job_and_the_explanation_says_so():
    state = cluster([node(gpus=2, busy_gpus=frozenset({0}))])
    waiting = job("first"), job("second")
    assert {name: slots[0].gpus for name, slots in placements(state, *waiting).items()} == {"first": (1,)}
    for told in (why(state, *waiting), why(state, job("both", 2))):
        assert told.cause == "gpu_used_outside"
        assert "On node 'box', GPU 0 is in use outside the platform." in told.evidence
        assert told.nodes[0].reason == "short of 1 GPU; GPU 0 is in use outside the platform"


def test_it_says_what_is_short_who_holds_it_and_what_would_start_it():
    state = cluster(holders=singles("old", [0, 1], user="bob", priority=3), queues=[Queue("a")])
    told = why(state, job("gang", replicas=4))
    assert (told.cause, told.place_in_line) == ("resources_in_use", 1)
    assert told.summary == "It is short of 2 GPUs: it needs 4 GPUs, with 2 GPUs free."
    assert told.evidence == ["Job old0 of bob holds 1 GPU.", "Job old1 of bob holds 1 GPU."]
    assert told.advice == ["Set `min_available` to 2."]


@pytest.mark.parametrize(
    ("request_", "advice"),
    [
        (job("j", 4), "Ask for 3 GPUs."),
        (job("j", 4, cpus=16), "Ask for 3 GPUs and 12 CPUs."),
        (job("j", 0, cpus=16), "Ask for 15 CPUs."),
        (job("j", 0, memory=2**36), "Ask for 32 GiB of memory."),
        (job("j", 4), "Raise its priority to high: it would preempt 1 job and then start."),
    ],
)
def test_advice(request_, advice):
    assert advice in why(cluster(holders=singles("old", [0], memory=2**35)), request_).advice


def test_a_quota_is_named_and_so_is_a_queue_with_room():
    queues = [Queue("a", max_gpus=2), Queue("b"), Queue("theirs", tenants=frozenset({"rival"}))]
    told = why(cluster(holders=singles("old", [0, 1], priority=3), queues=queues), job("j"))
    assert told.cause == "quota_in_use"
    assert "short of 1 GPU: it allows 2 GPUs, its jobs hold 2 GPUs" in told.summary
    assert told.advice == ["Use the queue 'b'."]


def test_a_larger_job_ahead_is_named():
    told = why(cluster(holders=singles("old", [0])), job("large", 4), job("small"))
    assert (told.cause, told.place_in_line) == ("kept_for_job_ahead", 2)
    assert told.evidence == ["Job large of ann is ahead and needs 4 GPUs and 1 CPU."]
    assert "Raise its priority to high." in told.advice


def test_the_place_in_line_counts_turns_between_users_of_its_own_queue():
    state = cluster(holders=singles("old", range(4), queue="c"), queues=[Queue("a"), Queue("c", reclaimable=False)])
    waiting = job("elsewhere", queue="c"), job("ann1"), job("ann2"), job("bob1", user="bob")
    assert why(state, *waiting).place_in_line == 2


@pytest.mark.parametrize(("evicted_for", "cause"), [("j", "preempting"), (None, "awaiting_stops")])
def test_jobs_that_are_still_stopping_are_named(evicted_for, cause):
    told = why(cluster(holders=[running(job("old", 4), 0, 1, 2, 3, stopping=True, evicted_for=evicted_for)]), job("j"))
    assert (told.cause, told.evidence) == (cause, ["Job old of ann holds 4 GPUs and 1 CPU and is stopping."])


@pytest.mark.parametrize(
    ("state", "cause", "words"),
    [
        (cluster(), "starting", "about to start"),
        (cluster([node(cordoned=True)]), "node_cordoned", "Node 'box' is cordoned."),
        (cluster([node(reserved_gpus=frozenset({3}))], singles("old", [0, 1])), "gpu_reserved", "GPU 3 is reserved"),
        (cluster([node(reserved_gpus=frozenset({1, 2, 3}))]), "too_large", "GPUs 1, 2, 3 are reserved"),
        (cluster([node(scenario="inference")]), "no_training_node", "marked for inference"),
        (cluster(queues=[Queue("b")]), "queue_unavailable", "has no queue 'a'"),
        (cluster(queues=[Queue("a", max_gpus=1)]), "over_quota", "since it was submitted. Queue 'a' allows 1 GPU"),
        (cluster(pools=[Pool("default", frozenset({"rival"}))]), "pool_unavailable", "runs in no pool"),
    ],
)
def test_what_an_administrator_has_changed_is_named(state, cause, words):
    told = why(state, job("j", 2))
    assert told.cause == cause
    assert words in " ".join([told.summary, *told.evidence])


def test_other_tenants_are_only_a_sum_except_to_an_administrator():
    theirs = {"tenant": "secret", "user": "secret-user", "queue": "secret-queue"}
    state = cluster(
        [node(), node("secret-node", pool="secret-pool")],
        singles("secret-job", [0, 1, 2], **theirs) + singles("own", [3]),
        [Queue("a"), Queue("secret-queue", reclaimable=False, tenants=frozenset({"secret"}))],
        [Pool("default"), Pool("secret-pool", frozenset({"secret"}))],
    )
    told = why(state, job("j"))
    assert told.evidence == ["Job own3 of ann holds 1 GPU.", "Jobs of other tenants hold 3 GPUs."]
    assert "secret" not in told.model_dump_json()
    told = why(state, job("j"), viewer=None)
    assert "Job secret-job0 of secret-user holds 1 GPU." in told.evidence
    assert [verdict.node for verdict in told.nodes] == ["box", "secret-node"]
    assert [verdict.node for verdict in node_verdicts(state, job("j"))] == ["box"]


@pytest.mark.parametrize("spread", [False, True])
def test_the_node_with_the_best_score_is_the_one_chosen(spread):
    nodes = [node("idle"), node("used"), node("full"), node("closed", cordoned=True)]
    state = cluster(nodes, singles("u", [0], "used") + singles("f", range(4), "full"))
    request = replace(job("j"), spread=spread)
    verdicts = node_verdicts(state, request)
    assert [verdict.reason for verdict in verdicts] == [None, None, "short of 1 GPU", "cordoned"]
    assert max(verdicts[:2], key=lambda verdict: verdict.score).node == placements(state, request)["j"][0].node
