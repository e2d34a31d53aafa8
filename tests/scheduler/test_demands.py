import pytest

from trainshed.scheduler.demands import gang_for
from trainshed.scheduler.model import Node, Taint
from trainshed.spec.catalog import FlavorSpec
from trainshed.spec.parse import parse_spec

BOX = Node("box", millicpus=16_000, memory_bytes=2**36, gpus=(0, 1, 2, 3))
LAPTOP = Node("laptop", millicpus=4000, memory_bytes=2**33, gpus=())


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
        (TRAINING | {"framework": "tensorflow", "replicas": 2}, BOX, [("worker", 2, 1000, 0)]),
        (TRAINING | {"framework": "mpi", "resources": {"gpu": 1}}, BOX, [("launcher", 1, 4000, 1)]),
        (
            TRAINING | {"framework": "mpi", "resources": {"gpu": 1}, "roles": {"worker": {}, "launcher": {}}},
            BOX,
            [("launcher", 1, 1000, 0), ("worker", 1, 4000, 1)],
        ),
        (FINETUNE, BOX, [("worker", 1, 4000, 1)]),
        (FINETUNE, LAPTOP, [("worker", 1, 4000, 0)]),
    ],
)
def test_default_resources(spec, node, expected):
    assert [(d.role, d.replicas, d.millicpus, d.gpus) for d in gang_for(parse_spec(spec), [node])] == expected


CARDS = Node("cards", 96_000, 2**40, tuple(range(8)), accelerator="H100", labels=(("zone", "north"),))
SMALL_CARDS = Node("small", 8000, 2**36, (0, 1), accelerator="T4", labels=(("zone", "north"),))
PLAIN = Node("plain", 32_000, 2**36, (), labels=(("zone", "south"),))
LESSER = Node("lesser", 12_000, 2**36, (), labels=(("zone", "south"),))
TAINTED = Node("tainted", 64_000, 2**36, (), labels=(("zone", "south"),), taints=(Taint("infra", "", "NoSchedule"),))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (12_000, 1)),
        ({"flavor": "t4"}, (4000, 1)),
        ({"resources": {"gpu": 0}}, (32_000, 0)),
        ({"node_selector": {"zone": "south"}}, (32_000, 0)),
        ({"node_selector": {"zone": "south"}, "replicas": 3}, (12_000, 0)),
    ],
)
def test_on_a_cluster_the_defaults_come_from_nodes_that_the_job_can_have(changes, expected):
    flavors = {"t4": FlavorSpec(name="t4", gpu=1, accelerator="T4")}
    (demand,) = gang_for(parse_spec(FINETUNE | changes), [CARDS, SMALL_CARDS, PLAIN, LESSER, TAINTED], flavors)
    assert (demand.millicpus, demand.gpus) == expected
