"""Answers in columns, as they grow. A model's text is never trusted with the terminal."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import zip_longest

from rich.cells import set_cell_size
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.text import Text

from trainshed.cli.output import plain
from trainshed.spec.inference import Answer

_GUTTER = " | "
#: They would turn the text of the next column round too.
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def show_answers(updates: Iterable[list[Answer]], titles: Mapping[str, str]) -> list[Answer]:
    """Returns the whole answers. Where there is no terminal, only those are printed."""
    console = Console()
    answers: list[Answer] = []

    def newest_rows() -> Segments:
        # What has scrolled out of the window cannot be redrawn.
        rows = lay_out(console, answers, titles)
        hidden = max(len(rows) - console.height + 1, 0)
        return Segments(Segment(f"{row}\n") for row in rows[:2] + rows[2 + hidden :])

    live = Live(console=console, get_renderable=newest_rows, transient=True, refresh_per_second=10)
    try:
        with live if sys.stdout.isatty() else nullcontext():
            for update in updates:
                answers = update
    finally:
        for row in lay_out(console, answers, titles):
            print(row)
    return answers


def lay_out(console: Console, answers: Sequence[Answer], titles: Mapping[str, str]) -> list[str]:
    if not answers:
        return []
    width = max((console.width - 1 - len(_GUTTER) * (len(answers) - 1)) // len(answers), 8)
    columns = [_column(console, answer, titles[answer.model], width) for answer in answers]
    rows = zip_longest(*columns, fillvalue="")
    return [_GUTTER.join(set_cell_size(cell, width) for cell in row).rstrip() for row in rows]


def _column(console: Console, answer: Answer, title: str, width: int) -> list[str]:
    text = answer.text + ("\n[cut off]" if answer.finish_reason == "length" else "")
    harmless = "\n".join(plain(line) for line in _DIRECTION_MARKS.sub("", text).expandtabs(4).splitlines())
    lines = Text(harmless).wrap(console, width, overflow="fold")
    label, title = f"{answer.model.upper()}: ", plain(title)
    if len(label + title) > width:  # names of models differ at their ends
        title = "..." + title[len(label + title) - width + 3 :]
    return [plain(label) + title, "-" * width, *(line.plain for line in lines)]
