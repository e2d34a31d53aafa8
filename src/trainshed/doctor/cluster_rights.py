"""Asks the cluster whether the server's account may do all that the server does."""

from typing import NamedTuple

from trainshed.backends.kubernetes.api import Api
from trainshed.backends.kubernetes.names import VOLCANO_API
from trainshed.doctor.finding import Finding, Level
from trainshed.spec.kubernetes import KubernetesSettings

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_VOLCANO = VOLCANO_API.partition("/")[0]


class Right(NamedTuple):
    group: str
    resource: str
    verbs: str
    in_namespace: bool


#: A test keeps these equal to what the Helm chart grants.
RIGHTS = (
    Right("", "pods", "create delete get list watch", in_namespace=True),
    Right("", "services", "create delete get list watch", in_namespace=True),
    Right("", "secrets", "create", in_namespace=True),
    Right("", "events", "list watch", in_namespace=True),
    Right("", "persistentvolumeclaims", "get", in_namespace=True),
    Right("", "nodes", "list watch", in_namespace=False),
    Right("", "pods", "list watch", in_namespace=False),
    Right(_VOLCANO, "podgroups", "create delete list watch", in_namespace=True),
    Right(_VOLCANO, "queues", "create delete list patch", in_namespace=False),
)


def check_rights(api: Api, settings: KubernetesSettings, *, has_volcano: bool) -> Finding:
    lacking = []
    for group, resource, verbs, in_namespace in RIGHTS:
        # Even to learn that there is no Volcano, the server lists its PodGroups.
        if group == _VOLCANO and not has_volcano and (settings.scheduler == "default" or not in_namespace):
            continue
        subject = {"group": group, "resource": resource, "namespace": settings.namespace if in_namespace else ""}
        subject |= {"name": settings.claim} if resource == "persistentvolumeclaims" else {}
        if refused := [verb for verb in verbs.split() if not _may(api, verb=verb, **subject)]:
            lacking.append(f"{', '.join(refused)} {resource}{'' if in_namespace else ' in the whole cluster'}")
    if lacking:
        fix = "Grant the roles of the Helm chart's templates/rbac.yaml; `helm upgrade` restores them. Then check again."
        return Finding("rights", Level.FAILED, f"The server's account may not: {'; '.join(lacking)}.", fix)
    if _may(api, verb="list", resource="secrets"):
        detail = "The server's account can read every Secret of the cluster, which is far more than it needs."
        return Finding("rights", Level.WARNING, detail, "Give it the Helm chart's ServiceAccount instead.")
    return Finding("rights", Level.OK, "The server's account has the rights that it needs.")


def _may(api: Api, **attributes: str) -> bool:
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}
    return bool(api.call("POST", _REVIEWS, review | {"spec": {"resourceAttributes": attributes}})["status"]["allowed"])
