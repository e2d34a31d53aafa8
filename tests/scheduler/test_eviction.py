from dataclasses import replace

import pytest

from tests.scheduler.builders import cluster, evicted, job, node, running, singles, started
from tests.scheduler.simulator import Simulator
from trainshed.scheduler.model import Decisions, Eviction, Queue
from trainshed.scheduler.schedule import schedule


def three_to_five(**a_settings):
    """A is owed 3 and uses 4. B is owed 5 and uses 1."""
    holders = singles("a", [0, 1, 2, 3]) + singles("b", [4], queue="b")
    return cluster([node(gpus=8)], holders, [Queue("a", 3, **a_settings), Queue("b", 5)])


def test_one_eviction_takes_back_what_was_lent_and_the_slots_go_to_the_claimant():
    simulator = Simulator(three_to_five())
    simulator.submit(job("a-next"))
    simulator.submit(job("claimant", replicas=4, queue="b"))
    simulator.run(6)
    assert simulator.evictions == [Eviction("a0", "claimant", reclaimed=True)]
    assert simulator.started_at == {"claimant": 1}
    assert set(simulator.waiting) == {"a0", "a-next"}


def test_nothing_is_evicted_unless_the_claimant_then_fits():
    state = three_to_five()
    assert evicted(state, job("claimant", 4, queue="b")) == ["a0"]
    on_two_nodes = singles("a", [0, 1], "x") + singles("A", [0, 1], "y") + singles("b", [2], "y", queue="b")
    scattered = replace(state, nodes=(node("x"), node("y")), holders=tuple(on_two_nodes))
    assert schedule(scattered, [job("claimant", 4, queue="b")]) == Decisions()


def test_nothing_is_reclaimed_from_a_queue_that_forbids_it_or_for_more_than_a_share():
    assert evicted(three_to_five(reclaimable=False), job("claimant", 4, queue="b")) == []
    assert evicted(three_to_five(), job("claimant", 5, queue="b")) == []


def test_one_large_borrower_makes_way_and_does_not_strike_back():
    simulator = Simulator(cluster(holders=[running(job("borrower", 4), 0, 1, 2, 3)]))
    simulator.submit(job("claimant", queue="b"))
    simulator.run(8)
    assert simulator.evictions == [Eviction("borrower", "claimant", reclaimed=True)]
    assert set(simulator.holders) == {"claimant"}


def test_what_a_queue_keeps_for_a_waiting_job_makes_no_loan_of_its_running_ones():
    holders = singles("a", [0]) + singles("c", [1, 2], queue="c")
    state = cluster(holders=holders, queues=[Queue("a"), Queue("b"), Queue("c", reclaimable=False)])
    assert evicted(replace(state, served={"b@default/gpu": 1}), job("large", 3), job("small", queue="b")) == []


def test_a_priority_preempts_only_lower_ones_of_its_own_queue():
    holders = singles("low", [0], priority=1) + singles("mid", [1]) + singles("other", [2, 3], queue="b", priority=1)
    state = cluster(holders=holders)
    assert schedule(state, [job("high", priority=3)]).evictions == (Eviction("low0", "high", reclaimed=False),)
    assert evicted(state, job("high", 2, priority=3)) == ["low0", "mid1"]
    assert evicted(state, job("high", 3, priority=3)) == []
    assert evicted(state, job("mid", 2)) == []


def test_a_priority_preempts_to_get_under_the_quota_even_in_another_pool():
    state = cluster([node(), node("far", pool="later")], singles("low", [0, 1], "far"), [Queue("a", max_gpus=2)])
    assert evicted(state, job("high", priority=3, pool="default")) == ["low0"]


def test_victims_are_those_that_lose_least():
    nodes, claimant = [node("x"), node("y")], job("high", 4, priority=3)
    for seconds, victims in [(50, ["large"]), (500, ["small0", "small1", "small2", "small3"])]:
        holders = [*singles("small", range(4), "x"), running(job("large", 4), 0, 1, 2, 3, on="y", seconds=seconds)]
        assert evicted(cluster(nodes, holders), claimant) == victims


def test_a_cheap_victim_is_spared_if_a_dearer_one_is_enough():
    holders = [running(job("cheap"), 0, seconds=1), running(job("dear", 3), 1, 2, 3, seconds=100)]
    assert evicted(cluster(holders=holders), job("high", 2, priority=3)) == ["dear"]


def test_nothing_is_evicted_if_a_stopping_job_or_another_pool_has_room():
    holders = singles("low", range(4), priority=1)
    leaving = [*holders[:3], replace(holders[3], stopping=True)]
    assert schedule(cluster(holders=leaving), [job("high")]) == Decisions()
    elsewhere = cluster([node(), node("far", pool="later")], holders)
    assert (started(elsewhere, job("high")), evicted(elsewhere, job("high"))) == (["high"], [])


@pytest.mark.parametrize("graces", [(1, 1), (1, 3), (3, 1)])
def test_what_victims_free_one_by_one_is_kept_for_the_claimant(graces):
    """Queue b is further below its share, so it would come first."""
    simulator = Simulator(cluster(queues=[Queue("a", reclaimable=False), Queue("b")]))
    for index, grace in enumerate(graces):
        simulator.submit(job(f"low{index}", priority=1), grace_ticks=grace)
    simulator.submit(job("stays", 2, priority=3))
    simulator.tick()
    simulator.submit(job("claimant", 2))
    simulator.submit(job("rival", queue="b"))
    simulator.run(6)
    assert sorted(eviction.job_id for eviction in simulator.evictions) == ["low0", "low1"]
    assert simulator.started_at["claimant"] == 1 + max(graces)
    assert set(simulator.holders) == {"stays", "claimant"}
