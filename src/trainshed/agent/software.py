"""Which of the machine's files make up the system's programs and a Python environment."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
# CUDA, NCCL and the maths libraries read the machine's topology here.
_SYS = ("block", "bus", "class", "dev", "devices", "module", "kernel/mm")
# Named one by one. A cover over /etc/shadow would not last: it falls off when `passwd` replaces the file.
_ETC = (
    *("passwd", "group", "nsswitch.conf", "hosts", "host.conf", "hostname", "resolv.conf", "gai.conf"),
    *("services", "protocols", "localtime", "timezone", "os-release", "lsb-release", "debian_version"),
    *("ld.so.*", "alternatives", "ssl", "pki", "ca-certificates", "crypto-policies", "mime.types", "fonts"),
    *("terminfo", "python3*", "pip.conf", "gitconfig", "java*", "R", "openmpi", "OpenCL", "vulkan", "nccl.conf"),
)
_MAX_LINKS = 40
_MAX_CONFIG_BYTES = 2**16


def system_paths() -> list[Path]:
    found = (path for name in _ETC for path in (Path("/etc").glob(name) if "*" in name else [Path("/etc", name)]))
    settings = [part for path in found for part in public_parts(path)]
    return [*(Path("/", name) for name in _SYSTEM), *(Path("/sys", name) for name in _SYS), *settings]


def public_parts(path: Path) -> list[Path]:
    """The largest parts of `path` that every user may read. A job has the server's user id, which may be root's."""
    try:
        mode = path.stat().st_mode
        if not mode & stat.S_IROTH or (stat.S_ISDIR(mode) and not mode & stat.S_IXOTH):
            return []
        if not stat.S_ISDIR(mode):
            return [path]
        with os.scandir(path) as scan:
            entries = list(scan)
    except OSError:
        return []
    # A link gives nothing away: inside the sandbox it leads only to what is there.
    links = (Path(entry) for entry in entries if entry.is_symlink())
    others = [Path(entry) for entry in entries if not entry.is_symlink()]
    parts = [part for other in others for part in public_parts(other)]
    if parts == others:
        return [path]
    return parts + [link for link in links if link.is_file() and public_parts(link)]


def python_folders(python: Path) -> list[Path]:
    """An interpreter's virtual environment, if it has one, and the installation behind it."""
    root = python.parent.parent
    config = root / "pyvenv.cfg"
    prefixes = [Path(os.path.realpath(python)).parent.parent, *(home.parent for home in _homes(config))]
    # A job may have written to the environment, so what that points to counts only if it is a Python.
    installations = [prefix for prefix in prefixes if _is_python(Path(os.path.realpath(prefix)))]
    return [root, *installations] if config.is_file() else installations


def _homes(config: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), open(os.open(config, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        for line in os.fsdecode(file.read(_MAX_CONFIG_BYTES) or b"").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home" and os.path.isabs(value.strip()):
                yield Path(value.strip())


def _is_python(prefix: Path) -> bool:
    # Where /lib links to /usr/lib, the root folder too has the standard library.
    return prefix != prefix.parent and any(prefix.glob("lib*/python3*/os.py"))


def follow(path: Path) -> tuple[Path, list[Path]]:
    """Where a path really leads, and the links on the way."""
    real, links, pending = "/", list[Path](), list(path.parts)
    while pending:
        name = pending.pop(0)
        real = os.path.dirname(real) if name == ".." else os.path.join(real, name)
        if os.path.islink(real):
            links.append(Path(real))
            if len(links) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
            real, pending = os.path.dirname(real), [*links[-1].readlink().parts, *pending]
    return Path(real), links
