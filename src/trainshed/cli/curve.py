"""Line charts in plain ASCII, which any terminal or log can show."""

import itertools
import math
from collections.abc import Mapping, Sequence

Curve = Sequence[tuple[int, float]]

_MARKS = "*o"
_DIVERGED = "!"
_LABEL_WIDTH = 9


def draw_curves(curves: Mapping[str, Curve], *, width: int, height: int) -> list[str]:
    """Up to two curves: the first as a line, the second as points. A NaN or an infinity is marked on the top row."""
    points = [point for curve in curves.values() for point in curve]
    finite = [value for _, value in points if math.isfinite(value)] or [0.0]
    first, last = min(step for step, _ in points), max(step for step, _ in points)
    low, high = min(finite), max(finite)
    columns = max(width - _LABEL_WIDTH - 3, 10)
    grid = [[" "] * columns for _ in range(height)]

    def cell(step: int, value: float) -> tuple[int, int]:
        # Halved, so that the distance between two huge values stays finite.
        depth = (high / 2 - value / 2) / (high / 2 - low / 2 or 1) if math.isfinite(value) else 0
        return round((step - first) / (last - first or 1) * (columns - 1)), round(depth * (height - 1))

    for mark, curve in zip(_MARKS, curves.values(), strict=False):
        cells = [cell(step, value) for step, value in curve if math.isfinite(value)]
        for column, row in _joined(cells) if mark == _MARKS[0] else cells:
            grid[row][column] = mark
    legend = [f"{mark} {name}" for mark, name in zip(_MARKS, curves, strict=False)]
    if diverged := [cell(step, value) for step, value in points if not math.isfinite(value)]:
        legend.append(f"{_DIVERGED} NaN or infinite")
        for column, row in diverged:
            grid[row][column] = _DIVERGED

    labels = {0: f"{high:.4g}", height - 1: f"{low:.4g}"}
    lines = [f"{labels.get(row, ''):>{_LABEL_WIDTH}} |{''.join(grid[row])}".rstrip() for row in range(height)]
    margin = " " * (_LABEL_WIDTH + 1)
    steps = f"{f'step {first}':<{columns // 2}}{last:>{columns - columns // 2}}"
    return [*lines, f"{margin}+{'-' * columns}", f"{margin} {steps}", f"{margin} {'   '.join(legend)}"]


def _joined(cells: list[tuple[int, int]]) -> list[tuple[int, int]]:
    between = [
        (column, round(row_a + (row_b - row_a) * (column - column_a) / (column_b - column_a)))
        for (column_a, row_a), (column_b, row_b) in itertools.pairwise(cells)
        for column in range(column_a + 1, column_b)
    ]
    return cells + between
