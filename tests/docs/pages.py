"""The manual's pages and their fenced blocks.

Marks follow a block's language, where readers do not see them: ```sh skip="needs systemd"

| Language | Is |
| `sh`, `python` | Run. `in=job` runs Python as a job. `scenes.py` prepares what a page's examples need |
| `console` | Run, and each `$ command` must print what follows it. `...` stands for any text and JOB for an id |
| `yaml` | A job file, or a part of a training job's, that `job check` takes. Or `of=` a kind, `settings` or `chart` |

`file=NAME` saves any block for the page's later ones, or for its scene. With `skip="REASON"` a block is only parsed.
"""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from markdown_it import MarkdownIt

from tests.harness import ROOT

MARKS = {"skip", "file", "of", "in"}
#: Their commands are make's targets and the benchmarks, which take from minutes to an hour.
FOR_DEVELOPERS = {"architecture", "benchmarks", "contributing"}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    marks: dict
    text: str


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, path.stem, path.read_text()
        self.tokens = MarkdownIt("commonmark").enable("table").parse(self.text)

    @cached_property
    def blocks(self):
        """An indented block is one without a language."""
        blocks = []
        for token in self.tokens:
            if token.type in ("fence", "code_block"):
                language, *marks = shlex.split(token.info) or [""]
                marks = dict(mark.partition("=")[::2] for mark in marks)
                if self.name in FOR_DEVELOPERS:
                    marks.setdefault("skip", "for developers")
                blocks.append(Block(f"{self.path.name}:{token.map[0] + 1}", language, marks, token.content))
        return blocks

    def inline(self, *types):
        return [child for token in self.tokens for child in token.children or () if child.type in types]

    @cached_property
    def anchors(self):
        """As GitHub makes them."""
        titles = [self.tokens[n + 1].content for n, token in enumerate(self.tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


PAGES = {page.name: page for page in map(Page, [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])}


def exchanges(block):
    """A console block's commands, each with what it prints."""
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text)
