"""A command line that is still being typed."""

import contextlib
import itertools
import re
import shlex
from dataclasses import dataclass

_CURSOR = "\0"


@dataclass(frozen=True)
class Line:
    #: Those between the program's name and the one at the cursor.
    words: list[str]
    current: str
    open_quote: str = ""


def read_line(text: str) -> Line:
    for quote in ("", "'", '"'):
        with contextlib.suppress(ValueError):
            *before, current = shlex.split(text + _CURSOR + quote)
            words = [*itertools.dropwhile(re.compile(r"\w+=").match, before)]
            return Line(words[1:], current.removesuffix(_CURSOR), quote)
    return Line([], "")
