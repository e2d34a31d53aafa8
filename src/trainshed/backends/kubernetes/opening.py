"""Makes the back end of a server's home."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainshed.backends.kubernetes.backend import KubernetesBackend
from trainshed.files import write_private
from trainshed.home import Home
from trainshed.launch.environment import CERTIFICATE_VARIABLES
from trainshed.launch.model import Host
from trainshed.spec.kubernetes import KubernetesSettings

logger = logging.getLogger(__name__)


def open_cluster(home: Home, settings: KubernetesSettings, wake: Callable[[], None]) -> KubernetesBackend:
    """A cluster that does not answer yet is no reason not to start."""
    if not home.installation_file.exists():
        write_private(home.installation_file, secrets.token_hex(4))
    backend = KubernetesBackend(settings, home.installation_file.read_text().strip(), home.jobs, wake)
    for caveat in backend.caveats():
        logger.warning("%s", caveat)
    return backend


def host_for_pods(host: Host, home: Home) -> Host:
    """A pod can be given only those of the server's certificates that lie on the shared volume."""
    elsewhere = [name for name in CERTIFICATE_VARIABLES if home.path not in Path(host.env.get(name, "")).parents]
    return replace(host, env={name: value for name, value in host.env.items() if name not in elsewhere})
