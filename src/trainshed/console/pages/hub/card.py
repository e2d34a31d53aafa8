"""A model card. Anyone may have written it, so its Markdown gives structure and text: no HTML, link or picture."""

import json
import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from trainshed.console.kit.basics import element

_TAGS = frozenset({"p", "ul", "ol", "li", "blockquote", "em", "strong", "table", "thead", "tbody", "tr", "th", "td"})
_FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---\r?\n", re.DOTALL)
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")


def draw_card(markdown: str) -> None:
    tree = SyntaxTreeNode(_PARSER.parse(_FRONT_MATTER.sub("", markdown)))
    element("shed-prose", json=json.dumps([_plain(node) for node in tree.children]))


def _plain(node: SyntaxTreeNode, depth: int = 0) -> Any:
    """Text, or a tag with its children."""
    if node.type in ("fence", "code_block"):
        return ["shed-code", node.content.rstrip()]
    if node.type == "code_inline":
        return ["code", node.content]
    if node.type in ("softbreak", "hardbreak"):
        return " "
    if not node.children or depth > 30:
        return [node.tag, ""] if node.tag in _TAGS else node.content
    tag = node.tag if node.tag in _TAGS else "span"
    if node.type == "heading":
        tag = "h2" if node.tag == "h1" else "h3"
    return [tag, *(_plain(child, depth + 1) for child in node.children)]
