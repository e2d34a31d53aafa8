"""ECharts in the console's colours, in light and dark: see chart.js."""

import json
from collections.abc import Mapping
from typing import Any

from nicegui import ui

from trainshed.console.kit.values import put


class Chart(ui.element):
    """Takes ECharts' options as plain data. A colour may be a token, such as "var(--bad)".

    Tooltips are drawn as text, and no option is run as code. An axis's `"unit"` may be "number", "bytes",
    "percent" or "seconds". A point that is not finite must be None. The event "pick" tells of a click on one.
    """

    def __init__(self, label: str, options: Mapping[str, Any], *, height: int = 260) -> None:
        super().__init__("shed-chart")
        self.style(f"height: {height}px").props.update({"role": "img", "aria-label": label})
        self.set(options)

    def set(self, options: Mapping[str, Any]) -> None:
        """The zoom and the legend's choices stay."""
        # As text, which neither NiceGUI nor Vue walks point by point.
        put(self, options=json.dumps(options, allow_nan=False))
