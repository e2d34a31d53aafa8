"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence

#: A spreadsheet runs a cell that starts with one of these, also after white space and in their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
#: Without it, Excel reads the file in the machine's own encoding.
_BYTE_ORDER_MARK = "\ufeff"


def csv_chunks(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """One chunk for each row. Numbers stay numbers, None is an empty cell, and text is never run as a formula."""
    buffer = io.StringIO()
    buffer.write(_BYTE_ORDER_MARK)
    # Quoted, or a spreadsheet that splits at semicolons would find the start of a cell inside a text.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow(map(_cell, row))
        yield buffer.getvalue().encode(errors="replace")
        buffer.seek(0)
        buffer.truncate()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        value = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else text
