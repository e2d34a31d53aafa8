"""A confusion matrix as an SVG image, in which labels of any script stay text. The server draws it with this too."""

import html
import re
import unicodedata
from collections.abc import Sequence

OTHER = "(no label)"

_MOST_LABEL_CELLS = 40
#: Of a Latin letter at the labels' size, with some to spare. An East Asian character takes two.
_CHARACTER_PX = 7
_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_RIGHT, _WRONG, _INK, _FAINT = "#1d5fa8", "#c2410c", "#1f2933", "#66737f"


def draw_matrix(name: str, labels: Sequence[str], counts: Sequence[Sequence[int]]) -> str:
    """A cell's depth is its share of its row, so that rare labels show as clearly as common ones."""
    total, hits = sum(map(sum, counts)), sum(row[at] for at, row in enumerate(counts))
    shown = [_shorten(label) for label in (*labels, OTHER)]
    cell = max(44 if len(labels) <= 12 else 20, 8 * len(str(max(map(max, counts)))) + 6)
    margin = _CHARACTER_PX * max(map(_cells, shown)) + 12
    left, top = margin + 34, margin + 72
    width, height = max(left + cell * len(shown) + 20, 420), top + cell * len(labels) + 20
    title = f"{name.replace('-', ' ').capitalize()}: {hits:,} of {total:,} right ({hits / max(total, 1):.1%})"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="12" fill="{_INK}">',
        f'<title>Confusion matrix. {_text(title)}</title><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="26" font-size="15" font-weight="600">{_text(title)}</text>',
        f'<text x="{left + cell * len(shown) // 2}" y="58" text-anchor="middle" fill="{_FAINT}">Answer</text>',
        f'<text transform="translate(20 {top + cell * len(labels) // 2}) rotate(-90)" text-anchor="middle" '
        f'fill="{_FAINT}">Right label</text>',
        f'<rect x="{left + cell * len(labels)}" y="{top}" width="{cell}" height="{cell * len(labels)}" '
        'fill="#f3f5f7"/>',
    ]
    for at, label in enumerate(shown):
        middle = cell * at + cell // 2 + 4
        parts.append(f'<text transform="translate({left + middle} {top - 8}) rotate(-90)">{_text(label)}</text>')
        if at < len(labels):
            parts.append(f'<text x="{left - 8}" y="{top + middle}" text-anchor="end">{_text(label)}</text>')
    for row, (label, answers) in enumerate(zip(labels, counts, strict=True)):
        samples = sum(answers)
        for column, (answer, times) in enumerate(zip((*labels, OTHER), answers, strict=True)):
            if times:
                x, y, share = left + cell * column, top + cell * row, times / samples
                colour = _RIGHT if row == column else _WRONG
                parts.append(
                    f"<g><title>{_text(label)} answered as {_text(answer)}: {times:,} of {samples:,}</title>"
                    f'<rect x="{x}" y="{y}" width="{cell}" height="{cell}" fill="{colour}" '
                    f'fill-opacity="{0.12 + 0.88 * share:.2f}"/><text x="{x + cell // 2}" y="{y + cell // 2 + 4}" '
                    f'text-anchor="middle" fill="{"#fff" if share > 0.6 else _INK}">{times}</text></g>'
                )
    lines = [f"M{left} {top + cell * at}h{cell * len(shown)}" for at in range(len(shown))]
    lines += [f"M{left + cell * at} {top}v{cell * len(labels)}" for at in range(len(shown) + 1)]
    return "\n".join([*parts, f'<path d="{"".join(lines)}" stroke="#dde2e7" fill="none"/></svg>\n'])


def _cells(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _shorten(label: str) -> str:
    kept = label[:_MOST_LABEL_CELLS]
    while _cells(kept) > _MOST_LABEL_CELLS:
        kept = kept[:-1]
    return label if kept == label else f"{kept[:-1]}…"


def _text(text: str) -> str:
    return html.escape(_NOT_IN_XML.sub(" ", text))
