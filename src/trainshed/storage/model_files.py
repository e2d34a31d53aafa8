"""The hub's folders. Each holds one version, is written once, and is named by chance.

A folder may be half written or half removed only while a marker lies beside it. After a crash, the database says which
of the marked ones stay. Folders without a marker are never touched, so a wrong or an older database costs no model.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from trainshed.files import make_durable
from trainshed.jobfolder.layout import remove_tree
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.locations import is_plain_path
from trainshed.spec.model import CARD_FILE, MAX_MODEL_FILES, ModelFile, is_model_file
from trainshed.spec.units import describe_size
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import Item, Kind, read_parts

_MARKER = ".unsettled"
#: Left free for the database and the logs.
_SPARE_BYTES = 256 * 2**20
_MAX_SMALL_FILE_BYTES = 2**20


@dataclass(frozen=True)
class Incoming:
    """A file that is to be copied."""

    size_bytes: int
    read: Callable[[], Iterable[bytes | memoryview]]

    @classmethod
    def of(cls, store: FolderStore, item: Item) -> "Incoming":
        return cls(item.size_bytes, lambda: read_parts(store, item))

    @classmethod
    def of_own(cls, path: Path) -> "Incoming":
        """For a file of the server's, which never changes, though its times may."""

        def read() -> Iterator[bytes]:
            with open(path, "rb") as file:
                yield from iter(lambda: file.read(_MAX_SMALL_FILE_BYTES), b"")

        return cls(path.stat().st_size, read)

    def small_content(self) -> bytes:
        """Empty for a file that is too large to be a description."""
        return b"".join(self.read()) if self.size_bytes <= _MAX_SMALL_FILE_BYTES else b""


def model_files(root: Path, parts: Iterable[str]) -> dict[str, Incoming]:
    """By name, the model among `parts`, which are files or one folder under `root`. A job may be changing them."""
    store, files = FolderStore(root.resolve()), {}
    for name, item in _walk(store, parts):
        if item.kind is Kind.FOLDER or not is_model_file(name) or name == CARD_FILE:
            continue
        if item.kind is not Kind.FILE or not is_plain_path(name):
            problem = "is a link or a special file" if item.kind is not Kind.FILE else "has a name that cannot be kept"
            raise InvalidInput(f"{name[:100]!r} {problem}. The hub takes regular files only.", code="unsuitable_model")
        files[name] = Incoming.of(store, item)
        if len(files) > MAX_MODEL_FILES:
            raise InvalidInput(f"It has more than {MAX_MODEL_FILES:,} files, too many for a model.", code="too_large")
    return files


def _walk(store: FolderStore, parts: Iterable[str]) -> Iterator[tuple[str, Item]]:
    for part in parts:
        if (top := store.find(part)) is not None and top.kind is not Kind.FOLDER:
            yield part.rpartition("/")[2], top
        yield from ((item.path.removeprefix(f"{part}/"), item) for item in store.walk(part))


def digest_of(files: Iterable[ModelFile]) -> str:
    lines = (f"{file.sha256}  {file.name}\n" for file in sorted(files, key=lambda file: file.name))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


class ModelFolders:
    def __init__(self, root: Path) -> None:
        self._root = root

    def begin(self, size_bytes: int) -> str:
        """A new folder's name. It must be settled, whatever becomes of it."""
        self._root.mkdir(exist_ok=True)
        if (free_bytes := shutil.disk_usage(self._root).free) < size_bytes + _SPARE_BYTES:
            sizes = f"The model has {describe_size(size_bytes)}, and the server has {describe_size(free_bytes)} free"
            raise Unavailable(f"{sizes}. Delete models or jobs that are no longer needed.", code="disk_full")
        self.unsettle(name := secrets.token_hex(8))
        return name

    def fill(self, name: str, part: str, files: Mapping[str, Incoming]) -> list[ModelFile]:
        """Durably. The hashes are those of what was written."""
        root = self._root / name
        written = [_copy(file, root / part, file_name) for file_name, file in sorted(files.items())]
        for folder, _, _ in os.walk(root):
            os.chmod(folder, 0o755)  # a container's user may be anybody
            make_durable(Path(folder))
        make_durable(self._root)
        return written

    def unsettle(self, name: str) -> None:
        self._root.mkdir(exist_ok=True)
        (self._root / f"{name}{_MARKER}").touch()
        make_durable(self._root)

    def settle(self, name: str, *, keep: bool) -> None:
        if not keep:
            remove_tree(self._root / name)
        (self._root / f"{name}{_MARKER}").unlink(missing_ok=True)

    def settle_all(self, kept: Container[str]) -> None:
        """Only while nothing else uses the hub."""
        for marker in self._root.glob(f"?*{_MARKER}"):
            self.settle(marker.stem, keep=marker.stem in kept)


def _copy(file: Incoming, folder: Path, name: str) -> ModelFile:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with open(folder / name, "xb") as copy:
        for part in file.read():
            digest.update(part)
            copy.write(part)
        copy.flush()
        os.fchmod(copy.fileno(), 0o444)
        os.fsync(copy.fileno())
        return ModelFile(name=name, size_bytes=copy.tell(), sha256=digest.hexdigest())
