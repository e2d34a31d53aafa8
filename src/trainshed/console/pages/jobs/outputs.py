"""The files that a job has written, folder by folder. They are only ever downloaded, never shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from trainshed.client.client import Client
from trainshed.console import addresses
from trainshed.console.kit.basics import button, element, text
from trainshed.console.kit.live import Task, every
from trainshed.console.kit.table import Action, Ask, Column, Table
from trainshed.console.kit.transfers import download
from trainshed.console.kit.values import Text, size
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.outputs import OutputFile
from trainshed.spec.replies import Job, Page

_REFRESH_SECONDS = 10.0


@dataclass
class _Entry:
    path: str
    label: str
    is_folder: bool
    size_bytes: int = 0
    files: int = 0


def outputs_tab(followed: Followed) -> None:
    visit, job_id, was_under_way = followed.visit, followed.id, False

    def folder() -> str:
        return visit.query.get("folder").strip("/")

    def fetch(client: Client, ask: Ask) -> Page[_Entry]:
        listed = client.outputs.list(job_id, folder())
        entries = _entries(listed.items, folder(), is_flat=bool(ask.search))
        entries += (_Entry(name, name.removeprefix(f"{folder()}/"), False) for name in listed.left_out)
        return ask.among(entries, lambda entry: entry.label)

    async def save(entry: _Entry) -> None:
        name = entry.path.rpartition("/")[2] or "outputs"
        if entry.is_folder:
            await download(visit, f"{job_id}-{name}.tar", lambda client: client.outputs.archive(job_id, entry.path))
        else:
            await download(visit, name, lambda client: client.outputs.read(job_id, entry.path))

    def name(entry: _Entry) -> Text:
        if entry.is_folder:
            return Text(f"{entry.label}/", addresses.job(job_id, tab="output-files", folder=entry.path))
        return Text(entry.label, note=None if entry.files else "A link or a special file, which is never downloaded")

    def show_trail() -> None:
        parts = folder().split("/") if folder() else []
        with trail.clear():
            for depth, label in enumerate(["All files", *parts] if parts else []):
                if depth:
                    text("/", "faint")
                change = {"folder": "/".join(parts[:depth]), "cursor": None}
                button(label, partial(visit.query.change, change), kind="quiet")

    def keep_fresh(job: Job) -> None:
        nonlocal was_under_way
        if not job.ended:
            every(visit, _REFRESH_SECONDS, table.refresh)
        elif was_under_way:
            Task(table.refresh)
        was_under_way = not job.ended

    table: Table[_Entry] = Table(
        visit,
        "Output files",
        [
            Column("Name", name, wraps=True),
            Column("Files", lambda entry: entry.files if entry.is_folder else " ", "90px", numeric=True),
            Column("Size", lambda entry: size(entry.size_bytes) if entry.files else None, "110px", numeric=True),
        ],
        fetch,
        key=lambda entry: entry.path,
        empty=("No files", "What a job writes to $TRAINSHED_OUTPUT_DIR, its named outputs or its own folder is here."),
        actions=[Action("Download", save, lambda entry: entry.files > 0)],
        filters=["folder"],
        page_size=50,
    )
    with table.toolbar:
        trail = element("nav", "cluster trail", aria_label="Folder")
        everything = button("Download all", lambda: save(_Entry(folder(), "", True)), symbol="folder_zip")
        everything.classes("push-right")
    followed.redraw(lambda job: job.ended, keep_fresh)
    visit.query.watch(["folder"], show_trail)
    show_trail()


def _entries(files: Iterable[OutputFile], folder: str, *, is_flat: bool) -> list[_Entry]:
    """Folders first. A search looks through all that lie below."""
    entries: dict[str, _Entry] = {}
    prefix = f"{folder}/" if folder else ""
    for file in files:
        rest = file.name.removeprefix(prefix)
        label, is_folder = (rest, False) if is_flat or "/" not in rest else (rest.partition("/")[0], True)
        entry = entries.setdefault(label, _Entry(prefix + label if is_folder else file.name, label, is_folder))
        entry.size_bytes, entry.files = entry.size_bytes + file.size_bytes, entry.files + 1
    return sorted(entries.values(), key=lambda entry: not entry.is_folder)
