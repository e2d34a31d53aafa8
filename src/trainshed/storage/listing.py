"""What lies at a place, as the files and folders that it would make in a job's folder."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from trainshed.spec.locations import is_plain_path
from trainshed.spec.units import count, describe_size
from trainshed.storage.cache import on_disk
from trainshed.storage.store import Item, Kind, Place, StorageError

_MAX_NAME_BYTES = 255
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Listing:
    place: Place
    #: By path from the place.
    files: Mapping[str, Item]
    #: Outer ones first.
    folders: Sequence[str]
    #: Links and special files.
    left_out: Sequence[str]
    exists: bool
    #: The listing was not cut short.
    is_whole: bool = True

    @property
    def is_one_file(self) -> bool:
        return any(item.path == self.place.path for item in self.files.values())

    @property
    def disk_bytes(self) -> int:
        return sum(on_disk(item.size_bytes) for item in self.files.values())

    def describe(self) -> str:
        size = describe_size(sum(item.size_bytes for item in self.files.values()))
        return f"{'' if self.is_whole else 'at least '}{count(len(self.files), 'file')}, {size}"


def survey(place: Place, is_enough: Callable[[int], bool] = lambda seen: False) -> Listing:
    """Raises StorageError for keys that cannot all become files. `is_enough` may cut it short after so many items."""
    files: dict[str, Item] = {}
    folders: set[str] = set()
    left_out: list[str] = []
    seen, is_whole = 0, True
    for seen, item in enumerate(place.items(), 1):
        name = place.name_of(item)
        if item.kind is Kind.OTHER and item.path == place.path:
            raise StorageError(f"{place.address} is a link or a special file. Name the real file or folder.")
        if name:
            _check_name(place, name)
        if item.kind is Kind.OTHER:
            left_out.append(name)
        elif item.kind is Kind.FOLDER:
            folders.add(name)
        elif name in files:  # a marker and a file of one name, which a bucket lists alike
            folders.add(name)
            files[name] = max(files[name], item, key=lambda each: each.size_bytes)
        else:
            files[name] = item
        folders.update(itertools.accumulate(name.split("/")[:-1], "{}/{}".format))
        if is_enough(seen):
            is_whole = False
            break
    for name in folders.intersection(files):
        # Some tools mark a folder with an empty object of its name.
        if files.pop(name).size_bytes:
            message = f"{name!r} in {place.address} is both a file and a folder, which no disk can hold."
            raise StorageError(f"{message} Rename one of them.", code="name_clash")
    return Listing(place, files, sorted(folders - {""}), left_out, seen > 0, is_whole)


def some_of(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMES_SHOWN:,} more" if len(ordered) > _NAMES_SHOWN else ""
    return ", ".join(repr(name[:200]) for name in ordered[:_NAMES_SHOWN]) + more


def _check_name(place: Place, name: str) -> None:
    if not is_plain_path(name):
        problem = "has a part that is empty, '.' or '..', or a control character"
    elif any(len(part.encode()) > _MAX_NAME_BYTES for part in name.split("/")):
        problem = f"has a part of more than {_MAX_NAME_BYTES} bytes"
    else:
        return
    raise StorageError(
        f"{name[:200]!r} in {place.address} {problem}, so it cannot be copied. Rename it.", code="bad_key"
    )
