"""Nodes and other workloads in the scheduler's terms. This needs no cluster."""

import pytest

from tests.cluster.builders import GANGS, NODE, node_object
from trainshed.backends.kubernetes.names import INSTALLATION
from trainshed.backends.kubernetes.nodes import read_node, read_workload, with_workloads
from trainshed.scheduler.model import Taint


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ("nvidia", ("nvidia", "H100", 4, False)),
        ("hami", ("nvidia", "", 2, True)),
        ("amd", ("amd", "", 8, False)),
        ("ascend", ("ascend", "Ascend910", 8, False)),
    ],
)
def test_cards_are_counted_once_however_often_they_are_offered(stack, expected):
    node = read_node(GANGS[stack]["node"]).node
    assert (node.vendor, node.accelerator, len(node.gpus), node.shares_cards) == expected


@pytest.mark.parametrize(
    ("changes", "trouble", "unready_since"),
    [
        ({}, None, None),
        ({"ready": "Unknown"}, "not ready", 100),
        ({"ready": "False"}, "not ready", 100),
        ({"spec": {"unschedulable": True}}, "cordoned", None),
        (
            {"spec": {"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]}},
            "marked disk-pressure",
            None,
        ),
    ],
)
def test_a_node_that_is_unwell_takes_no_job_and_refuses_none(changes, trouble, unready_since):
    found = read_node(node_object(**changes))
    assert (found.node.trouble, found.node.cordoned, found.node.taints) == (trouble, trouble is not None, ())
    assert found.unready_since == unready_since


def test_labels_and_taints_are_read():
    labels = {"kubernetes.io/arch": "arm64", "trainshed/pool": "lab", "trainshed/scenario": "inference"}
    taints = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}, {"key": "soft", "effect": "PreferNoSchedule"}]
    node = read_node(node_object(labels=labels, spec={"taints": taints}, **{"nvidia.com/gpu": "1"})).node
    assert (node.architecture, node.pool, node.scenario) == ("aarch64", "lab", "inference")
    assert node.taints == (Taint("nvidia.com/gpu", "", "NoSchedule", spares_gpu_jobs=True),)


def test_daemons_shrink_a_node_and_other_pods_only_hold_it():
    def asks(**requests):
        return {"resources": {"requests": requests}}

    def pod(metadata, *containers, **spec):
        return {"metadata": metadata, "spec": {"nodeName": NODE, "containers": containers, **spec}}

    starters = [asks(cpu="250m") | {"restartPolicy": "Always"}, asks(cpu="2")]
    pods = [
        pod({"ownerReferences": [{"kind": "DaemonSet"}]}, asks(cpu="500m", memory="1Gi")),
        pod({}, asks(cpu="1", memory="1e9", **{"nvidia.com/gpu": "3"}), initContainers=starters),
        pod({"labels": {INSTALLATION: "ours"}}, asks(cpu="4")),
    ]
    workloads = filter(None, (read_workload("ours", each) for each in pods))
    (node,) = with_workloads([read_node(GANGS["nvidia"]["node"])], workloads)
    assert (node.millicpus, node.memory_bytes) == (7500, 31 * 2**30)
    assert (node.busy_millicpus, node.busy_memory_bytes, len(node.busy_gpus)) == (2250, 10**9, 3)
