"""The socket through which the server opens terminals in a replica."""

import contextlib
import socket
from pathlib import Path
from typing import Protocol

from trainshed.agent.line import listen
from trainshed.agent.pump import Pump
from trainshed.agent.tree import Tree


class Door(Protocol):
    def close(self) -> None: ...


class TerminalDoor:
    """It lies in the replica's folder, which only the server's user can enter and no confined job sees."""

    def __init__(self, path: Path, pump: Pump, tree: Tree) -> None:
        self._path, self._pump, self._tree = path, pump, tree
        self._listener: socket.socket | None = None
        with contextlib.suppress(OSError):  # the job runs all the same
            self._listener = listen(path)
            pump.watch(self._listener.fileno(), self._admit)

    def close(self) -> None:
        """Ends the open terminals too."""
        if self._listener is not None:
            self._pump.forget(self._listener.fileno())
            self._listener.close()
            self._listener = None
            with contextlib.suppress(OSError):
                self._path.unlink()
            self._tree.hang_up()

    def _admit(self) -> None:
        with contextlib.suppress(OSError):
            if self._listener is not None:
                self._tree.open_terminal(self._listener.accept()[0])
