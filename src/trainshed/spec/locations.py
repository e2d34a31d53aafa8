"""Places in a registered storage, as users write them."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

_ADDRESS = re.compile(r"(s3|obs|storage)://([^/]+)(?:/(.*))?", re.DOTALL)
_MAX_PATH_BYTES = 1024


@dataclass(frozen=True)
class Location:
    #: `root` is a storage's name. Otherwise it is a bucket.
    is_named: bool
    root: str
    #: With no slash at either end. Empty for the root itself.
    path: str
    #: It was written with a slash at its end.
    is_folder: bool


def is_storage_path(text: str) -> bool:
    return _ADDRESS.fullmatch(text) is not None


def is_plain_path(path: str) -> bool:
    """Whether it stays below where it starts, and can be both a file's path and an object's key."""
    has_odd_part = any(part in ("", ".", "..") for part in path.split("/"))
    return not has_odd_part and not re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", path)


def lies_in(path: str, folder: str) -> bool:
    """By whole parts, so `data2` is not in `data`."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def join(*paths: str) -> str:
    return "/".join(filter(None, paths))


def check_path(path: str) -> str:
    """Returns it without a slash at its end."""
    if path and not is_plain_path(path.removesuffix("/")):
        raise ValueError(f"{path[:100]!r} has a part that is empty, '.' or '..', or a control character. Remove it")
    if len(path.encode()) > _MAX_PATH_BYTES:
        raise ValueError(f"the path is longer than {_MAX_PATH_BYTES:,} bytes. Shorten it")
    return path.removesuffix("/")


def parse_location(address: str) -> Location:
    if (match := _ADDRESS.fullmatch(address)) is None:
        raise ValueError(f"{address[:100]!r} is not a storage path. Write s3://BUCKET/PREFIX or storage://NAME/PATH")
    if "@" in match[2]:
        raise ValueError("keys do not belong in an address. An administrator registers them with the storage")
    return Location(match[1] == "storage", match[2], check_path(match[3] or ""), address.endswith("/"))


def _check_address(address: str) -> str:
    parse_location(address)
    return address


def check_if_address(text: str) -> str:
    """For what may be a storage path or a folder."""
    return _check_address(text) if "://" in text else text


StoragePath = Annotated[str, AfterValidator(_check_address)]
