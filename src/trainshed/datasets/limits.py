"""How large an imported file and its records may be. These bounds keep an import's memory small."""

from trainshed.spec.errors import TooLarge

MAX_FILE_BYTES = 8 * 2**30  # after decompression
MAX_STORED_BYTES = 16 * 2**30  # a template or a repeated cell can make the records far larger than their file
MAX_ROWS = 100_000_000
MAX_RECORD_CHARS = 2_000_000
MAX_NESTING = 64
MAX_MEMORY_BYTES = 2**30


def file_too_large() -> TooLarge:
    return _split(f"The file holds more than {MAX_FILE_BYTES / 2**30:g} GiB once it is unpacked.")


def too_much_to_store() -> TooLarge:
    return _split(f"The file's records come to more than {MAX_STORED_BYTES / 2**30:g} GiB.")


def too_many_rows() -> TooLarge:
    return _split(f"The file has more than {MAX_ROWS:,} rows.")


def too_much_memory() -> TooLarge:
    return TooLarge(
        f"Reading the file takes more than {MAX_MEMORY_BYTES / 2**30:g} GiB of memory: one part of it unpacks to too "
        "much. Save it as CSV or JSON Lines, or write Parquet with smaller row groups.",
        code="file_too_large",
        field="file",
    )


def record_too_large(line: int) -> TooLarge:
    return TooLarge(
        f"The record at line {line} is longer than {MAX_RECORD_CHARS:,} characters. "
        "Shorten it, close a quote or bracket that is open there, or remove an object around the list of records.",
        code="record_too_large",
        field="file",
    )


def row_too_large(row: int) -> TooLarge:
    return TooLarge(
        f"Row {row} is longer than {MAX_RECORD_CHARS:,} characters. Shorten or remove it.",
        code="record_too_large",
        field="file",
    )


def nested_too_deeply(place: str) -> TooLarge:
    return TooLarge(
        f"{place} nests lists and objects more than {MAX_NESTING} deep. Flatten or remove it.",
        code="nested_too_deeply",
        field="file",
    )


def _split(problem: str) -> TooLarge:
    return TooLarge(f"{problem} Split it into several datasets.", code="file_too_large", field="file")
