"""The table of docs/limits.md, with sizes in bytes and times in seconds."""

import re

from tests.harness import ROOT

_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "minutes": 60, "days": 86400}
_CELL = r" ?([^|\n]*?) ?\|"
_ROWS = re.findall(rf"(?m)^\|{_CELL} (\d[^|]*) \|{_CELL}", (ROOT / "docs" / "limits.md").read_text())

FIGURES = {
    limit: [
        int(number.replace(",", "")) * _UNITS.get(unit, 1) for number, unit in re.findall(r"([\d,]+) ?(\w*)", value)
    ]
    for limit, value, _ in _ROWS
}
SETTINGS = {limit: setting.strip("`") for limit, _, setting in _ROWS if setting}
