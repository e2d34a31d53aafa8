import platform

from tests.cluster.builders import node_object
from trainshed.doctor.cluster_nodes import check_accelerators, check_nodes
from trainshed.spec.kubernetes import KubernetesSettings

GPUS = {"nvidia.com/gpu": "4"}
ARCHITECTURE = {"kubernetes.io/arch": platform.machine()}


def nodes(*items, **settings):
    return check_nodes(items, KubernetesSettings(namespace="a", claim="a", **settings))


def tainted(name, key, **allocatable):
    return node_object(name, ARCHITECTURE, spec={"taints": [{"key": key, "effect": "NoSchedule"}]}, **allocatable)


def test_nodes_that_take_no_job_are_named_and_matter_if_they_have_cards():
    plain, control = node_object("plain", ARCHITECTURE), tainted("control", "control-plane")
    found = nodes(plain, control, tainted("cards", "nvidia.com/gpu", **GPUS))
    assert found.status == "ok" and "2 of 3 nodes" in found.detail and "control has the taint" in found.detail

    kept = tainted("kept", "lab", **GPUS)
    assert nodes(plain, kept).status == "warning" and "cards of kept" in nodes(plain, kept).fix
    assert nodes(plain, kept, tolerations=[{"key": "lab"}]).status == "ok"

    found = nodes(control, node_object("down", ready="Unknown"))
    assert found.status == "failed" and "down is not ready" in found.detail
    assert "Python 3.11" in nodes(node_object("other", {"kubernetes.io/arch": "riscv64"})).fix


def test_cards_are_counted_and_those_that_no_job_can_get_are_named():
    sound = node_object("sound", {"nvidia.com/gpu.product": "H100", "nvidia.com/gpu.present": "true"}, **GPUS)
    assert check_accelerators([sound, node_object("amd", **{"amd.com/gpu": "2"})]).detail == "4 x H100, 2 x amd."
    assert check_accelerators([sound]).status == check_accelerators([node_object()]).status == "ok"

    ailing = node_object("ailing", **GPUS)
    ailing["status"]["capacity"] = {"nvidia.com/gpu": "5"}
    bare = node_object("bare", {"nvidia.com/gpu.present": "true"})
    found = check_accelerators([ailing, bare, node_object("sliced", **{"nvidia.com/mig-1g.10gb": "7"})])
    for phrase in ("ailing has 1 unhealthy card", "bare has a card and offers none", "sliced offers MIG"):
        assert phrase in found.detail
    assert found.status == "warning" and "device plugin" in found.fix
