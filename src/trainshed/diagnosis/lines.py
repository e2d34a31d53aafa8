"""A job's output as short, printable lines. Whatever is searched or stored passes through here first."""

import re

MAX_LINE_CHARACTERS = 1000
_MAX_LINES = 2000
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
#: A progress bar ends with no line break, so these may follow one on its line.
_AFTER_A_BAR = re.compile(r"(?<=\])(?=Traceback \(most recent|\[rank\d{1,7}\]:|terminate called )")


def split_lines(text: str) -> list[str]:
    """The last ones, as a terminal would leave them."""
    lines: list[str] = []
    for raw in text.rsplit("\n", _MAX_LINES)[-_MAX_LINES:]:
        line = printable(raw.rstrip("\r").rpartition("\r")[2], MAX_LINE_CHARACTERS).rstrip()
        lines += _AFTER_A_BAR.split(line, maxsplit=1) if "%|" in line or "/s" in line or "s/it" in line else [line]
    return lines


def printable(text: str, max_characters: int) -> str:
    shown = _UNPRINTABLE.sub("", text[:max_characters])
    return f"{shown}…" if len(text) > max_characters else shown
