import pytest

from tests.scheduler.builders import cluster, demand, job, node, singles
from trainshed.scheduler.model import Pool, Queue
from trainshed.scheduler.refusal import preview, refusal

RIVAL = frozenset({"rival"})
LAPTOP = cluster([node(gpus=0, cpus=4, memory=2**33)])
PAIR = cluster([node("x", accelerator="A100", scratch_bytes=2**30), node("y", accelerator="H100", scratch_bytes=2**30)])
SHARED = cluster(
    [node(gpus=8), node("theirs", 16, pool="secret"), node("spare", pool="spare")],
    queues=[Queue("a", max_gpus=4), Queue("large", pool="default"), Queue("secret", tenants=RIVAL)],
    pools=[Pool("default"), Pool("spare"), Pool("secret", RIVAL)],
)


@pytest.mark.parametrize(
    ("state", "request_", "cause", "field", "words"),
    [
        (cluster(), job("j", 9), "too_large", "resources.gpu", "needs 9 GPUs and the server has 4. Ask for at most 4"),
        (LAPTOP, job("j"), "too_large", "resources.gpu", "needs 1 GPU and the server has none"),
        (
            LAPTOP,
            job("j", 0, 6),
            "too_large",
            "resources.cpu",
            "6 CPUs over its 6 replicas and the server has 4. Ask for at most 0.66",
        ),
        (
            LAPTOP,
            job("j", 0, memory=2**34),
            "too_large",
            "resources.memory",
            "16 GiB of memory and the server has 8 GiB",
        ),
        (
            cluster([node(reserved_gpus=frozenset({0}))]),
            job("j", 4),
            "too_large",
            "resources.gpu",
            "reserved 1 more GPU",
        ),
        (PAIR, job("j", 6), "too_large", "resources.gpu", "needs 6 GPUs and the largest node has 4"),
        (PAIR, job("j", 4, 2), "too_large", "resources", "any one pool and accelerator type"),
        (PAIR, job("j", gang=(demand(scratch_bytes=2**31),)), "too_large", "flavor", "2 GiB of scratch space"),
        (PAIR, job("j", gang=(demand(accelerator="B200"),)), "no_such_node", "flavor", "Choose from 'A100', 'H100'"),
        (PAIR, job("j", gang=(demand(architecture="arm"),)), "no_such_node", "flavor", "the architecture 'arm'"),
        (cluster([node(scenario="inference")]), job("j"), "no_training_node", "pool", "marked for training"),
        (
            SHARED,
            job("j", 8),
            "over_quota",
            "resources.gpu",
            "Queue 'a' allows 4 GPUs and this job needs 8. Ask for at most 4, or use the queue 'large'.",
        ),
        (SHARED, job("j", 1, 8, min_available=5), "over_quota", "resources.gpu", "needs 5 at the least"),
        (SHARED, job("j", 16, queue="large"), "too_large", "resources.gpu", "the server has 8"),
        (SHARED, job("j", queue="large", pool="spare"), "pool_unavailable", "pool", "runs only in the pool 'default'"),
    ],
)
def test_why_a_job_can_never_run(state, request_, cause, field, words):
    found = refusal(state, request_)
    assert (found.cause, found.field) == (cause, field)
    assert words in found.message
    assert "secret" not in found.message
    with pytest.raises(ValueError, match="can never run"):
        preview(state, request_)


@pytest.mark.parametrize("key", ["queue", "pool"])
def test_what_is_another_tenants_reads_like_what_does_not_exist(key):
    hidden, missing = (refusal(SHARED, job("j", **{key: name})) for name in ("secret", "absent"))
    assert (hidden.cause, hidden.field) == (missing.cause, missing.field) == (f"{key}_unavailable", key)
    assert hidden.message.replace("secret", "absent") == missing.message


def test_what_is_temporary_refuses_nothing():
    state = cluster([node(cordoned=True, busy_gpus=frozenset({0}))], singles("old", [1]))
    assert refusal(state, job("j", 4)) is None
    assert preview(state, job("j", 4))[0].gpus == (0, 1, 2, 3)


def test_an_elastic_job_is_judged_at_its_smallest():
    elastic = job("j", replicas=20, min_available=2)
    assert refusal(SHARED, elastic) is None
    assert len(preview(SHARED, elastic)) == 4
