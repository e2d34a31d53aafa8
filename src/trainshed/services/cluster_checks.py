"""Refuses what a cluster cannot give a job, or must not give a member's."""

import os
import re

from sqlalchemy.orm import Session

from trainshed.scheduler.access import pools_for
from trainshed.services.context import Caller, Context
from trainshed.services.image_lookup import look_up
from trainshed.services.planning import Plan
from trainshed.services.pod_inputs import default_image
from trainshed.spec.catalog import EnvironmentSpec, StorageSpec
from trainshed.spec.errors import Forbidden, InvalidInput
from trainshed.spec.parse import JobSpec
from trainshed.spec.paths import MOUNT_PATH, overlap
from trainshed.spec.roles import Role

_NO_ENVIRONMENT = "a pod cannot use an environment of the server's machine. Use an `image`, or `requirements`"
_HOST_ONLY = {
    "in_place": "a pod cannot work in a folder of the server's machine. Send it as `code`, or use `mounts`",
    "submitter_env": "a pod has its image's PATH and HOME. Name the variables that it needs under `env`",
    "environment": _NO_ENVIRONMENT,
}
#: Under these, a key can give a pod networks, devices, priority, or a place on a node that runs the cluster.
_POWERFUL = re.compile(
    r"([^/]*\.)?(kubernetes\.io|k8s\.io|volcano\.sh|cncf\.io|projectcalico\.org|cilium\.io|hami\.io|nvidia\.com"
    r"|huawei\.com|amazonaws\.com|istio\.io|linkerd\.io|hashicorp\.com|gke\.io|openshift\.io|ovn\.org|antrea\.io"
    r"|aliyun\.com|alibabacloud\.com|amd\.com|azure\.workload\.identity|trainshed)/|io\.(kubernetes|katacontainers)\.",
    re.IGNORECASE,
)


def check_job_fits_back_end(ctx: Context, caller: Caller, spec: JobSpec) -> None:
    """`node_selector` and `tolerations` mean nothing on one machine, and are let pass so that one file serves both."""
    if ctx.cluster is None:
        return
    for field, problem in _HOST_ONLY.items():
        if getattr(spec, field, None):
            raise _refusal(field, problem)
    if caller.role is Role.ADMIN:
        return
    for field, keys in (("annotations", spec.annotations), ("tolerations", [each.key for each in spec.tolerations])):
        for key in filter(_POWERFUL.match, keys):
            message = f"{field}: {key} belongs to the cluster, so only an administrator may use it. Remove it."
            raise Forbidden(message, field=field)
    if spec.user is not None and int(spec.user.partition(":")[0]) == 0 != os.geteuid():
        raise Forbidden("user: only an administrator's job may be root on a cluster. Choose another.", field="user")


def check_plan_fits_back_end(ctx: Context, session: Session, caller: Caller, plan: Plan) -> None:
    """With the project's defaults filled in, and the image pinned."""
    if (settings := ctx.settings.kubernetes) is None:
        return
    spec = plan.spec
    if getattr(spec, "environment", None):
        raise _refusal("environment", f"{_NO_ENVIRONMENT}, and take the environment out of the project's policy")
    for mount in spec.mounts:
        if overlap(mount.path, MOUNT_PATH):
            raise _refusal("mounts", f"{mount.path} clashes with the job's folder, {MOUNT_PATH}. Choose another path")
    if spec.image is not None:
        if (row := look_up(session, spec.image, caller.tenant)) is not None and row.address is None:
            problem = "nodes cannot load an uploaded archive. Push the image to a registry, and add it by its address"
            raise _refusal("image", problem)
        return
    with_nodes = {node.pool for node in plan.idle_cluster.nodes}
    for pool in filter(with_nodes.__contains__, pools_for(plan.idle_cluster, plan.request)):
        default_image(session, settings, spec, pool)


def check_entry_fits_back_end(ctx: Context, spec: StorageSpec | EnvironmentSpec) -> None:
    settings = ctx.settings.kubernetes
    if isinstance(spec, EnvironmentSpec):
        if settings is not None:
            raise _refusal("path", _NO_ENVIRONMENT)
    elif settings is None:
        if spec.claim is not None:
            raise InvalidInput("claim: this server uses no cluster. Give only `path`.", field="claim")
    elif spec.claim == settings.claim:
        raise InvalidInput("claim: it holds the server's home and every job's files. Use another.", field="claim")


def _refusal(field: str, problem: str) -> InvalidInput:
    return InvalidInput(f"{field}: {problem}.", code="not_on_cluster", field=field)
