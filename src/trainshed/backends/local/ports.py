"""Picks the ports on which an attempt's replicas meet."""

import itertools
import random
import socket
from collections.abc import Collection

# Below the kernel's range for outgoing connections, one of which could take the port before the job binds it.
_PORTS = range(20000, 29000)


def pick_ports(count: int, taken: Collection[int]) -> list[int]:
    used, first = set(taken), random.randrange(len(_PORTS))
    candidates = (port for port in itertools.chain(_PORTS[first:], _PORTS[:first]) if port not in used)
    ports = list(itertools.islice(filter(_is_free, candidates), count))
    if len(ports) < count:
        raise OSError(f"too few ports are free between {_PORTS.start} and {_PORTS.stop}")
    return ports


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
