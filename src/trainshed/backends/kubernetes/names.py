"""The names and labels of what Trainshed makes on a cluster. None comes from a job's own name."""

import hashlib
import re
from typing import Any

from trainshed.backends.protocol import AttemptKey
from trainshed.launch.wiring import attempt_domain, replica_host

#: An object as the API server sends and takes it.
Object = dict[str, Any]

INSTALLATION, TENANT, JOB, ATTEMPT, REPLICA = (
    f"trainshed/{name}" for name in ("installation", "tenant", "job", "attempt", "replica")
)
#: These are an administrator's, on nodes.
POOL, SCENARIO = "trainshed/pool", "trainshed/scenario"
VOLCANO_API = "scheduling.volcano.sh/v1beta1"
CONTAINER = "main"

_MAX_LENGTH = 63


def group_name(key: AttemptKey) -> str:
    """Of the attempt's Service and its PodGroup."""
    return attempt_domain(key.job_id, key.number)


def pod_name(key: AttemptKey, replica: str) -> str:
    return replica_host(group_name(key), key.replicas.index(replica))


def queue_name(installation: str, queue: str) -> str:
    """Volcano's queues belong to the whole cluster, which other installations may share."""
    return dns_label(f"trainshed-{installation}-{queue}")


def dns_label(text: str) -> str:
    """The text itself if it will do. Otherwise a hash keeps different texts apart."""
    if re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", text):
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    readable = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", text.lower()))
    return f"{readable[: _MAX_LENGTH - len(digest) - 1].rstrip('-') or 'x'}-{digest}"


def label_value(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?", text) else dns_label(text)


def attempt_labels(installation: str, key: AttemptKey) -> dict[str, str]:
    return {INSTALLATION: installation, JOB: key.job_id, ATTEMPT: str(key.number)}


def labels_of(item: Object) -> dict[str, str]:
    return dict(item["metadata"].get("labels") or {})
