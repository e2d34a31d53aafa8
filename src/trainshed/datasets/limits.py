"""How large an imported file and its records may be. These bounds keep an import's memory small."""

from trainshed.spec.errors import TooLarge

MAX_FILE_BYTES = 8 * 2**30  # after decompression
MAX_RECORD_CHARS = 2_000_000
MAX_NESTING = 64


def file_too_large() -> TooLarge:
    return TooLarge(
        f"The file holds more than {MAX_FILE_BYTES / 2**30:g} GiB of text. Split it into several datasets.",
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


def nested_too_deeply(line: int) -> TooLarge:
    return TooLarge(
        f"The record at line {line} nests lists and objects more than {MAX_NESTING} deep. Flatten or remove it.",
        code="nested_too_deeply",
        field="file",
    )
