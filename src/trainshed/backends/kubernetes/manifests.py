"""An attempt -> the objects that run it. Pure functions.

A pod's manifest holds no command, variable or secret of the job's: its supervisor reads those from its orders.
"""

import base64
import json
import math
from collections import Counter
from typing import Any

from trainshed.agent.pod import places
from trainshed.backends.kubernetes import names, placing
from trainshed.backends.kubernetes.names import VOLCANO_API, Object, group_name, pod_name
from trainshed.backends.kubernetes.nodes import ClusterNode
from trainshed.backends.kubernetes.quantities import amounts
from trainshed.backends.kubernetes.runtime import START_SCRIPT
from trainshed.backends.kubernetes.site import Site
from trainshed.backends.kubernetes.volumes import pod_volumes, secrets_name
from trainshed.backends.protocol import AttemptKey, NodeGone
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Admitted, Image, Launch, ReplicaLaunch
from trainshed.scheduler.model import Queue, Slot
from trainshed.spec.errors import Unavailable
from trainshed.spec.fields import Priority

#: Beyond the job's grace period, for the supervisor to kill what is left and write its records.
CLEAN_UP_SECONDS = 30
HIDDEN = "(hidden)"


def render(site: Site, key: AttemptKey, launch: Launch) -> list[Object]:
    """In the order of their making. The Service comes first, and then owns the others."""
    if launch.image is None or launch.admitted is None:
        raise Unavailable("A job on a cluster needs an image. Give it an `image`.")
    pods = [_pod(site, key, launch, launch.image, launch.admitted, replica) for replica in launch.replicas]
    metadata = _metadata(site, key, launch.admitted, group_name(key))
    groups = [_pod_group(site, metadata, launch.admitted, pods)] if site.has_volcano else []
    return [_service(site, key, metadata), *_secrets(key, launch, launch.image, metadata), *groups, *pods]


def without_secrets(items: list[Object]) -> list[Object]:
    return [item | {"data": dict.fromkeys(item["data"], HIDDEN)} if "data" in item else item for item in items]


def render_queue(installation: str, queue: Queue) -> Object:
    """With no `capability`: quotas are ours, and Volcano's could refuse a job that was already admitted."""
    labels = {names.INSTALLATION: installation}
    metadata = {"name": names.queue_name(installation, queue.name), "labels": labels}
    spec = {"weight": queue.weight, "reclaimable": queue.reclaimable}
    return {"apiVersion": VOLCANO_API, "kind": "Queue", "metadata": metadata, "spec": spec}


def _metadata(site: Site, key: AttemptKey, admitted: Admitted, name: str) -> Object:
    labels = {"app.kubernetes.io/managed-by": "trainshed", names.TENANT: names.label_value(admitted.request.tenant)}
    labels |= names.attempt_labels(site.installation, key)
    return {"name": name, "namespace": site.settings.namespace, "labels": labels}


def _service(site: Site, key: AttemptKey, metadata: Object) -> Object:
    selector = names.attempt_labels(site.installation, key)
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def _secrets(key: AttemptKey, launch: Launch, image: Image, metadata: Object) -> list[Object]:
    def secret(name: str, kind: str, file: str, content: Any) -> Object:
        data = {file: _base64(json.dumps(content))}
        head = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata | {"name": name}}
        return head | {"type": kind, "immutable": True, "data": data}

    items = [secret(secrets_name(key), "Opaque", places.SECRETS_FILE, dict(launch.secrets))] if launch.secrets else []
    if image.credentials is not None:
        logins = {"auths": {image.address.partition("/")[0]: {"auth": _base64(":".join(image.credentials))}}}
        items.append(secret(_login_name(key), "kubernetes.io/dockerconfigjson", ".dockerconfigjson", logins))
    return items


def _login_name(key: AttemptKey) -> str:
    return f"{group_name(key)}-registry"


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _pod_group(site: Site, metadata: Object, admitted: Admitted, pods: list[Object]) -> Object:
    needed = sum((amounts(pod["spec"]["containers"][0]["resources"]["requests"]) for pod in pods), Counter[str]())
    # Volcano holds back a group whose minimum names a resource that no node offers, as with HAMi's shares.
    cards = {each.stack.cards for each in site.nodes.values() if each.stack}
    counted = [name for name in needed if name in ("cpu", "memory", *cards)]
    spec = {
        "minMember": len(pods),
        "minResources": {name: f"{needed[name]}{'m' * (name == 'cpu')}" for name in counted},
        "queue": names.queue_name(site.installation, admitted.queue.name),
        **_priority(site, admitted),
    }
    return {"apiVersion": VOLCANO_API, "kind": "PodGroup", "metadata": metadata, "spec": spec}


def _priority(site: Site, admitted: Admitted) -> Object:
    name = site.settings.priority_classes.get(list(Priority)[admitted.request.priority - 1])
    return {"priorityClassName": name} if name else {}


def _pod(site: Site, key: AttemptKey, launch: Launch, image: Image, admitted: Admitted, own: ReplicaLaunch) -> Object:
    slot, folder = own.slot, JobFolder(site.jobs_root, key.job_id)
    name, planned = pod_name(key, slot.replica), _planned_node(site, slot)
    demand = next(demand for demand in admitted.request.gang if demand.role == slot.role)
    metadata = _metadata(site, key, admitted, name)
    metadata["labels"][names.REPLICA] = slot.replica
    metadata["annotations"] = {
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        **launch.annotations,
        **({"scheduling.k8s.io/group-name": group_name(key)} if site.has_volcano else {}),
    }
    volumes, mounts = pod_volumes(site, key, launch, own)
    orders = places.JOB / folder.relative(folder.orders(key.number, slot.replica).folder)
    container = {
        "name": names.CONTAINER,
        "image": image.address,
        # The node's copy may be another tenant's, so the registry is asked whether this job may have it.
        "imagePullPolicy": "IfNotPresent" if image.may_use_local else "Always",
        # With -p, bash reads no start-up file of the image's. The kubelet would expand $(NAME) and $$.
        "command": ["bash", "-p", "-c", START_SCRIPT.replace("$(", "$$("), "trainshed", str(orders)],
        "workingDir": "/",
        # CUDA images ask for all of the node's cards in this variable.
        "env": [] if slot.gpus else [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": placing.resources(slot, demand, planned),
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    logins = [_login_name(key)] if image.credentials else site.settings.image_pull_secrets * image.is_default
    spec = {
        "hostname": name,
        "subdomain": group_name(key),
        **_own_name(key, name),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": math.ceil(launch.grace_seconds) + CLEAN_UP_SECONDS,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": _identity(site, launch.user),
        "imagePullSecrets": [{"name": each} for each in logins],
        **({"schedulerName": "volcano"} if site.has_volcano else {}),
        **_priority(site, admitted),
        **({"runtimeClassName": runtime} if slot.gpus and (runtime := site.settings.gpu_runtime_class) else {}),
        "nodeSelector": dict(demand.node_selector),
        "tolerations": placing.tolerations(slot, demand, planned),
        "affinity": placing.affinity(admitted, slot, planned),
        "containers": [container],
        "volumes": volumes,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _own_name(key: AttemptKey, name: str) -> Object:
    """A lone replica has no peer to reach it, so it need not wait for the cluster's DNS."""
    alias = {"ip": "127.0.0.1", "hostnames": [f"{name}.{group_name(key)}"]}
    return {"hostAliases": [alias]} if len(key.replicas) == 1 else {}


def _planned_node(site: Site, slot: Slot) -> ClusterNode:
    if (planned := site.nodes.get(slot.node)) is None:
        raise NodeGone(f"The node {slot.node} has left the cluster.")
    if slot.gpus and planned.stack is None:  # as while its device plugin restarts
        raise NodeGone(f"The node {slot.node} no longer offers its cards.")
    return planned


def _identity(site: Site, user: str | None) -> Object:
    """With no `fsGroup`, for which the kubelet would change every file of the shared volume."""
    uid, gid = site.ids_for(user)
    return {
        "runAsUser": uid,
        "runAsGroup": gid,
        "runAsNonRoot": uid != 0,
        "supplementalGroups": [site.gid] if gid != site.gid else [],
        "seccompProfile": {"type": "RuntimeDefault"},
    }
