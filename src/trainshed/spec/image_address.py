"""Addresses of images in registries."""

import re
from dataclasses import dataclass, replace
from typing import Self

_HOST = r"(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?"
_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
REPOSITORY = rf"{_PART}(?:/{_PART})*"
TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
_REFERENCE = re.compile(rf"(?P<repository>{REPOSITORY})(?::(?P<tag>{TAG}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?")


@dataclass(frozen=True)
class Address:
    #: None for a short name.
    host: str | None
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        first, slash, rest = text.partition("/")
        host = first.lower() if slash and _is_host(first.lower()) else None
        if (match := _REFERENCE.fullmatch(rest if host else text)) is None:
            return None
        return cls(host, match["repository"], match["tag"] or (None if match["digest"] else "latest"), match["digest"])

    def under(self, registry: str) -> Self:
        """A short name in a registry, which is HOST or HOST/PREFIX."""
        host, _, repository = f"{registry}/{self.repository}".partition("/")
        return replace(self, host=host, repository=repository)

    def lies_in(self, registry: str) -> bool:
        return f"{self.host}/{self.repository}".startswith(f"{registry}/")

    def pinned(self, digest: str) -> Self:
        return replace(self, tag=None, digest=digest)

    def __str__(self) -> str:
        marked = ((f"{self.host}/" if self.host else ""), self.repository, f":{self.tag}" if self.tag else "")
        return "".join(marked) + (f"@{self.digest}" if self.digest else "")


def check_registry_address(text: str) -> str:
    address = text.strip().lower().rstrip("/")
    if "://" in address:
        raise ValueError(f"{text[:100]!r} starts with a scheme. Leave it out, and set `insecure` for plain HTTP")
    host, slash, prefix = address.partition("/")
    if not _is_host(host) or (slash and not re.fullmatch(REPOSITORY, prefix)):
        raise ValueError(f"{text[:100]!r} is not HOST[:PORT] or HOST[:PORT]/PREFIX, where HOST has a dot or a port")
    return address


def _is_host(word: str) -> bool:
    """As container engines tell a host from the first part of a name."""
    return re.fullmatch(_HOST, word) is not None and (word == "localhost" or "." in word or ":" in word)
