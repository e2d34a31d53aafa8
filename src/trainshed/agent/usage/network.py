"""A replica's traffic. It shares the machine's interfaces, so the counters of its TCP sockets are added up."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST_ALL, _INET_DIAG_INFO = 4, 20, 0x301, 2
#: Every state but listening and TIME_WAIT, which carry no data.
_STATES = 0xFFF & ~(1 << 10 | 1 << 6)
_HEADER = struct.Struct("=IHHII")
#: Where inet_diag_msg has the socket's inode and ends, and where tcp_info has bytes_acked and bytes_received.
_INODE_AT, _ATTRIBUTES_AT, _COUNTERS_AT = 68, 72, 120


class Traffic:
    def __init__(self) -> None:
        self._counters: dict[int, tuple[int, int]] = {}

    def since_last(self, pids: Iterable[int]) -> tuple[int, int] | None:
        """Bytes sent and received by the sockets that are open now. None where they cannot be seen."""
        try:
            inodes = _socket_inodes(pids)
            counters = {inode: counts for inode, counts in _tcp_counters() if inode in inodes} if inodes else {}
        except OSError:
            return None
        before, self._counters = self._counters, counters
        sent, received = (
            sum(max(counts[way] - before.get(inode, (0, 0))[way], 0) for inode, counts in counters.items())
            for way in (0, 1)
        )
        return sent, received


def _socket_inodes(pids: Iterable[int]) -> set[int]:
    """Raises PermissionError if all the processes are another user's."""
    inodes, closed, has_seen = set(), None, False
    for pid in pids:
        try:
            numbers = os.listdir(f"/proc/{pid}/fd")
        except OSError as error:
            closed = error if isinstance(error, PermissionError) else closed
            continue
        has_seen = True
        for number in numbers:
            with contextlib.suppress(OSError):
                if (target := os.readlink(f"/proc/{pid}/fd/{number}")).startswith("socket:["):
                    inodes.add(int(target[8:-1]))
    if closed and not has_seen:
        raise closed
    return inodes


def _tcp_counters() -> Iterator[tuple[int, tuple[int, int]]]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        for family in (socket.AF_INET, socket.AF_INET6):
            request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << _INET_DIAG_INFO - 1, _STATES)
            kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST_ALL, 0, 0) + request)
            for message in _replies(kernel):
                for kind, info in _items(message[_ATTRIBUTES_AT:], struct.Struct("=HH")):
                    if kind == _INET_DIAG_INFO and len(info) >= _COUNTERS_AT + 16:
                        sent, received = struct.unpack_from("=QQ", info, _COUNTERS_AT)
                        yield struct.unpack_from("=I", message, _INODE_AT)[0], (sent, received)


def _replies(kernel: socket.socket) -> Iterator[bytes]:
    while True:
        for kind, message in _items(kernel.recv(2**16), _HEADER):
            if kind != _SOCK_DIAG_BY_FAMILY:  # the end, or an error
                return
            yield message


def _items(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Netlink's messages and their attributes both begin with a length and a type, and are padded to 4 bytes."""
    position = 0
    while position + header.size <= len(data):
        length, kind, *_ = header.unpack_from(data, position)
        yield kind, data[position + header.size : position + length]
        position += max(length + 3 & ~3, header.size)
