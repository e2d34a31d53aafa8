from dataclasses import replace

import pytest

from tests.scheduler.builders import cluster, job, node, placements, running, singles, started
from tests.scheduler.simulator import Simulator
from trainshed.scheduler.fairness import HALF_LIFE_SECONDS, accrue, divide
from trainshed.scheduler.model import Queue


def test_priority_comes_first_then_who_holds_least_then_submission():
    state = cluster([node(gpus=8)], singles("old", [0, 1]))
    waiting = [job("ann1"), job("bob1", user="bob"), job("bob2", user="bob"), job("bob3", user="bob")]
    waiting += [job("low", user="cy", priority=1), job("high", user="dee", priority=3)]
    assert started(state, *reversed(waiting)) == ["high", "bob1", "bob2", "ann1", "bob3", "low"]


def test_queues_share_by_weight_and_idle_capacity_is_lent():
    state = cluster([node(gpus=8)], queues=[Queue("a", 3), Queue("b", 1)])
    many = {name: [job(f"{name}{index}", queue=name) for index in range(9)] for name in "ab"}
    assert sorted(name[0] for name in started(state, *many["b"], *many["a"])) == list("aaaaaabb")
    assert sorted(name[0] for name in started(state, *many["b"], many["a"][0])) == list("abbbbbbb")


def test_nobody_is_owed_more_than_it_asks_for():
    assert divide(12, {"a": 1, "b": 50, "c": 50}, {"a": 5, "b": 1, "c": 10}) == {"a": 1, "b": 1, "c": 10}


def test_recent_use_decays_and_does_not_depend_on_how_often_it_is_counted():
    state = cluster(holders=singles("old", [0, 1]))
    once = accrue(state, HALF_LIFE_SECONDS)
    assert max(once.values()) == pytest.approx(0.25)
    halfway = replace(state, served=accrue(state, HALF_LIFE_SECONDS / 2))
    assert accrue(halfway, HALF_LIFE_SECONDS / 2) == pytest.approx(once)
    assert max(accrue(cluster(served=once), HALF_LIFE_SECONDS).values()) == pytest.approx(0.125)
    assert accrue(cluster(served=once), 100 * HALF_LIFE_SECONDS) == {}


@pytest.mark.parametrize("flow", [{}, {"user": "bob"}, {"queue": "b"}], ids=["same user", "other user", "other queue"])
def test_a_large_job_starts_and_finishes_amid_a_steady_flow_of_small_ones(flow):
    simulator = Simulator(cluster())
    simulator.submit(job("never", 5, priority=3))
    for tick in range(30):
        simulator.submit(job(f"small{tick}", **flow), ticks=4)
        if tick == 10:
            assert len(simulator.holders) == 3
            simulator.submit(job("large", 4), ticks=8)
        simulator.tick()
    assert simulator.started_at["large"] <= 10 + 2 * 4
    assert "large" in simulator.finished
    assert "small12" in simulator.finished
    assert not simulator.evictions


@pytest.mark.parametrize(
    ("state", "blocked"),
    [
        (cluster(), job("never", 5)),
        (cluster([node(busy_gpus=frozenset({0}))]), job("outside", 4)),
        (cluster([node(reserved_gpus=frozenset({0}))]), job("reserved", 4)),
        (cluster([node(), node("other", cordoned=True)]), job("cordon", 4, replicas=2)),
        (
            cluster(holders=singles("old", [0], queue="b"), queues=[Queue("a"), Queue("b", 9, max_gpus=3)]),
            job("quota", 3, queue="b"),
        ),
    ],
    ids=["too large", "busy card", "reserved card", "cordon", "quota"],
)
def test_a_job_that_free_resources_would_not_help_idles_none(state, blocked):
    assert started(state, blocked, job("small", 3)) == ["small"]


def test_later_jobs_do_not_use_up_the_quota_that_an_earlier_one_waits_for():
    state = cluster(holders=singles("old", [0]), queues=[Queue("a", max_gpus=2)])
    assert started(state, job("large", 2), job("small"), job("no-gpu", 0)) == ["no-gpu"]


def test_nor_do_they_from_another_pool():
    nodes = [node(), node("far", pool="later")]
    state = cluster(nodes, singles("old", [0]), [Queue("a", max_gpus=2)])
    assert started(state, job("large", 2, pool="later"), job("small", pool="default")) == []


def test_small_jobs_fill_the_gaps_that_a_large_one_does_not_need():
    state = cluster([node("near"), node("far")], singles("n", [0], on="near") + singles("f", [0, 1, 2], on="far"))
    slots = placements(state, job("large", 4), job("gap"), job("no-gap"))
    assert {name: placement[0].node for name, placement in slots.items()} == {"gap": "far"}


def test_a_job_that_waits_for_gpus_keeps_cpus_only_beside_the_free_ones():
    large = job("large", 4, cpus=16)
    assert started(cluster(holders=[running(job("old", 4), 0, 1, 2, 3)]), large, job("cpu", 0, cpus=15)) == ["cpu"]
    half = cluster(holders=[running(job("old", 2), 0, 1)])
    assert started(half, large, job("too-many", 0, cpus=8)) == []
    assert started(half, large, job("few", 0, cpus=7)) == ["few"]


def test_a_job_that_starts_in_one_pool_keeps_nothing_in_another():
    state = cluster([node(), node("far", pool="later")], singles("old", [0]))
    assert set(started(state, job("large", 4), job("small", pool="default"))) == {"large", "small"}


def test_a_large_job_is_not_starved_because_its_user_holds_a_long_one():
    simulator = Simulator(cluster([node(gpus=8)]))
    simulator.submit(job("long", 2))
    simulator.tick()
    simulator.submit(job("large", 6), ticks=2)
    for tick in range(40):
        simulator.submit(job(f"small{tick}", 2, user="bob"), ticks=2)
        simulator.tick()
    overtakers = [name for name, at in simulator.started_at.items() if 0 < at < simulator.started_at["large"]]
    assert len(overtakers) == 8
