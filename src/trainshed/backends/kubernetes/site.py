"""What manifests depend on, beside the attempt."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from trainshed.backends.kubernetes.nodes import ClusterNode
from trainshed.spec.kubernetes import KubernetesSettings


@dataclass(frozen=True)
class Site:
    settings: KubernetesSettings
    #: Tells this server's objects from those of any other in the cluster.
    installation: str
    #: These three are as the server sees them, and the last two lie in the first.
    volume_root: Path
    jobs_root: Path
    runtime: Path
    #: The server's user and group.
    uid: int
    gid: int
    has_volcano: bool
    nodes: Mapping[str, ClusterNode]

    def ids_for(self, user: str | None) -> tuple[int, int]:
        uid, _, gid = (user or str(self.uid)).partition(":")
        return int(uid), int(gid or self.gid)
