"""The server's own folders, which jobs must not reach even where a storage holds them."""

import contextlib
import os
import pwd
import sys
from pathlib import Path

from trainshed import agent


def server_folders(home: Path) -> list[str]:
    """Parts of the home may have been moved to another disk, and linked."""
    return [str(home), *(str(path) for path in home.iterdir() if path.is_symlink())]


def user_homes() -> list[str]:
    homes = {os.path.expanduser("~")}
    with contextlib.suppress(KeyError):
        homes.add(pwd.getpwuid(os.geteuid()).pw_dir)
    # System accounts have homes such as / and /usr/sbin.
    return [home for home in homes if os.path.isabs(home) and not Path("/usr/sbin").is_relative_to(home)]


def server_software() -> list[str]:
    return [sys.prefix, sys.base_prefix, str(Path(agent.__file__).parents[1])]
