"""A dataset's records, and the rows that its import skipped, a page at a time."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainshed.services.context import Caller, Context
from trainshed.services.datasets import export_file
from trainshed.spec.dataset import NumberedRecord, SkippedRow, record_parts
from trainshed.spec.errors import InvalidInput
from trainshed.spec.replies import Page

_PAGE_BYTES = 2**23
_SEARCH_BYTES = 2**26


def list_records(
    ctx: Context, caller: Caller, reference: str, search: str, limit: int, cursor: str | None
) -> Page[NumberedRecord]:
    words = search.casefold()
    as_stored = json.dumps(words, ensure_ascii=False)[1:-1]

    def is_wanted(line: bytes) -> bool:
        if as_stored not in line.decode().casefold():  # much quicker than parsing it
            return False
        return not words or any(words in text.casefold() for _, text in record_parts(json.loads(line)))

    found, after = _lines(export_file(ctx, caller, reference, skipped=False), limit, cursor, is_wanted)
    return Page(items=[NumberedRecord(number=number, record=each) for number, each in found.items()], next_cursor=after)


def list_skipped(ctx: Context, caller: Caller, reference: str, limit: int, cursor: str | None) -> Page[SkippedRow]:
    found, after = _lines(export_file(ctx, caller, reference, skipped=True), limit, cursor, lambda _: True)
    return Page(items=[*map(SkippedRow.model_validate, found.values())], next_cursor=after)


def _lines(
    path: Path | None, limit: int, cursor: str | None, is_wanted: Callable[[bytes], bool]
) -> tuple[dict[int, Any], str | None]:
    """By their numbers. A cursor holds a line's offset and its number."""
    unknown = InvalidInput("cursor: give the `next_cursor` of the page before.", field="cursor")
    if (place := re.fullmatch(r"([0-9]{1,12})-([0-9]{1,10})", cursor or "0-1")) is None:
        raise unknown
    found: dict[int, Any] = {}
    if path is None:
        return found, None
    start, kept_bytes = int(place[1]), 0
    with path.open("rb") as file:
        file.seek(max(start - 1, 0))
        if start and file.read(1) != b"\n":
            raise unknown
        offset = start
        for number, line in enumerate(file, int(place[2])):
            if offset - start > _SEARCH_BYTES:
                return found, f"{offset}-{number}"
            if is_wanted(line):
                if len(found) == limit or kept_bytes > _PAGE_BYTES:
                    return found, f"{offset}-{number}"
                found[number], kept_bytes = json.loads(line), kept_bytes + len(line)
            offset += len(line)
    return found, None
