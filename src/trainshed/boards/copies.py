"""Keeps a TensorBoard's own copies of jobs' event files, so that it never opens a path that a job controls."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainshed.agent.beneath import open_beneath
from trainshed.agent.metrics.points import Source
from trainshed.agent.records import ReplicaFiles
from trainshed.boards.event_writing import scalar_record
from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.jobfolder.found import printable, read_event_files
from trainshed.jobfolder.layout import JobFolder, size_of

MAX_COPIED_BYTES = 2**32

#: Points of one series that were not in an event file. TensorBoard draws a thousand.
_MAX_POINTS = 4000


@dataclass(frozen=True)
class ShownJob:
    label: str
    folder: JobFolder
    #: Those of each attempt.
    replicas: Mapping[int, Sequence[str]]
    in_place: str | None = None

    @property
    def files(self) -> list[ReplicaFiles]:
        return [self.folder.replica(number, name) for number, names in self.replicas.items() for name in names]

    def event_files(self) -> list[tuple[str, str]]:
        return [file for each in self.files for file in read_event_files(each.found_points, self.folder, self.in_place)]

    @property
    def is_empty(self) -> bool:
        return not self.event_files() and not read_metrics(self.folder, self.replicas, 2).series


class Copies:
    def __init__(self, runs: Path) -> None:
        self._runs = runs
        self._room_bytes = MAX_COPIED_BYTES
        self._copies: dict[tuple[str, str], Path] = {}
        #: For each job, the sizes of its files of metrics when last read, and the event files named there.
        self._known: dict[str, tuple[list[int], list[tuple[str, str]]]] = {}
        #: By run and tag: the last step and time that were written.
        self._written: dict[tuple[Path, str], tuple[int, float]] = {}

    @property
    def is_full(self) -> bool:
        return self._room_bytes <= 0

    def refresh(self, jobs: Sequence[ShownJob]) -> None:
        for job in jobs:
            runs = self._runs / re.sub(r"[^\w.() -]|^\.", "_", job.label)
            files = job.files
            sizes = [size_of(path) for each in files for path in (each.metrics, each.found_points)]
            if job.label not in self._known or self._known[job.label][0] != sizes:
                self._write_other_metrics(job, runs)
                self._known[job.label] = sizes, job.event_files()
            for folder, path in self._known[job.label][1]:
                with contextlib.suppress(OSError):  # the job has removed it, or put something else there
                    self._copy(folder, path, runs)

    def _copy(self, folder: str, path: str, runs: Path) -> None:
        with open(open_beneath(folder, path), "rb") as source:
            if (copy := self._copies.get((folder, path))) is None:
                copy = runs / printable(os.path.dirname(path)) / f"events.out.tfevents.{len(self._copies):06}"
                copy.parent.mkdir(parents=True, exist_ok=True)
                self._copies[folder, path] = copy
            with open(copy, "ab") as target:
                source.seek(target.tell())
                while chunk := source.read(min(2**20, self._room_bytes)):
                    self._room_bytes -= target.write(chunk)

    def _write_other_metrics(self, job: ShownJob, runs: Path) -> None:
        series = read_metrics(job.folder, job.replicas, _MAX_POINTS).series
        for each in (each for each in series if each.source != Source.TENSORBOARD):
            run = runs / each.replica
            last_step, last_time = self._written.get((run, each.name), (each.steps[0] - 1, 0.0))
            points = zip(each.times, each.steps, each.values, strict=True)
            records = [scalar_record(each.name, *p) for p in points if p[1] > last_step or p[0] > last_time]
            run.mkdir(parents=True, exist_ok=True)
            with open(run / "events.out.tfevents.trainshed", "ab") as file:
                file.writelines(records)
            self._written[run, each.name] = each.steps[-1], max(each.times)
