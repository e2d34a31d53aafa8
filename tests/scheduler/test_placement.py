from dataclasses import replace

import pytest

from tests.scheduler.builders import cluster, demand, job, node, placements, running, singles, started
from trainshed.scheduler.model import Demand, Pool, Queue


def where(state, request):
    return [slot.node for slot in placements(state, request).get(request.job_id, ())]


def test_a_gang_starts_whole_or_not_at_all():
    assert started(cluster(holders=singles("old", [0, 1, 2])), job("pair", replicas=2)) == []
    slots = placements(cluster(holders=singles("old", [0, 2])), job("pair", replicas=2))["pair"]
    assert [slot.gpus for slot in slots] == [(1,), (3,)]


def test_an_elastic_gang_takes_as_many_ranks_as_fit():
    elastic = job("elastic", gang=(demand(0, role="master"), demand(replicas=8)), min_available=3)
    slots = placements(cluster(holders=singles("old", [0])), elastic)["elastic"]
    assert [slot.replica for slot in slots] == ["master-0", "worker-0", "worker-1", "worker-2"]
    assert started(cluster(holders=singles("old", [0, 1, 2])), elastic) == []
    assert len(where(cluster(queues=[Queue("a", max_gpus=2)]), elastic)) == 3


def test_an_elastic_gang_does_not_grow_into_the_share_of_a_queue_that_waits():
    slots = placements(cluster(), job("elastic", replicas=4, min_available=1), job("other", 2, queue="b"))
    assert (len(slots["elastic"]), len(slots["other"])) == (2, 1)


@pytest.mark.parametrize("difference", [{"accelerator": "H100"}, {"pool": "other"}])
def test_a_gang_lies_in_one_pool_and_on_one_accelerator_type(difference):
    gang = job("gang", 4, replicas=2)
    assert where(cluster([node("one"), node("two")]), gang) == ["one", "two"]
    assert where(cluster([node("one"), node("two", **difference)]), gang) == []


@pytest.mark.parametrize(
    "obstacle",
    [
        {"cordoned": True},
        {"scenario": "inference"},
        {"reserved_gpus": frozenset({3})},
        {"busy_gpus": frozenset({0})},
        {"architecture": "aarch64"},
        {"vendor": "amd"},
        {"accelerator": "NVIDIA A100"},
        {"scratch_bytes": 99},
    ],
)
def test_a_node_that_does_not_suit_is_passed_over(obstacle):
    good = node("good", vendor="nvidia", accelerator="NVIDIA H100 80GB", scratch_bytes=100)
    bad = replace(good, name="bad", **obstacle)
    needs = demand(4, architecture="X86_64", vendor="NVIDIA", accelerator="h100", scratch_bytes=100)
    assert where(cluster([bad, good]), job("picky", gang=(needs,))) == ["good"]
    assert where(cluster([bad]), job("picky", gang=(needs,))) == []


def test_pools_are_limited_by_tenant_queue_and_job():
    state = cluster(
        [node("public"), node("private", pool="own")],
        queues=[Queue("a"), Queue("bound", pool="default"), Queue("closed", tenants=frozenset({"rival"}))],
        pools=[Pool("default"), Pool("own", frozenset({"lab"}))],
    )
    assert where(state, job("j")) == ["private"]
    assert where(state, job("j", tenant="rival")) == ["public"]
    assert where(state, job("j", queue="bound")) == ["public"]
    assert where(state, job("j", pool="default")) == ["public"]
    assert where(state, job("j", tenant="rival", pool="own")) == []
    assert where(state, job("j", queue="closed")) == []


def test_packing_takes_the_fullest_node_and_spreading_the_emptiest():
    state = cluster([node("idle"), node("used")], singles("old", [0], on="used"))
    assert where(state, job("j", replicas=2)) == ["used", "used"]
    assert where(state, job("j", spread=True)) == ["idle"]
    assert set(where(state, job("j", replicas=3, spread=True))) == {"idle", "used"}


def test_a_job_without_gpus_prefers_a_node_without_them():
    assert where(cluster([node("cards", accelerator="H100"), node("plain", 0)]), job("j", 0)) == ["plain"]


def test_shares_are_packed_onto_one_card_and_a_whole_card_must_be_untouched():
    state = cluster([node(gpus=2)], [running(job("old", share=30), 1)])
    slots = placements(state, job("half", share=50), job("whole"), job("too-much", share=30))
    assert {name: placement[0].gpus for name, placement in slots.items()} == {"half": (1,), "whole": (0,)}
    assert started(state, job("both", 2)) == []


def test_a_share_needs_both_its_compute_and_its_memory():
    hungry = (Demand("worker", 1, 1000, None, 1, gpu_compute_percent=10, gpu_memory_percent=60),)
    assert started(cluster([node(gpus=1)]), job("one", gang=hungry), job("two", gang=hungry)) == ["one"]


def test_holders_may_outlive_their_node_queue_or_capacity():
    holders = [
        running(job("lost-node"), 0, on="gone"),
        running(job("lost-queue", queue="gone"), 0),
        running(job("lost-card", memory=2**40), 7),
    ]
    state = cluster(holders=holders, queues=[Queue("a", max_gpus=1), Queue("b")])
    waiting = job("over-quota"), job("no-memory-left", memory=1, queue="b"), job("fine", queue="b")
    assert started(state, *waiting) == ["fine"]
    assert started(state, job("no-gpu", 0)) == ["no-gpu"]
