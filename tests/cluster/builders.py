"""Nodes, launches and sites for tests of manifests and of the back end, which need no server."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from trainshed.backends.kubernetes.manifests import render
from trainshed.backends.kubernetes.nodes import read_node
from trainshed.backends.kubernetes.site import Site
from trainshed.backends.protocol import AttemptKey
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.compile import compile_launch
from trainshed.launch.model import Addresses, Admitted, Engine, Host, Image, Inputs, LaunchContext, Mount, Volume
from trainshed.scheduler.model import Demand, Queue, Request, Slot, Toleration
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.parse import parse_spec

NODE = "node1"
SMALL = {"cpu": 0.5}
TAINT = "dedicated=lab:NoSchedule"
ENGINE_IMAGE = "localhost/engine:dev"
#: The cluster's scripts make it: bash, busybox and Python.
PLAIN = Image("localhost/python:dev", may_use_local=True)


def admitted(slots, tenant="default", queue="default", priority=2, **demand):
    by_role, counts = {slot.role: slot for slot in slots}, Counter(slot.role for slot in slots)
    gang = tuple(
        Demand(role, counts[role], slot.millicpus, slot.memory_bytes, len(slot.gpus), **demand)
        for role, slot in by_role.items()
    )
    return Admitted(Request("job", tenant, "ada", queue, priority, 1, gang), Queue(queue))


def node_object(name=NODE, labels=None, annotations=None, ready="True", spec=None, boot="first", **allocatable):
    metadata = {"name": name, "labels": {"kubernetes.io/arch": "amd64", **(labels or {})}, "annotations": annotations}
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": "1970-01-01T00:01:40Z"}]
    status = {"allocatable": {"cpu": "8", "memory": "32Gi", **allocatable}, "conditions": conditions}
    return {"metadata": metadata, "spec": spec or {}, "status": status | {"nodeInfo": {"bootID": boot}}}


def render_gang(fields=None, inputs=None, slot=None, node=None, admission=None, volcano=True, **settings):
    """The manifests of two replicas, for a server whose home is /srv/home."""
    spec = parse_spec({"kind": "training", "command": "train --key", "replicas": 2} | (fields or {}))
    slots = tuple(replace(Slot("worker", rank, NODE, 1500, None, ()), **(slot or {})) for rank in range(2))
    home, key = Path("/srv/home"), AttemptKey("bcd23456", 3, ("worker-0", "worker-1"))
    given = replace(Inputs(image=PLAIN, admitted=admitted(slots, **(admission or {}))), **(inputs or {}))
    host = Host(Path("/python"), {}, Engine(Path("/engine"), "cpu", Path("/engine/python"), {}))
    addresses, folder = Addresses(None, 29500, ports=[29400] * 2), JobFolder(home / "jobs", key.job_id)
    launch = compile_launch(spec, LaunchContext(key.job_id, key.number, folder, slots, addresses, given, host))
    chosen = KubernetesSettings(namespace="trainshed", claim="trainshed", **settings)
    nodes = {NODE: read_node(node or node_object())}
    return render(Site(chosen, "abc", home, home / "jobs", home / "runtime", 1000, 1000, volcano, nodes), key, launch)


_HAMI = {"hami.io/node-nvidia-register": "GPU-aa,10,81920,100,H100,0,true:GPU-bb,10,81920,100,H100,0,true"}
_SHARE = {"gpus": (1,), "gpu_compute_percent": 30, "gpu_memory_percent": 25}
_MEMORY = {"nvidia.com/gpu.memory": "81920", "nvidia.com/gpu.count": "2"}
#: Arguments for `render_gang`. A real API server validates each.
GANGS = {
    "plain": {},
    "no volcano": {"volcano": False},
    "odd names": {"admission": {"tenant": "9_Team.A-", "queue": "9_Q." + "x" * 59}},
    "nvidia": {
        "slot": {"gpus": (2, 3), "memory_bytes": 2**31},
        "node": node_object(labels={"nvidia.com/gpu.product": "H100"}, **{"nvidia.com/gpu": "4"}),
    },
    "hami": {"slot": _SHARE, "node": node_object(labels=_MEMORY, annotations=_HAMI, **{"nvidia.com/gpu": "20"})},
    "vgpu": {"slot": _SHARE, "node": node_object(**{"volcano.sh/vgpu-number": "20"})},
    "amd": {"slot": {"gpus": (0,)}, "node": node_object(**{"amd.com/gpu": "8"})},
    "ascend": {"slot": {"gpus": (0,)}, "node": node_object(**{"huawei.com/Ascend910": "8"})},
    "everything": {
        "fields": {"user": "1234", "shared_memory": "1Gi", "annotations": {"a": "b"}, "env": {"COLOUR": "green"}},
        "inputs": {
            "image": Image("registry.example/a:1", credentials=("ada", "password-1")),
            "secrets": {"TOKEN": "hunter2"},
            "mounts": (
                Mount(Path("/nfs/a/b"), "/a", True),
                Mount(Path("/pvc"), "/b", False),
                Mount(Path("/h"), "/c", True),
            ),
            "volumes": (Volume(Path("/nfs"), export="filer:/export"), Volume(Path("/pvc"), claim="data")),
        },
        "admission": {
            "priority": 3,
            "scratch_bytes": 2**30,
            "node_selector": (("zone", "north"),),
            "tolerations": (Toleration("a"), Toleration("b", "c", "NoExecute")),
        },
        "priority_classes": {"high": "trainshed-trainshed-high"},
    },
}
