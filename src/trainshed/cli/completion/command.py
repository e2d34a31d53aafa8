"""`trainshed completion`: the script for a shell, and the answers to that script.

An answer is the line `files`, or the line `words` and then one for each word. Installed scripts outlive releases.
"""

import contextlib
import re
from enum import StrEnum
from importlib import resources
from typing import Annotated

import typer

from trainshed.cli.completion.line import Line, read_line
from trainshed.cli.completion.suggest import suggest
from trainshed.cli.output import plain


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(
    shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
    line: Annotated[str | None, typer.Option(hidden=True, help="Complete this line, which ends at the cursor.")] = None,
    word: Annotated[str, typer.Option(hidden=True, help="As much of the line's end as bash will replace.")] = "",
) -> None:
    """Print the script that makes Tab complete commands.

    For bash, add to ~/.bashrc: eval "$(trainshed completion bash)"
    """
    if line is None:
        print(resources.files(__package__).joinpath(f"trainshed.{shell}").read_text(), end="")
        return
    with contextlib.suppress(Exception):  # an error would land in the middle of what is being typed
        print("\n".join(_answer(shell, read_line(line), word)))


def _answer(shell: Shell, line: Line, replaced: str) -> list[str]:
    if (found := suggest(line.words, line.current)) is None:
        return ["files"]
    found = {
        word: plain(about) for word, about in found.items() if word.startswith(line.current) and word.isprintable()
    }
    if shell == Shell.BASH:
        return ["words", *_for_bash(list(found), line, replaced)]
    if shell == Shell.FISH:
        return ["words", *(f"{word}\t{about}" for word, about in found.items())]
    escaped = {re.sub(r"[\\:]", r"\\\g<0>", word): about for word, about in found.items()}
    return ["words", *(f"{word}:{about}" if about else word for word, about in escaped.items())]


def _for_bash(words: list[str], line: Line, replaced: str) -> list[str]:
    """bash inserts text as it is, and only from the last = or : or open quote. A job's name may hold `$(...)`."""
    kept = len(line.current) - len(read_line(line.open_quote + replaced).current)
    ends = [word[kept:] for word in words]
    if line.open_quote:
        return [end for end in ends if not re.search(r"""['"$`\\!]""", end)]
    return [re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", end) for end in ends]
