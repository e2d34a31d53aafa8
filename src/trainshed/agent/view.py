"""Works out the file system that a sandboxed replica sees, as entries in the order in which they are mounted."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from trainshed.agent.records import Sandbox
from trainshed.agent.software import follow, python_folders, system_paths

_ROOT = Path("/")
_HOSTS = Path("/etc/hosts")
#: Even root's jobs have no business making entries directly in these.
_FRAME = frozenset(Path("/", name) for name in ("home", "media", "mnt", "opt", "srv", "var"))


class SandboxError(Exception):
    """The sandbox cannot be made as asked. The message has the cause and the fix."""


class Kind(Enum):
    """Of two entries for the same source and target, the earlier kind wins."""

    #: An empty, read-only folder over the source.
    COVER = auto()
    READ = auto()
    WRITE = auto()
    #: Writable, but new and this replica's alone, so that mount points can safely be made in it.
    TMP = auto()
    #: Bound with its devices working.
    DEVICE = auto()
    #: The same link as the source.
    LINK = auto()
    #: A link that leads to the source.
    ALIAS = auto()
    PROC = auto()
    DEV = auto()


@dataclass(frozen=True)
class Entry:
    kind: Kind
    source: Path
    target: Path


def confined_view(sandbox: Sandbox) -> list[Entry]:
    mounts, own = _storages(sandbox), _own_mounts(sandbox)
    has_own_hosts = any(mount.target == _HOSTS for mount in own)
    shared = [*mounts, *(entry for entry in _software(sandbox) if not (has_own_hosts and entry.target == _HOSTS))]
    entries = [
        Entry(Kind.PROC, Path("/proc"), Path("/proc")),
        *(Entry(Kind.READ, path, path) for path in _kernel_files()),
        Entry(Kind.DEV, Path("/dev"), Path("/dev")),
        Entry(Kind.TMP, Path(os.path.realpath(sandbox.tmp)), Path("/tmp")),
        *(Entry(Kind.DEVICE, Path(path), Path(path)) for path in sandbox.devices),
        *(entry for path in sandbox.writable for entry in _in_place(Kind.WRITE, Path(path))),
        *(entry for path in sandbox.readable for entry in _in_place(Kind.READ, Path(path))),
        *own,
        *shared,
        *_all_protections(sandbox, shared),
    ]
    return [*_arrange(entries), *_aliases(sandbox, entries)]


def container_view(sandbox: Sandbox) -> list[Entry]:
    """What is laid over an image."""
    mounts = _storages(sandbox)
    return _arrange([*_own_mounts(sandbox), *mounts, *_all_protections(sandbox, mounts)])


def open_view(sandbox: Sandbox) -> tuple[list[Entry], list[Entry]]:
    """The whole file system and the mounts; and those of them whose mount points lie on the machine itself."""
    mounts = [*_mounts(sandbox), *_own_mounts(sandbox)]
    mounts = [Entry(mount.kind, mount.source, Path(os.path.realpath(mount.target))) for mount in mounts]
    mounts.sort(key=lambda mount: mount.target.parts)
    rebuilt, on_machine = {_ROOT}, []
    for mount in mounts:
        if any(outer.target != mount.target and _is_within(mount.target, outer.target) for outer in mounts):
            continue
        nearest = _nearest(mount.target)
        # Such a folder is rebuilt from its entries, so that the mount point is made in memory.
        if nearest != mount.target and (nearest in (_ROOT, *_FRAME) or not os.access(nearest, os.W_OK)):
            rebuilt.add(nearest)
        else:
            on_machine.append(mount)
    aliases = [alias for alias in _aliases(sandbox, mounts) if _nearest(alias.target) in (_ROOT, *_FRAME)]
    aliases = [alias for alias in aliases if not _nearest(alias.target).is_symlink()]
    rebuilt.update(_nearest(alias.target) for alias in aliases)
    entries, replaced = [], {mount.target for mount in mounts} | rebuilt
    for folder in sorted(rebuilt):
        if folder != _ROOT:
            entries.append(Entry(Kind.COVER, folder, folder))
        with os.scandir(folder) as scan:
            kinds = {folder / each.name: Kind.LINK if each.is_symlink() else Kind.DEVICE for each in scan}
        entries += [Entry(kind, path, path) for path, kind in kinds.items() if path not in replaced]
    return entries + mounts + aliases, on_machine


def pin(source: Path) -> int:
    """A descriptor of what was checked, even if a running job swaps in a link."""
    descriptor = os.open(source, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{descriptor}") != str(source):
        os.close(descriptor)
        raise SandboxError(f"{source} was replaced while the job was starting. An administrator must check it.")
    return descriptor


def _is_within(path: Path, folder: Path) -> bool:
    """As `is_relative_to`, which is so slow that it would take most of the time to work out a view."""
    return path.parts[: len(folder.parts)] == folder.parts


def _nearest(target: Path) -> Path:
    return next(path for path in (target, *target.parents) if os.path.exists(path))


def _aliases(sandbox: Sandbox, others: list[Entry]) -> Iterator[Entry]:
    for alias in (Entry(Kind.ALIAS, Path(source), Path(target)) for source, target in sandbox.aliases):
        if not any(_is_within(each.target, alias.target) or _is_within(alias.target, each.target) for each in others):
            yield alias


def _storages(sandbox: Sandbox) -> list[Entry]:
    mounts, homes = _mounts(sandbox), _real(sandbox.server_folders)
    for mount in mounts:
        if mount.source in (_ROOT, *_real(sandbox.hidden)) or any(map(mount.source.is_relative_to, homes)):
            raise SandboxError(
                f"The folder {mount.source} is the server's own, so it cannot be mounted. "
                "An administrator must register another folder for this storage."
            )
    return mounts


def _real(paths: Iterable[str]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]


def _kernel_files() -> list[Path]:
    """Root's user id is enough to change these, with no capability, and bubblewrap leaves most of them writable."""
    if os.geteuid() != 0:
        return [Path("/proc/sys")]
    with os.scandir("/proc") as scan:
        return [Path(entry) for entry in scan if not entry.name.isdigit() and not entry.is_symlink()]


def _mounts(sandbox: Sandbox) -> list[Entry]:
    return [_mount(_registered(Path(source)), target, read_only) for source, target, read_only in sandbox.mounts]


def _own_mounts(sandbox: Sandbox) -> list[Entry]:
    return [_mount(Path(os.path.realpath(path)), target, read_only) for path, target, read_only in sandbox.own_mounts]


def _mount(source: Path, target: str, read_only: bool) -> Entry:
    path = Path(target)
    if path.root != "/" or ".." in path.parts or path == _ROOT:
        raise SandboxError(f"Nothing can be mounted at {target!r}. Give a plain, absolute path such as /data.")
    return Entry(Kind.READ if read_only else Kind.WRITE, source, path)


def _registered(path: Path) -> Path:
    """Where a storage or a part of one lies. Jobs may be able to write to any folder on the way, whatever its mode."""
    real, links = follow(path)
    for link in links:
        if link.parent != _ROOT:
            raise SandboxError(
                f"{link} is a symbolic link that a job could have made, so it is not followed. "
                f"Name the real folder in place of {path}, or have an administrator register it."
            )
    if not os.path.exists(real):
        raise SandboxError(f"The folder {path} is missing or closed to the server. An administrator must restore it.")
    return real


def _software(sandbox: Sandbox) -> Iterator[Entry]:
    for environment in sandbox.environments:
        _registered(Path(environment))
    paths = [*system_paths(), *map(Path, [*sandbox.environments, *sandbox.certificates])]
    for python in map(Path, sandbox.interpreters):
        paths += python_folders(python)
        yield from (Entry(Kind.LINK, link, link) for link in follow(python)[1])
    for path in filter(os.path.exists, paths):
        yield from _in_place(Kind.READ, path)


def _in_place(kind: Kind, path: Path) -> list[Entry]:
    """Makes a path lead where it does outside."""
    real, links = follow(path)
    return [Entry(kind, real, real), *(Entry(Kind.LINK, link, link) for link in links)]


def _all_protections(sandbox: Sandbox, shared: Iterable[Entry]) -> list[Entry]:
    hidden, guarded = _real([*sandbox.server_folders, *sandbox.hidden]), _real(filter(os.path.exists, sandbox.guarded))
    return [entry for outer in shared for entry in _protections(outer, hidden, guarded)]


def _protections(outer: Entry, hidden: list[Path], guarded: list[Path]) -> Iterator[Entry]:
    """For what is the server's and lies inside a shared folder."""
    if outer.kind is Kind.LINK:
        return
    covered = [path for path in hidden if _is_within(path, outer.source) and os.path.isdir(path)]
    for path in covered:
        yield Entry(Kind.COVER, path, outer.target / path.relative_to(outer.source))
    for path in guarded if outer.kind is Kind.WRITE else ():
        if outer.source.is_relative_to(path):
            yield Entry(Kind.READ, outer.source, outer.target)
        elif path.is_relative_to(outer.source) and not any(map(path.is_relative_to, covered)):
            yield Entry(Kind.READ, path, outer.target / path.relative_to(outer.source))


def _arrange(entries: Iterable[Entry]) -> list[Entry]:
    """Outer entries first. No mount point is made in a folder that a job can change, or reached through a link."""
    placed: dict[tuple[str, ...], Entry] = {}
    for entry in sorted(entries, key=lambda entry: (entry.target.parts, entry.kind.value)):
        parts = entry.target.parts
        outer = next((placed[parts[:depth]] for depth in range(len(parts), 0, -1) if parts[:depth] in placed), None)
        if outer is None or (outer.kind in (Kind.COVER, Kind.TMP) and outer.target != entry.target):
            placed[parts] = entry
            continue
        inner = entry.target.relative_to(outer.target)
        if entry.source != outer.source / inner or (outer.kind is Kind.LINK and inner.parts):
            raise SandboxError(
                f"A mount is in the way: the job needs {outer.target} for {outer.source} and {entry.target} for "
                f"{entry.source}. Give each mount a path of its own, such as /data."
            )
        if not inner.parts or entry.kind is Kind.LINK or entry.kind is outer.kind is Kind.READ:
            continue
        if outer.kind is Kind.WRITE:
            # A mount point cannot be renamed, so the job cannot move the entry away and put its own in that place.
            for step in reversed(inner.parents[:-1]):
                placed[(outer.target / step).parts] = Entry(Kind.WRITE, outer.source / step, outer.target / step)
        placed[parts] = entry
    return list(placed.values())
