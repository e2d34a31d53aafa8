"""Paths that ModelArts scripts expect, and the checks of those that a job chooses."""

from pathlib import PurePosixPath

#: The job's folder in a container.
MOUNT_PATH = PurePosixPath("/home/ma-user/modelarts")
JOB_DIR = MOUNT_PATH / "user-job-dir"
SCRATCH_PATH = PurePosixPath("/cache")
#: Linux opens no longer one.
MAX_HOST_PATH_BYTES = 4095

_SYSTEM_FOLDERS = frozenset({"bin", "dev", "etc", "lib", "lib32", "lib64", "proc", "run", "sbin", "sys", "usr"})


def check_absolute(path: str) -> str:
    if (size_bytes := len(path.encode())) > MAX_HOST_PATH_BYTES:
        raise ValueError(f"has {size_bytes:,} bytes. The most for a path is {MAX_HOST_PATH_BYTES:,}")
    if not PurePosixPath(path).is_absolute():
        raise ValueError(f"{path!r} is not an absolute path. Give the whole path on the server's machine")
    return path


def check_mount_point(path: str) -> str:
    parts = PurePosixPath(check_absolute(path)).parts[1:]
    if not parts or ".." in parts or parts[0] in _SYSTEM_FOLDERS or parts == ("tmp",):
        raise ValueError(f"{path!r} cannot be mounted on. Choose a path of its own, such as /data")
    if parts[0] == SCRATCH_PATH.name:
        raise ValueError(f"{path} clashes with the scratch space at {SCRATCH_PATH}. Choose another path, such as /data")
    return "/" + "/".join(parts)


def overlap(one: str | PurePosixPath, other: str | PurePosixPath) -> bool:
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)
