"""Takes the place of ssh and sshd between the replicas of an MPI job.

    mpi_agent.py CONFIG serve HOST            on a worker, until it is stopped
    mpi_agent.py CONFIG call HOST WORDS...    as mpirun's remote shell

Each side proves that it knows the attempt's secret, which itself is never sent.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import json
import os
import selectors
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

_NONCE_BYTES = 16
_HANDSHAKE_SECONDS = 30
_HEADER = struct.Struct("!BI")
#: Kinds of message. 1 and 2 are output, for the descriptor of that number.
_COMMAND, _EXIT = 0, 3
#: MPI's own daemons, whose children are the ranks.
_DAEMONS = ("orted", "prted", "hydra_pmi_proxy")
#: As ssh exits for a failure of its own.
_FAILED = 255


def _receive(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = peer.recv(size - len(data))
        if not chunk:
            raise ConnectionError("it was closed")
        data += chunk
    return data


def _send_message(peer: socket.socket, kind: int, data: bytes) -> None:
    peer.sendall(_HEADER.pack(kind, len(data)) + data)


def _receive_message(peer: socket.socket) -> tuple[int, bytes]:
    kind, size = _HEADER.unpack(_receive(peer, _HEADER.size))
    return kind, _receive(peer, size)


def _authenticate(peer: socket.socket, secret: str, host: str, side: str, other_side: str) -> None:
    def proof(by: str, nonces: bytes) -> bytes:
        return hmac.new(secret.encode(), f"{by} {host} ".encode() + nonces, hashlib.sha256).digest()

    ours = os.urandom(_NONCE_BYTES)
    peer.sendall(ours)
    theirs = _receive(peer, _NONCE_BYTES)
    peer.sendall(proof(side, ours + theirs))
    expected = proof(other_side, theirs + ours)
    if not hmac.compare_digest(_receive(peer, len(expected)), expected):
        raise PermissionError("it does not know this job's secret")


class Worker:
    def __init__(self, config: dict[str, Any], host: str) -> None:
        self._config, self._host = config, host
        self._sessions: set[int] = set()
        self._is_stopping = False

    def serve(self) -> int:
        port = self._config["hosts"][self._host]["port"]
        try:
            listener = socket.create_server((self._config["listen"], port))
        except OSError as error:
            return _fail(f"cannot listen on port {port}: {error}")
        signal.signal(signal.SIGTERM, self._stop)
        listener.settimeout(0.1)
        while self._sessions or not self._is_stopping:
            with contextlib.suppress(OSError):
                threading.Thread(target=self._attend, args=(listener.accept()[0],), daemon=True).start()
        return 0

    def _stop(self, *_: object) -> None:
        """Only the ranks are told. A daemon that is told kills them a second later, whatever the grace period."""
        self._is_stopping = True
        for session in list(self._sessions):
            for group in _rank_groups(session) or {session}:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGTERM)

    def _attend(self, peer: socket.socket) -> None:
        with peer, contextlib.suppress(OSError):
            peer.settimeout(_HANDSHAKE_SECONDS)
            _authenticate(peer, self._config["secret"], self._host, "worker", "caller")
            command = os.fsdecode(_receive_message(peer)[1])
            peer.settimeout(None)
            if not self._is_stopping:
                self._run(command, peer)

    def _run(self, command: str, peer: socket.socket) -> None:
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        child = subprocess.Popen(
            ["bash", "-c", command], stdin=nothing, stdout=pipe, stderr=pipe, start_new_session=True
        )
        self._sessions.add(child.pid)
        try:
            with child:
                try:
                    _relay_output(child, peer)
                except OSError:  # mpirun is gone
                    os.killpg(child.pid, signal.SIGTERM)
                    raise
            _send_message(peer, _EXIT, bytes([child.returncode if child.returncode >= 0 else 128 - child.returncode]))
        finally:
            self._sessions.discard(child.pid)


def _relay_output(child: subprocess.Popen[bytes], peer: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        for kind, source in enumerate((peer, child.stdout, child.stderr)):
            if source is not None:
                selector.register(source, selectors.EVENT_READ, kind)
        while len(selector.get_map()) > 1:
            for key, _ in selector.select():
                if key.fileobj is peer:
                    raise ConnectionError("it was closed")
                if data := os.read(key.fd, 2**16):
                    _send_message(peer, key.data, data)
                else:
                    selector.unregister(key.fileobj)


def _rank_groups(session: int) -> set[int]:
    """The process groups of the ranks under a command. A daemon gives each rank its own."""
    rows = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            name, _, rest = stat.read_text(errors="replace").partition("(")[2].rpartition(")")
            parent, group, its_session = map(int, rest.split()[1:4])
            rows[int(stat.parent.name)] = (name, parent, group, its_session)
    daemons = {pid for pid, (name, _, _, its_session) in rows.items() if name in _DAEMONS and its_session == session}
    return {group for _, parent, group, _ in rows.values() if parent in daemons}


def call(config: dict[str, Any], words: list[str]) -> int:
    while words and words[0].startswith("-"):  # options for ssh
        words = words[1:]
    host = words[0].partition(".")[0] if words else ""
    if host == config.get("launcher"):  # a script's own host list names it, and mpirun does not know it for itself
        os.execvp("bash", ["bash", "-c", " ".join(words[1:])])
    if host not in config["hosts"]:
        return _fail(f"{host!r} is no worker of this job. Its workers are: {', '.join(config['hosts']) or 'none'}")
    entry = config["hosts"][host]
    try:
        with _connect(entry) as peer:
            _authenticate(peer, config["secret"], host, "caller", "worker")
            # The worker tells its ranks to stop. Leaving before they have would make mpirun kill them.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            _send_message(peer, _COMMAND, os.fsencode(" ".join(words[1:])))
            while True:
                kind, data = _receive_message(peer)
                if kind == _EXIT:
                    return data[0]
                output = (sys.stdout if kind == 1 else sys.stderr).buffer
                output.write(data)
                output.flush()
    except OSError as error:
        return _fail(f"lost the connection to replica {entry['replica']}: {error}")


def _connect(entry: dict[str, Any]) -> socket.socket:
    """Waits, since a worker may still be starting. One that cannot start ends the job, and with it this wait."""
    pause_seconds = 0.02
    while True:
        with contextlib.suppress(OSError):
            peer = socket.create_connection((entry["address"], entry["port"]), timeout=10)
            peer.settimeout(None)
            return peer
        time.sleep(pause_seconds)
        pause_seconds = min(2 * pause_seconds, 1)


def _fail(message: str) -> int:
    print(f"Trainshed's MPI agent: {message}.", file=sys.stderr)
    return _FAILED


def main() -> int:
    file, mode, *words = sys.argv[1:]
    config = json.loads(Path(file).read_bytes())
    if scratch := os.environ.get("TRAINSHED_CACHE_DIR"):
        # Daemons that share a machine's /tmp remove each other's files. mpirun would pass its own setting to them all.
        os.environ.update(OMPI_MCA_orte_tmpdir_base=scratch, PRTE_MCA_prte_tmpdir_base=scratch)
    return Worker(config, words[0]).serve() if mode == "serve" else call(config, words)


if __name__ == "__main__":
    sys.exit(main())
