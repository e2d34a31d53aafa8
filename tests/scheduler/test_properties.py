from dataclasses import replace
from itertools import count
from random import Random

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.scheduler.builders import cluster, demand, job, node
from tests.scheduler.simulator import Simulator
from trainshed.scheduler.explain import explain
from trainshed.scheduler.model import Pool, Queue
from trainshed.scheduler.refusal import refusal
from trainshed.scheduler.schedule import schedule

#: Whole scenarios come from one seeded generator: drawing each of their values through Hypothesis costs more than
#: the scheduler does.
generators = st.randoms(use_true_random=True)
#: A smaller seed is no simpler a scenario.
NO_SHRINKING = [Phase.explicit, Phase.generate]


def any_cluster(rng, *, obstacles=True):
    def any_node(name):
        gpus = rng.choice([0, 2, 4, 4])
        made = node(name, gpus, rng.choice([4, 8]), memory=2**34, pool=rng.choice(["default", "default", "own"]))
        made = replace(made, accelerator=rng.choice(["A100", "A100", "H100"]) if gpus else "")
        changes = [{"cordoned": True}, {"scenario": "inference"}, {"busy_gpus": {0}}, {"reserved_gpus": frozenset({1})}]
        return replace(made, **rng.choice(changes)) if obstacles and rng.random() < 0.25 else made

    def any_queue(name):
        quota = rng.choice([None, None, 3]), rng.choice([None, None, 6000]), rng.choice([None, None, None, 2**34])
        return Queue(name, rng.randint(1, 3), quota[1], quota[2], quota[0], reclaimable=rng.random() < 0.8)

    nodes = [any_node(f"node{index}") for index in range(rng.randint(1, 4))]
    return cluster(nodes, (), map(any_queue, "abc"), [Pool("default"), Pool("own", frozenset({"ours"}))])


def any_job(rng, name, **more):
    workers = demand(
        rng.choice([0, 1, 1, 1, 2, 4]),
        rng.choice([1, 1, 1, 2, 3]),
        rng.choice([0.5, 1, 1, 3]),
        rng.choice([None, 2**32, 2**33]),
        share=rng.choice([100, 100, 100, 50, 30]),
        accelerator=rng.choice([None] * 5 + ["H100"]),
    )
    tenant = rng.choice(["ours", "rival"])
    choices = {
        "gang": (demand(0, role="master"), workers) if rng.random() < 0.2 else (workers,),
        "tenant": tenant,
        "user": f"{tenant}-user{rng.randint(1, 2)}",
        "queue": rng.choice("abc"),
        "priority": rng.randint(1, 3),
        "min_available": rng.choice([None, None, None, 1]),
        "pool": rng.choice([None, None, None, "default"]),
        "spread": rng.random() < 0.3,
    }
    return job(f"{tenant}-{name}", **choices | more)


def busy_spell(rng, simulator, ticks=12, lasting=(2, 30)):
    names = count()
    for _ in range(ticks):
        for _ in range(rng.randint(0, 3)):
            simulator.submit(any_job(rng, f"job{next(names)}"), rng.randint(*lasting), rng.randint(1, 3))
        yield simulator.tick()


@settings(phases=NO_SHRINKING, max_examples=60)
@given(generators)
def test_no_pass_exceeds_a_capacity_or_a_quota_or_splits_a_gang(rng):
    """The simulator checks these after every pass."""
    for before, waiting, decisions in busy_spell(rng, Simulator(any_cluster(rng))):
        assert schedule(before, rng.sample(list(waiting.values()), len(waiting))) == decisions


def could_start(state, request, gone):
    """By itself, once the stopping jobs and those named have gone."""
    holders = tuple(holder for holder in state.holders if not holder.stopping and holder.request.job_id not in gone)
    return bool(schedule(replace(state, holders=holders), [request]).starts)


@settings(phases=NO_SHRINKING, max_examples=100)
@given(generators)
def test_no_eviction_is_needless(rng):
    simulator = Simulator(any_cluster(rng))
    for _ in busy_spell(rng, simulator, ticks=8, lasting=(20, 30)):
        pass
    state = replace(simulator.cluster, holders=tuple(simulator.holders.values()))
    holders = {holder.request.job_id: holder.request for holder in state.holders}
    for attempt in range(8):
        claimant = any_job(rng, f"claimant{attempt}")
        evictions = schedule(state, [claimant]).evictions
        victims = {eviction.job_id for eviction in evictions}
        assert not victims or could_start(state, claimant, victims)
        for eviction in evictions:
            victim = holders[eviction.job_id]
            assert eviction.reclaimed == (victim.queue != claimant.queue)
            assert state.queues[victim.queue].reclaimable if eviction.reclaimed else victim.priority < claimant.priority
            pools = {node.pool for node in state.nodes}
            pinned = [replace(claimant, pool=pool) for pool in pools if claimant.pool in (None, pool)]
            enough = [request for request in pinned if could_start(state, request, victims)]
            assert not all(could_start(state, request, victims - {eviction.job_id}) for request in enough)
        assert not victims or not could_start(state, claimant, ())


@settings(phases=NO_SHRINKING, max_examples=60)
@given(generators)
@example(Random(746))
def test_evictions_come_to_rest_and_each_claimant_starts(rng):
    simulator = Simulator(any_cluster(rng))
    for _ in busy_spell(rng, simulator, ticks=8, lasting=(10**6, 10**6)):
        pass
    simulator.run(12)
    evictions = list(simulator.evictions)
    simulator.run(4)
    assert simulator.evictions == evictions
    assert {eviction.claimant for eviction in evictions} <= set(simulator.started_at)
    pairs = {(eviction.job_id, eviction.claimant) for eviction in evictions}
    assert not any((claimant, victim) in pairs for victim, claimant in pairs)


@settings(phases=NO_SHRINKING, max_examples=40)
@given(generators)
@example(Random(59))
@example(Random(95))
@example(Random(1868443))
def test_no_job_starves_among_equal_priorities(rng):
    """Small jobs keep coming, from its own user, from others and from other queues, faster than they can run."""
    simulator = Simulator(any_cluster(rng, obstacles=False), tick_seconds=3600)
    flows = [
        {
            "gpus": rng.choice([0, 1, 1]),
            "queue": rng.choice("abc"),
            "user": rng.choice(["ann", "bob"]),
            "tenant": "ours",
        }
        for _ in range(rng.randint(1, 4))
    ]
    large = set()
    for tick in range(150):
        for index, flow in enumerate(flows):
            for turn in range(3 - sum(name.startswith(f"flow{index}") for name in simulator.waiting)):
                simulator.submit(job(f"flow{index}-{tick}-{turn}", **flow), rng.randint(2, 4))
        for attempt in range(4 if tick == 4 else 0):
            request = any_job(rng, f"large{attempt}", priority=2, user=rng.choice(["ann", "cy"]))
            simulator.submit(request, ticks=3)
            if refusal(simulator.cluster, request) is None:
                large.add(request.job_id)
        simulator.tick()
        if tick >= 4 and large <= set(simulator.started_at):
            break
    assert large <= set(simulator.started_at)


@settings(phases=NO_SHRINKING, max_examples=8)
@given(
    st.sampled_from([1, 3, 4, 8]),
    st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), min_size=2, max_size=3),
    generators,
)
@example(1, [(1, 1), (3, 1)], Random(0))
@example(8, [(1, 1), (1, 1), (1, 1)], Random(0))
@example(4, [(1, 2), (3, 3)], Random(0))
def test_long_run_shares_are_within_five_percent_of_the_weights(slots, weights_and_sizes, rng):
    queues = {name: (weight, min(size, slots)) for name, (weight, size) in zip("abc", weights_and_sizes, strict=False)}
    state = cluster([node(gpus=slots)], queues=[Queue(name, weight) for name, (weight, _) in queues.items()])
    simulator = Simulator(state, tick_seconds=60)
    for tick in range(500):
        for name, (_, size) in queues.items():
            backlog = sum(request.queue == name for request in simulator.waiting.values())
            for turn in range(slots // size + 1 - backlog):
                simulator.submit(job(f"{name}-{tick}-{turn}", size, queue=name), rng.randint(1, 2))
        simulator.tick()
    weights = sum(weight for weight, _ in queues.values())
    for name, (weight, _) in queues.items():
        share = simulator.gpu_ticks[name] / simulator.gpu_ticks.total()
        assert abs(share / (weight / weights) - 1) <= 0.05
    assert not simulator.evictions


@settings(phases=NO_SHRINKING, max_examples=10)
@given(generators)
def test_every_wait_is_explained_without_naming_another_tenant(rng):
    *_, (state, waiting, decisions) = busy_spell(rng, Simulator(any_cluster(rng)), ticks=7)
    for request in waiting.values():
        told = explain(state, list(waiting.values()), request.job_id, viewer_tenant=request.tenant)
        assert (told.cause == "starting") == any(start.job_id == request.job_id for start in decisions.starts)
        assert {"ours": "rival", "rival": "ours"}[request.tenant] not in told.model_dump_json()
        hidden = {node.name for node in state.nodes if node.pool == "own" and request.tenant != "ours"}
        assert not any(name in told.model_dump_json() for name in hidden)
        assert len(told.nodes) == len(state.nodes) - len(hidden)
        assert all(
            (verdict.reason is None) == (0 <= (-1 if verdict.score is None else verdict.score) <= 100)
            for verdict in told.nodes
        )
        if told.cause in ("resources_in_use", "quota_in_use", "kept_for_job_ahead", "preempting", "awaiting_stops"):
            assert told.evidence
