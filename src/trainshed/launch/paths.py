"""Where a replica sees the server's folders. Only a container sees them elsewhere than the server does."""

from pathlib import Path

from trainshed.launch.model import LaunchContext
from trainshed.spec import paths

MOUNT_PATH = Path(paths.MOUNT_PATH)
SCRATCH_PATH = Path(paths.SCRATCH_PATH)
#: Other paths of the server's lie under this. Their own place may be closed to the container's user, as /root is.
_ELSEWHERE = Path("/trainshed")


def seen(context: LaunchContext, path: Path) -> Path:
    """Every path that goes into a command, a variable or a generated file passes through here."""
    if context.inputs.image is None:
        return path
    if path.is_relative_to(context.folder.path):
        return MOUNT_PATH / path.relative_to(context.folder.path)
    return _ELSEWHERE / path.relative_to(path.anchor)
