"""What an import would make of a file."""

from trainshed.console.kit.basics import card, cluster, element, notice, text
from trainshed.console.kit.values import Badge, Shown
from trainshed.console.pages.datasets.words import TASKS, draw_record
from trainshed.spec.dataset import DatasetPreview
from trainshed.spec.errors import TrainshedError
from trainshed.spec.units import count

_COLUMNS_SHOWN = 30
_RECORDS_SHOWN = 3
#: The form's fields, for the flags that the server's advice names.
_FIELDS = {
    "or add --skip-invalid": "or choose “Skip invalid rows”",
    " with --map; --skip-invalid": "; skipping them",
    " with --sheet NAME": " under “Sheet”",
    "Leave out --sheet": "Leave “Sheet” empty",
    "--map ": "",
}


def reworded(message: str) -> str:
    for flag, field in _FIELDS.items():
        message = message.replace(flag, field)
    return message


def draw_refusal(error: TrainshedError) -> None:
    with card("Preview"):
        notice(reworded(error.message), "bad", title="This file cannot be read")


def draw_preview(preview: DatasetPreview, *, is_unfinished: bool) -> None:
    """`is_unfinished` if the user has yet to choose a column."""
    about = ", ".join(filter(None, [preview.file_format.upper(), preview.sheet, count(len(preview.columns), "column")]))
    with card("First rows", about), element("div", "table-scroll"), element("table", "plain-table file-rows"):
        with element("tr"):
            for name in preview.columns[:_COLUMNS_SHOWN]:
                element("th", "", name, scope="col")
        for cells in preview.rows:
            with element("tr"):
                for cell in cells[:_COLUMNS_SHOWN]:
                    element("td", "", cell, title=cell)
    with card("Preview", "The records as a model will learn from them."):
        if is_unfinished or (preview.refusal and preview.refusal.code == "unknown_form"):
            notice("Choose the column that holds each part of a record.")
        elif preview.refusal:
            notice(reworded(preview.refusal.message), "bad")
        else:
            _outcome(preview)


def _outcome(preview: DatasetPreview) -> None:
    with cluster():
        Shown(Badge(count(preview.valid, "record"), "good" if preview.valid else "bad"))
        if preview.invalid:
            Shown(Badge(count(preview.invalid, "invalid row"), "warn"))
        if preview.valid:
            Shown([Badge(TASKS.get(preview.task or "", "")), *(Badge(stage.upper()) for stage in preview.stages)])
        if not preview.is_whole:
            text(f"in the first {preview.valid + preview.invalid:,} rows. Adding checks them all.", "muted small")
    if preview.problems:
        rest = preview.invalid - len(preview.problems)
        lines = [*map(reworded, preview.problems), *[f"and {rest:,} more"] * (rest > 0)]
        notice("\n".join(lines), "warn", title="Correct these in the file, or choose “Skip invalid rows”")
    if preview.notes:
        notice("\n".join(preview.notes), "neutral")
    for record in preview.records[:_RECORDS_SHOWN]:
        draw_record(record)
