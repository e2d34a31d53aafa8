"""Checks of a cluster, made with the server's own account."""

from collections.abc import Iterator
from contextlib import closing

from trainshed.backends.kubernetes.api import Api, Refused, path_of
from trainshed.backends.kubernetes.names import VOLCANO_API, Object
from trainshed.backends.protocol import Unreachable
from trainshed.doctor import cluster_nodes, cluster_pods
from trainshed.doctor.cluster_rights import check_rights
from trainshed.doctor.finding import Finding, Level
from trainshed.doctor.trial import Trials
from trainshed.home import Home
from trainshed.spec.errors import TrainshedError
from trainshed.spec.kubernetes import KubernetesSettings

_INSTALL_VOLCANO = "Install Volcano, or set `kubernetes.scheduler` to `default`."


def examine_cluster(home: Home, settings: KubernetesSettings) -> list[Finding]:
    findings: list[Finding] = []
    try:
        with closing(Api(settings.kubeconfig)) as api:
            for finding in _checks(api, home, settings):
                findings.append(finding)  # one by one, so that an outage keeps those before it
    except (Unreachable, Refused) as error:
        fix = "Check the address and the credentials, and that no firewall or NetworkPolicy is in the way."
        findings.append(Finding("cluster", Level.FAILED, error.message, fix))
    except TrainshedError as error:
        findings.append(Finding("cluster", Level.FAILED, "The server has no way to its cluster.", error.message))
    return findings


def _checks(api: Api, home: Home, settings: KubernetesSettings) -> Iterator[Finding]:
    version = api.call("GET", "/version")["gitVersion"]
    yield Finding("cluster", Level.OK, f"Kubernetes {version} answers. Jobs run in the namespace {settings.namespace}.")
    has_volcano = settings.scheduler != "default" and _has_volcano(api)
    yield (rights := check_rights(api, settings, has_volcano=has_volcano))
    if rights.status is Level.FAILED:
        return
    yield _check_scheduler(api, settings, has_volcano=has_volcano)
    nodes = [item for page in api.list(path_of("nodes"), {}) for item in page["items"] or ()]
    yield (usable := cluster_nodes.check_nodes(nodes, settings))
    yield cluster_nodes.check_accelerators(nodes)
    claim = api.get(path_of("persistentvolumeclaims", settings.namespace, settings.claim))
    yield (volume := _check_claim(claim, settings, len(nodes)))

    with closing(Trials(api, settings)) as trials:
        yield (admission := cluster_pods.check_admission(trials))
        if admission.status is Level.FAILED:
            return
        yield cluster_pods.check_priorities(trials, settings)
        if usable.status is Level.FAILED:
            return
        images, sound_image = cluster_pods.check_images(trials, settings)
        yield from images
        if volume.status is not Level.FAILED:
            yield cluster_pods.check_like_a_job(trials, home, settings, sound_image, has_volcano=has_volcano)


def _has_volcano(api: Api) -> bool:
    kinds = (api.get(f"/apis/{VOLCANO_API}") or {}).get("resources", ())
    return {"podgroups", "queues"} <= {kind["name"] for kind in kinds}


def _check_scheduler(api: Api, settings: KubernetesSettings, *, has_volcano: bool) -> Finding:
    one_by_one = "A gang's pods are placed one by one, so some may hold GPUs while others wait."
    if settings.scheduler == "default":
        return Finding("scheduler", Level.OK, f"The cluster's default one, as the settings say. {one_by_one}")
    if not has_volcano:
        detail = "The cluster lacks Volcano's PodGroup and Queue definitions."
        if settings.scheduler == "volcano":
            return Finding("scheduler", Level.FAILED, f"{detail} No job starts.", _INSTALL_VOLCANO)
        return Finding("scheduler", Level.WARNING, f"{detail} {one_by_one}", _INSTALL_VOLCANO)
    queues = [item for page in api.list(path_of("queues"), {}) for item in page["items"] or ()]
    if not any(queue.get("status", {}).get("state") for queue in queues):
        detail = "Volcano's definitions are installed, but it has opened no queue, so it does not seem to run."
        return Finding("scheduler", Level.FAILED, detail, f"See its pods, in volcano-system. {_INSTALL_VOLCANO}")
    return Finding("scheduler", Level.OK, "Volcano is installed, and has opened its queues.")


def _check_claim(claim: Object | None, settings: KubernetesSettings, nodes: int) -> Finding:
    name = f"The claim {settings.claim}"
    if claim is None:
        fix = "Create it, with the access mode ReadWriteMany, or name another."
        return Finding("volume", Level.FAILED, f"{name} does not exist in the namespace {settings.namespace}.", fix)
    status = claim.get("status", {})
    if status.get("phase") != "Bound":
        look = f"kubectl --namespace {settings.namespace} describe pvc {settings.claim}"
        fix = f"`{look}` says why. Its storage class must offer ReadWriteMany."
        return Finding("volume", Level.FAILED, f"{name} is {status.get('phase', 'Pending')}: it has no volume.", fix)
    if "ReadWriteMany" not in (modes := status.get("accessModes", ())):
        level = Level.WARNING if nodes == 1 and "ReadWriteOnce" in modes else Level.FAILED
        detail = f"{name} is {' and '.join(modes)}, so pods on other nodes cannot share it with the server."
        return Finding("volume", level, detail, "Move the home to a ReadWriteMany claim, such as one on NFS or CephFS.")
    return Finding("volume", Level.OK, f"{name} is bound, ReadWriteMany, with {status['capacity']['storage']}.")
