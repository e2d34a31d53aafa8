"""`client.reports`: what goes with `client.jobs.report`."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.client.jobs import job_path
from trainshed.client.transfers import save
from trainshed.spec.confusion import ConfusionMatrix, ConfusionSummary
from trainshed.spec.replies import Page
from trainshed.spec.report import ReportFile, Sample


class Reports:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def samples(self, job_id: str, *, limit: int = 100, cursor: str | None = None) -> Page[Sample]:
        """By row, with their outputs and scores. For a fine-tune, those of the evaluation which it queued."""
        query = {"limit": limit, "cursor": cursor}
        return self._connection.call(Page[Sample], "GET", f"{job_path(job_id)}/report/samples", query=query)

    def all_samples(self, job_id: str) -> Iterator[Sample]:
        page = self.samples(job_id, limit=1000)
        yield from page.items
        while page.next_cursor is not None:
            page = self.samples(job_id, limit=1000, cursor=page.next_cursor)
            yield from page.items

    def file(self, job_id: str, name: ReportFile) -> Iterator[bytes]:
        with self._connection.open("GET", f"{job_path(job_id)}/report/files/{_part(name)}") as response:
            yield from response.iter_bytes()

    def save(self, job_id: str, name: ReportFile, path: str | os.PathLike[str]) -> None:
        save(self.file(job_id, name), Path(path))

    def confusion_matrices(self, job_id: str) -> Page[ConfusionSummary]:
        """A fine-tune's by step, also of checkpoints that have been deleted; or an evaluation's."""
        return self._connection.call(Page[ConfusionSummary], "GET", f"{job_path(job_id)}/confusion")

    def confusion(self, job_id: str, which: int | str = "last") -> ConfusionMatrix:
        """`which` is a fine-tune's step, or `model` or `baseline` in an evaluation."""
        return self._connection.call(ConfusionMatrix, "GET", f"{job_path(job_id)}/confusion/{_part(which)}")

    def confusion_image(self, job_id: str, which: int | str = "last") -> bytes:
        """As SVG."""
        with self._connection.open("GET", f"{job_path(job_id)}/confusion/{_part(which)}/image") as response:
            return response.read()


def _part(name: int | str) -> str:
    # A part of an address that is only dots, is empty, or has a slash, even a quoted one, would lead to another route.
    return quote(str(name).replace("/", "-"), safe="", errors="replace").strip(".") or "-"
