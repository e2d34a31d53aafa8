"""What the server neither reads nor writes for a job inside a host storage: the same as the sandbox keeps from it."""

import os
from collections.abc import Iterable
from pathlib import Path

from trainshed.backends.local.own_folders import server_folders, server_software, user_homes
from trainshed.engine.environment import default_root
from trainshed.spec.locations import join, lies_in


class Fence:
    def __init__(self, root: str, home: Path) -> None:
        """`root` is the storage's real path. No link is followed below it, so comparing paths as text is enough."""
        self._root = root
        # A storage may well lie in the home of the server's user. It is the rest of that home that is hidden.
        self._hidden = _real(server_folders(home)) + [path for path in _real(user_homes()) if lies_in(path, root)]
        self._guarded = self._hidden + _real([*server_software(), str(default_root())])

    def bars(self, path: str, *, writing: bool = False) -> bool:
        return any(lies_in(join(self._root, path), folder) for folder in (self._guarded if writing else self._hidden))


def _real(paths: Iterable[str]) -> list[str]:
    return list(map(os.path.realpath, paths))
