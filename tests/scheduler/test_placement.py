from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed.scheduler.demands import gang_for
from trainshed.scheduler.model import Demand, Node
from trainshed.scheduler.placement import place, schedule, why_never
from trainshed.spec.parse import parse_spec

BOX = Node("box", millicpus=16_000, memory_bytes=2**36, gpus=(0, 1, 2, 3))
LAPTOP = Node("laptop", millicpus=4000, memory_bytes=2**33, gpus=())


def gang(replicas=1, cpus=1, gpus=0, memory=None):
    return (Demand("worker", replicas, round(cpus * 1000), memory, gpus),)


def test_a_gang_starts_whole_or_not_at_all():
    held = place(gang(cpus=3), [LAPTOP])
    assert schedule([LAPTOP], held, [("pair", gang(replicas=2))]) == {}
    assert len(schedule([LAPTOP], [], [("pair", gang(replicas=2))])["pair"]) == 2


def test_jobs_get_the_gpus_that_are_free():
    held = place(gang(gpus=2), [BOX])
    assert schedule([BOX], held, [("next", gang(gpus=2))])["next"][0].gpus == (2, 3)


def test_small_jobs_do_not_take_what_a_large_one_waits_for():
    held = place(gang(gpus=1), [BOX])
    waiting = [("large", gang(gpus=4)), ("small", gang(gpus=1)), ("no-gpu", gang())]
    assert list(schedule([BOX], held, waiting)) == ["no-gpu"]


def test_a_job_that_can_never_fit_blocks_nobody():
    assert list(schedule([LAPTOP], [], [("huge", gang(cpus=64)), ("small", gang())])) == ["small"]


gangs = st.builds(
    gang, st.integers(1, 4), st.sampled_from([0.1, 1, 3, 20]), st.integers(0, 3), st.sampled_from([None, 2**34])
)


@given(st.lists(st.lists(gangs, max_size=6), max_size=4))
def test_nothing_is_ever_handed_out_twice(rounds):
    held = []
    for waiting in rounds:
        for job, placement in schedule([BOX], held, enumerate(waiting)).items():
            assert len(placement) == waiting[job][0].replicas
            held += placement
    assert sum(slot.millicpus for slot in held) <= BOX.millicpus
    assert sum(slot.memory_bytes or 0 for slot in held) <= BOX.memory_bytes
    assert set(Counter(gpu for slot in held for gpu in slot.gpus).values()) <= {1}


@pytest.mark.parametrize(
    ("needs", "field", "words"),
    [
        (gang(gpus=1), "resources.gpu", "needs 1 GPU and the server has none"),
        (
            gang(replicas=6),
            "resources.cpu",
            "needs 6 CPUs over its 6 replicas and the server has 4. Ask for at most 0.66",
        ),
        (gang(memory=2**34), "resources.memory", "16 GiB of memory and the server has 8 GiB"),
    ],
)
def test_why_a_job_can_never_fit(needs, field, words):
    assert why_never(needs, [LAPTOP])[0] == field
    assert words in why_never(needs, [LAPTOP])[1]


TRAINING = {"kind": "training", "command": "x"}
FINETUNE = {"kind": "finetune", "model": "a/b", "dataset": "d"}


@pytest.mark.parametrize(
    ("spec", "node", "expected"),
    [
        (TRAINING, BOX, [("worker", 1, 1000, 0)]),
        (TRAINING | {"resources": {"gpu": 2}}, BOX, [("worker", 1, 8000, 2)]),
        (TRAINING | {"framework": "pytorch", "replicas": 3}, BOX, [("master", 1, 1000, 0), ("worker", 2, 1000, 0)]),
        (
            TRAINING
            | {
                "framework": "pytorch",
                "resources": {"cpu": 2},
                "roles": {"worker": {"resources": {"gpu": 1}}, "master": {}},
            },
            BOX,
            [("master", 1, 2000, 0), ("worker", 1, 2000, 1)],
        ),
        (FINETUNE, BOX, [("worker", 1, 4000, 1)]),
        (FINETUNE, LAPTOP, [("worker", 1, 4000, 0)]),
    ],
)
def test_default_resources(spec, node, expected):
    assert [(d.role, d.replicas, d.millicpus, d.gpus) for d in gang_for(parse_spec(spec), [node])] == expected
