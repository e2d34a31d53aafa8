"""Rows from Parquet, a few at a time, as the values that the same data would have in JSON."""

import datetime
import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from trainshed.datasets import limits
from trainshed.datasets.decoding import damaged
from trainshed.datasets.rows import Row, Unusable, mark_repeats
from trainshed.datasets.values import Number

_BATCH_BYTES = 2**20
# A file's own sizes count a repeated text once, so they cannot be trusted with a larger batch.
_MAX_BATCH_ROWS = 64
_BUFFER_BYTES = 2**16  # for each column; without it, a column's whole row group is read at once
_BINARY = Unusable("holds bytes that are not UTF-8 text")
_UNREADABLE = Unusable("holds a value that cannot be read as text")


def read_parquet(path: Path) -> Generator[Row, None, None]:
    with _reading(), pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        _check_limits(file, groups)
        number = total_bytes = 0
        for batch in _batches(file, groups):
            total_bytes += _size_bytes(batch)
            if total_bytes > limits.MAX_FILE_BYTES:
                raise limits.file_too_large()
            names, may_be_long = batch.schema.names, batch.get_total_buffer_size() > limits.MAX_RECORD_CHARS
            for cells in zip(*map(_values, batch.columns), strict=True):
                number += 1
                if may_be_long and _length(list(cells)) > limits.MAX_RECORD_CHARS:
                    raise limits.row_too_large(number)
                yield Row(number, number, mark_repeats(zip(names, cells, strict=True)))


def _check_limits(file: Any, groups: list[Any]) -> None:
    if sum(group.num_rows for group in groups) > limits.MAX_ROWS:
        raise limits.too_many_rows()
    if sum(group.total_byte_size for group in groups) > limits.MAX_FILE_BYTES:
        raise limits.file_too_large()
    # The row itself is the first level.
    if any(1 + _depth(column.type) > limits.MAX_NESTING for column in file.schema_arrow):
        raise limits.nested_too_deeply("A column")


def _batches(file: Any, groups: list[Any]) -> Iterator[Any]:
    for index, group in enumerate(groups):
        rows = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        yield from file.iter_batches(min(max(rows, 1), _MAX_BATCH_ROWS), row_groups=[index], use_threads=False)


def _size_bytes(batch: Any) -> int:
    """Every batch of a categorical column carries all its categories, which must not be counted again and again."""
    return sum((column.indices if pa.types.is_dictionary(column.type) else column).nbytes for column in batch.columns)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if "bad_alloc" in str(error):
            raise MemoryError from None
        raise damaged("Parquet file", error) from None


def _depth(kind: Any) -> int:
    return 1 + max(_depth(kind.field(index).type) for index in range(kind.num_fields)) if kind.num_fields else 0


def _values(column: Any) -> list[object]:
    if pa.types.is_float32(column.type):
        # As a Python float, 0.1 would become 0.10000000149011612.
        return [_plain(text and float(text)) for text in column.cast(pa.string()).to_pylist()]
    try:
        return [_plain(value) for value in column.to_pylist(maps_as_pydicts="strict")]
    except (ValueError, OverflowError, KeyError):
        return [_unusual(cell) for cell in column]


def _unusual(cell: Any) -> object:
    """For a batch in which something has no Python value, such as nanoseconds or text that is not UTF-8."""
    try:
        return _plain(cell.as_py(maps_as_pydicts="strict"))
    except (ValueError, OverflowError, KeyError):
        return _plain(cell.cast(pa.string()).as_py()) if pa.types.is_temporal(cell.type) else _UNREADABLE


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        # Parquet gives each object of a column the keys of all the others, as nulls.
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, float) and not math.isfinite(value):
        return Number("NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity")
    if isinstance(value, int | float):
        return Number(repr(value))
    if isinstance(value, Decimal):
        return Number(f"{value:f}")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return _BINARY
    if isinstance(value, datetime.datetime):
        # pandas stores a date as its midnight.
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _length(value: object) -> int:
    if isinstance(value, dict | list):
        return sum(map(_length, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 1
