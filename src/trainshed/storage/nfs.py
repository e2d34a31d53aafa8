"""Tells a mounted NFS export from the bare folder under it, where nothing must ever be written."""

import re
from pathlib import Path

from trainshed.storage.store import Unreachable


def require_export(export: str, path: str, folder: int) -> None:
    """Goes by the open `folder`, so an unmount after the check cannot divert what is done through it."""
    source = mount_source(folder)
    if source.rstrip("/") != export.rstrip("/"):
        message = f"The NFS export {export} is not mounted at {path}: that folder lies on {source}."
        raise Unreachable(f"{message} An administrator must mount it.", code="not_mounted")


def mount_source(descriptor: int) -> str:
    """The device or export that an open file lies on."""
    facts = dict(line.split(":", 1) for line in Path(f"/proc/self/fdinfo/{descriptor}").read_text().splitlines())
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        if line.split()[0] == facts["mnt_id"].strip():
            escaped = line.partition(" - ")[2].split(" ")[1]
            return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
    return "no mounted file system"
