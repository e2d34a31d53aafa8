"""What folders and buckets have in common."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from trainshed.spec.errors import TrainshedError
from trainshed.spec.locations import join

PART_BYTES = 8 * 2**20


class StorageError(TrainshedError):
    """A storage failed or refused. The message names the cause, and never holds a key."""

    default_code = "storage_failed"


class Changed(StorageError):
    """A file is no longer what it was when it was listed."""

    default_code = "changed_meanwhile"


class Unreachable(StorageError):
    """The whole storage is out of reach, so there is no point in trying another file."""

    default_code = "storage_unreachable"


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    #: A link, a FIFO or the like, which is never opened.
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Item:
    #: From the store's root.
    path: str
    kind: Kind = Kind.FILE
    size_bytes: int = 0
    #: Changes whenever the content does.
    version: str = ""
    modified_at: float = 0.0
    #: Of a file in a folder.
    mtime_ns: int = 0


class Store(Protocol):
    """Paths are plain and start at the store's root. Every failure is a StorageError. Threads may share a store."""

    #: The same for two stores only if they show the same files.
    identity: str

    def find(self, path: str) -> Item | None:
        """What lies at exactly this path. A bucket has no folders to find."""

    def walk(self, path: str) -> Generator[Item]:
        """Everything below a folder, and the folder itself if the store records it. Nothing if there is none.

        A bucket lists a folder's marker as an empty file, which `find` then does not find.
        """

    def read(self, item: Item, start: int, end: int) -> bytes | memoryview:
        """Raises Changed rather than mix two versions."""

    def write(self, item: Item, parts: Iterator[bytes | memoryview]) -> None:
        """The file appears whole or not at all: also not if `parts` raises."""

    def remove(self, path: str) -> None:
        """A file, if it is there."""

    def try_writing(self, folder: str) -> None:
        """Writes a small file, and removes it."""


@dataclass(frozen=True)
class Place:
    """A file or a folder in a store."""

    store: Store
    path: str
    #: As the user wrote it.
    address: str
    #: A file of that name does not count.
    is_folder: bool = False

    def below(self, name: str) -> str:
        return join(self.path, name)

    def name_of(self, item: Item) -> str:
        """Its path from here. A place that is a file gives that file's own name."""
        if item.path == self.path:
            return "" if item.kind is Kind.FOLDER else item.path.rpartition("/")[2]
        return item.path[len(self.path) :].removeprefix("/")

    def items(self) -> Generator[Item]:
        """What the folder holds; or, where there is no folder, the file of that name. Nothing if there is neither."""
        is_empty = True
        for item in self.store.walk(self.path):
            is_empty = False
            yield item
        if self.is_folder or not self.path:
            return
        if is_empty:
            yield from filter(None, [self.store.find(self.path)])
        elif self.has_namesake():
            message = f"{self.address} is both a file and a folder. For the folder, write {self.address}/"
            raise StorageError(message, code="name_clash")

    def has_namesake(self) -> bool:
        """For a folder: whether a file or a link is seen to have its very name."""
        try:
            item = self.store.find(self.path) if self.path else None
        except StorageError as error:
            if error.code == "access_denied":  # a policy for `data/*` does not cover `data`
                return False
            raise
        return item is not None and (item.kind is Kind.OTHER or item.size_bytes > 0)


def read_parts(store: Store, item: Item) -> Iterator[bytes | memoryview]:
    """A whole file in order, in bounded memory."""
    for start in range(0, item.size_bytes, PART_BYTES):
        yield store.read(item, start, min(start + PART_BYTES, item.size_bytes))
