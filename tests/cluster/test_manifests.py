"""What an attempt is rendered as. This needs no cluster; test_scheduling.py has a real one validate the same."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cluster.builders import GANGS, NODE, admitted, node_object, render_gang
from trainshed.backends.kubernetes.names import label_value, queue_name
from trainshed.backends.protocol import NodeGone
from trainshed.launch.model import Mount, Volume
from trainshed.scheduler.model import Slot
from trainshed.spec.errors import Unavailable


def of_kind(items, kind):
    return [item for item in items if item["kind"] == kind]


def first_pod(**changes):
    return of_kind(render_gang(**changes), "Pod")[0]["spec"]


def test_a_gang_is_a_service_a_pod_group_and_pods_that_name_it():
    service, group, *pods = items = render_gang(**GANGS["nvidia"])
    assert [item["kind"] for item in items] == ["Service", "PodGroup", "Pod", "Pod"]
    assert items == render_gang(**GANGS["nvidia"])
    assert group["spec"] == {
        "minMember": 2,
        "minResources": {"cpu": "3000m", "memory": str(2**32), "nvidia.com/gpu": "4"},
        "queue": "trainshed-abc-default",
    }
    for pod in pods:
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == group["metadata"]["name"]
        assert (pod["spec"]["schedulerName"], pod["spec"]["subdomain"]) == ("volcano", service["metadata"]["name"])


def test_without_volcano_nothing_names_it():
    assert not re.search("volcano|PodGroup|group-name", json.dumps(render_gang(volcano=False)))


@pytest.mark.parametrize(
    ("stack", "cards"),
    [
        ("plain", {}),
        ("nvidia", {"nvidia.com/gpu": "2"}),
        ("hami", {"nvidia.com/gpu": "1", "nvidia.com/gpucores": "30", "nvidia.com/gpumem": "20480"}),
        (
            "vgpu",
            {"volcano.sh/vgpu-number": "1", "volcano.sh/vgpu-cores": "30", "volcano.sh/vgpu-memory-percentage": "25"},
        ),
        ("amd", {"amd.com/gpu": "1"}),
        ("ascend", {"huawei.com/Ascend910": "1"}),
    ],
)
def test_cards_are_asked_for_in_the_words_of_their_stack(stack, cards):
    pod = first_pod(**GANGS[stack] | {"gpu_runtime_class": "cards"})
    limits = pod["containers"][0]["resources"]["limits"]
    assert {name: amount for name, amount in limits.items() if "/" in name} == cards
    assert pod.get("runtimeClassName") == ("cards" if cards else None)


def test_a_job_never_starts_without_its_cards():
    """A device plugin that restarts offers none for a while."""
    with pytest.raises(NodeGone, match="no longer offers"):
        render_gang(slot={"gpus": (0,)}, node=node_object(**{"nvidia.com/gpu": "0"}))


def test_storages_become_volumes_and_the_shared_one_shows_only_the_job():
    items = render_gang(**GANGS["everything"])
    pod = of_kind(items, "Pod")[0]["spec"]
    volumes = {volume.pop("name"): volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: mount for mount in pod["containers"][0]["volumeMounts"]}
    assert [(volumes[mounts[path]["name"]], mounts[path].get("subPath")) for path in ("/a", "/b", "/c")] == [
        ({"nfs": {"server": "filer", "path": "/export"}}, "a/b"),
        ({"persistentVolumeClaim": {"claimName": "data"}}, None),
        ({"hostPath": {"path": "/h", "type": "Directory"}}, None),
    ]
    shown = {Path(mount["subPath"]).parts[:2] for mount in mounts.values() if mount["name"] == "shared"}
    assert shown == {("jobs", "bcd23456"), ("runtime",)}
    assert [secret["type"] for secret in of_kind(items, "Secret")] == ["Opaque", "kubernetes.io/dockerconfigjson"]
    assert not re.search("hunter2|password-1|green|--key", json.dumps(items))


@pytest.mark.parametrize("volume", [Volume(Path("/srv")), Volume(Path("/again"), claim="trainshed")])
def test_a_storage_that_holds_the_home_is_never_mounted(volume):
    with pytest.raises(Unavailable, match="the server's own files"):
        render_gang(inputs={"mounts": (Mount(volume.path, "/data", True),), "volumes": (volume,)})


def test_our_scores_are_a_preference_and_the_pool_a_requirement():
    slots = [Slot("worker", rank, NODE, 1500, None, ()) for rank in range(2)]
    admission = replace(admitted(slots), node_scores={NODE: 40, "best": 100, "worst": 0}, closed_nodes=("drained",))
    pod = first_pod(inputs={"admitted": admission}, node=node_object(labels={"trainshed/pool": "lab"}))
    affinity = pod["affinity"]["nodeAffinity"]
    preferred = affinity["preferredDuringSchedulingIgnoredDuringExecution"]
    weights = {each["preference"]["matchFields"][0]["values"][0]: each["weight"] for each in preferred}
    assert weights == {NODE: 100, "best": 50, "worst": 1}
    for term in affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]:
        assert {"key": "trainshed/pool", "operator": "In", "values": ["lab"]} in term["matchExpressions"]
        assert term["matchFields"] == [{"key": "metadata.name", "operator": "NotIn", "values": ["drained"]}]


def test_a_jobs_name_is_in_no_object():
    assert render_gang({"name": "7号模型 Fine-Tune ".ljust(50, "X")}) == render_gang()


@given(st.text(min_size=1, max_size=80), st.text(min_size=1, max_size=80))
def test_any_queue_and_tenant_get_a_valid_name_of_their_own(one, other):
    assert re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", queue_name("abc", one))
    assert re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?", label_value(one))
    assert (queue_name("abc", one) == queue_name("abc", other)) == (one == other)
