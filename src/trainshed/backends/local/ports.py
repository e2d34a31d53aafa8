"""Picks the port on which an attempt's replicas meet."""

import random
import socket
from collections.abc import Collection

# Below the kernel's range for outgoing connections, one of which could take the port before the job binds it.
_PORTS = range(20000, 29000)


def pick_port(taken: Collection[int]) -> int:
    for _ in range(1000):
        port = random.choice(_PORTS)
        if port not in taken and _is_free(port):
            return port
    raise OSError(f"no port is free between {_PORTS.start} and {_PORTS.stop}")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
