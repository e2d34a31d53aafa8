"""The form that adds a dataset, beside a preview that follows every change to it."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nicegui import ui

from trainshed.console import addresses
from trainshed.console.kit.basics import button_link, card, cluster, columns, element, empty, loading, stack
from trainshed.console.kit.forms import Form
from trainshed.console.kit.live import Task
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.transfers import Upload
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.datasets.preview import draw_preview, draw_refusal, reworded
from trainshed.console.pages.datasets.words import TASKS
from trainshed.spec.dataset import DatasetPreview
from trainshed.spec.errors import InvalidInput, TrainshedError
from trainshed.spec.project import DEFAULT_PROJECT

#: By the parts that are mapped.
_SHAPES = {
    "": "Detect it from the columns' names",
    "prompt response": "A prompt and its response",
    "prompt response label": "A prompt, a response, and whether it is good",
    "prompt chosen rejected": "A prompt, a better and a worse response",
    "prompt": "Prompts alone",
}
_PARTS = ("prompt", "response", "chosen", "rejected", "label", "system")
#: Among the columns, whose names are never empty.
_TEMPLATE = ""
_PAUSE_SECONDS = 0.4


@page(addresses.NEW_DATASET, section=addresses.DATASETS)
async def new_dataset(visit: Visit) -> None:
    visit.require_member("add datasets")
    title = "New version" if visit.query.get("name") else "New dataset"
    heading(visit, title, "No row is left out without your say-so.", above=[("Datasets", addresses.DATASETS)])
    _Adding(visit)


def _column_options(names: Iterable[str]) -> dict[str, str]:
    return {name: name for name in names} | {_TEMPLATE: "Several columns, or fixed text…"}


class _Adding:
    def __init__(self, visit: Visit) -> None:
        self._visit, self._form = visit, Form(visit, keep="dataset")
        self._selects: dict[str, ui.select] = {}
        self._uploaded: Path | None = None
        #: Of the latest upload. Unlike the file, it outlasts a reload.
        self._filename = ""
        self._previewed: tuple[Path | str | None, dict[str, Any]] | None = None
        self._turn, self._is_blank = 0, True
        with columns("360px 1fr"):
            with stack():
                self._draw_fields()
            self._preview = element("div", "stack sticky")
        self._show_nothing()
        self._form.on_change(self._changed)
        self._show_parts()
        Task(self._restore)

    async def _restore(self) -> None:
        """What the form cannot bring back itself: until a file is read again, the chosen columns are no options."""
        kept = await self._form.remembered()
        for part, select in self._selects.items():
            if (column := kept.get(f"mapping.{part}")) is not None:
                select.set_options(_column_options(filter(None, [column])), value=column)
        self._filename = self._filename or kept.get("file", "")
        if self._is_blank:
            self._show_nothing()

    def _draw_fields(self) -> None:
        visit, form = self._visit, self._form
        with card("File"):
            Upload(visit, "CSV, TSV, JSON, Parquet or Excel", self._take_file)
            form.text("source", "Or a file in a storage", placeholder="s3://BUCKET/KEY or storage://NAME/PATH")
            form.text("sheet", "Sheet", hint="Its name, or its position from 1.")
            form.fields["sheet"].set_visibility(False)
        with card("Columns"):
            form.select("mapping", "Each row holds", _SHAPES, "")
            for part in _PARTS:
                label = "System prompt" if part == "system" else part.capitalize()
                self._selects[part] = form.select(f"mapping.{part}", label, {}, clearable=part == "system")
                form.text(f"template.{part}", f"{label} template", hint="Each {COLUMN} is replaced by that cell.")
            form.text("instruction", "Instruction", hint="Optional. It is put before every prompt.")
        with card("Dataset"):
            form.text("name", "Name", visit.query.get("name"), hint="An existing dataset gets a new version.")
            with columns():
                form.select("project", "Project", visit.projects, visit.project or DEFAULT_PROJECT)
                form.select("task", "ML app", {"": "Automatic", **TASKS}, "")
            form.checkbox("skip_invalid", "Skip invalid rows", hint="The dataset keeps the list of them.")
            form.problems()
            with cluster():
                form.submit_button("Add dataset", self._add)
                button_link("Cancel", addresses.DATASETS, kind="quiet")

    async def _take_file(self, path: Path) -> None:
        self._uploaded, self._previewed = path, None
        name = re.sub(r"[^\w.-]+", "-", path.name.partition(".")[0], flags=re.ASCII).strip("-_")
        sheet = self._form["sheet"] if path.name == self._filename else ""
        self._filename = path.name
        self._form.remember("file", path.name)
        self._form.fill({"source": "", "sheet": sheet, "name": self._form["name"] or name})
        await self._changed()

    def _reading(self) -> tuple[Path | str | None, dict[str, Any]]:
        """The file, and how to read it."""
        form, values = self._form, self._form.values()
        mapping = {part: self._source_of(part) for part in self._parts()}
        # A part that is still to be chosen would only be refused.
        is_whole = all(mapping[part] for part in form["mapping"].split())
        options = {"mapping": {part: each for part, each in mapping.items() if each} if is_whole else None}
        return values.get("source", self._uploaded), options | {
            key: values.get(key) for key in ("instruction", "sheet")
        }

    def _source_of(self, part: str) -> str | None:
        chosen: str | None = self._form[f"mapping.{part}"]
        return str(self._form[f"template.{part}"]) if chosen == _TEMPLATE else chosen

    def _parts(self) -> list[str]:
        return [*shape.split(), "system"] if (shape := self._form["mapping"]) else []

    def _show_parts(self) -> None:
        if self._form["sheet"]:
            self._form.fields["sheet"].set_visibility(True)
        for part in _PARTS:
            is_used = part in self._parts()
            self._form.fields[f"mapping.{part}"].set_visibility(is_used)
            self._form.fields[f"template.{part}"].set_visibility(is_used and self._selects[part].value == _TEMPLATE)

    async def _changed(self) -> None:
        self._show_parts()
        if (reading := self._reading()) == self._previewed:
            return
        self._previewed, (file, options) = reading, reading
        turn = self._turn = self._turn + 1
        if file is None:
            self._show_nothing()
            return
        self._preview.classes("busy")
        if self._is_blank:
            self._is_blank = False
            with self._preview.clear(), card("Preview"):
                loading()
        await asyncio.sleep(_PAUSE_SECONDS)
        if turn != self._turn:
            return
        found: DatasetPreview | TrainshedError
        try:
            found = await self._visit.call(lambda client: client.datasets.preview(file, **options))
        except TrainshedError as error:
            found = error
        if turn == self._turn and not self._preview.is_deleted:
            self._show(found, is_unfinished=options["mapping"] is None)

    def _show(self, found: DatasetPreview | TrainshedError, *, is_unfinished: bool) -> None:
        form = self._form
        with self._preview.clear().classes(remove="busy"):
            if isinstance(found, TrainshedError):
                form.fields["sheet"].set_visibility(found.field == "sheet" or bool(form["sheet"]))
                draw_refusal(found)
                return
            draw_preview(found, is_unfinished=is_unfinished)
        form.fields["sheet"].set_visibility(found.sheet is not None)
        options = _column_options(found.columns)
        for select in self._selects.values():
            select.set_options(options, value=select.value if select.value in options else None)
        if found.suggested_mapping and not form["mapping"]:
            guess = {f"mapping.{part}": column for part, column in found.suggested_mapping.items()}
            form.fill(guess | {"mapping": " ".join(found.suggested_mapping)})

    def _show_nothing(self) -> None:
        self._is_blank = True
        with self._preview.clear().classes(remove="busy"), card():
            title = f"Upload {self._filename} again" if self._filename else "Choose a file"
            empty(title, "Its first rows appear here, with the records that they give.", symbol="preview")

    async def _add(self) -> None:
        form, (file, options) = self._form, self._reading()
        if file is None:
            raise InvalidInput("Upload a file, or name one in a storage.", field="source")
        if options["mapping"] is None:
            part = next(part for part in self._parts() if not self._source_of(part))
            raise InvalidInput(f"Choose what holds the {part}.", field=f"mapping.{part}")
        name = form["name"].strip()
        options |= {"project": form["project"], "task": form["task"] or None, "skip_invalid": form["skip_invalid"]}
        try:
            added = await self._visit.call(lambda client: client.datasets.add(name, file, **options))
        except TrainshedError as error:
            error.message = reworded(error.message)
            raise
        self._visit.go(addresses.dataset(added.reference))
