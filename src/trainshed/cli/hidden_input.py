"""Reads passwords, tokens and secrets. They are never arguments, which other users and the shell's history see."""

import getpass
import sys

from trainshed.cli.output import say
from trainshed.spec.errors import InvalidInput

# Above every limit on such a value, so that what is cut off here is refused anyway.
_MAX_READ_BYTES = 2**17


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def read_hidden(label: str, *, whole: bool = False) -> str:
    """From a prompt that does not echo, or else the next line, or the `whole`, of standard input.

    One trailing newline is dropped.
    """
    try:
        value = getpass.getpass(f"{label.capitalize()}: ") if at_terminal() else _read_piped(whole)
    except EOFError:
        value = ""
    if not value:
        raise InvalidInput(f"No {label} was given. Type it at the prompt, or pass it on standard input.")
    return value


def warn_if_in_the_clear(url: str | None, what: str) -> None:
    from trainshed.client.target import is_in_the_clear

    if url is not None and is_in_the_clear(url):
        say(f"Warning: {url} is plain HTTP, so the {what} can be read on its way. Use https, or an SSH tunnel.")


def _read_piped(whole: bool) -> str:
    if sys.stdin is None:
        return ""
    read = sys.stdin.buffer.read if whole else sys.stdin.buffer.readline
    text = read(_MAX_READ_BYTES).decode(errors="surrogateescape")
    return text.removesuffix("\r\n" if text.endswith("\r\n") else "\n")
