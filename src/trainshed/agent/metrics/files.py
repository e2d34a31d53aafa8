"""Reads metrics from the files that training tools write: event files, and the Hugging Face Trainer's state."""

import contextlib
import json
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from trainshed.agent.beneath import open_beneath
from trainshed.agent.metrics.event_records import Damaged, EventReader
from trainshed.agent.metrics.ownership import Ownership
from trainshed.agent.metrics.points import PointsFile, Source
from trainshed.agent.metrics.progress import ProgressFile
from trainshed.agent.metrics.search import TRAINER_STATE, Search
from trainshed.agent.watch import Watch

_MAX_EVENT_FILES = 500
_MAX_STATE_BYTES = 2**23


class MetricFiles:
    def __init__(self, watch: Watch, points: PointsFile, progress: ProgressFile, ownership: Ownership) -> None:
        self._points, self._progress, self._ownership = points, progress, ownership
        # What is there already came with the code, or from an earlier attempt, which has recorded it.
        self._since_ns = time.time_ns()
        self._own_folders, self._shared_folder = watch.own_folders, watch.shared_folder
        self._searches = [Search(root, self._since_ns) for root in (*watch.own_folders, watch.shared_folder) if root]
        #: By folder and path. None for a file that is damaged or someone else's.
        self._readers: dict[tuple[str, str], EventReader | None] = {}
        self._state_changed_ns = self._since_ns
        self._state_entries = 0
        self._step = -1

    def work(self) -> Iterator[None]:
        """One pass over all of them. It yields often, so that the caller can pause."""
        for search in self._searches:
            states = []
            for path in search.walk():
                if path is not None:
                    with contextlib.suppress(OSError):
                        if changed_ns := self._consider(search.root, path):
                            states.append((changed_ns, path))
                yield
            if states:
                self._state_changed_ns, newest = max(states)
                with contextlib.suppress(OSError, ValueError, RecursionError, TypeError, LookupError, OverflowError):
                    yield from self._read_state(search.root, newest)
        for (root, path), reader in self._readers.items():
            if reader is not None:
                with contextlib.suppress(OSError):
                    yield from self._read_events(root, path, reader)

    def _consider(self, root: str, path: str) -> int | None:
        """Takes on a new event file. For a Trainer's state that is newer than any so far, returns its time."""
        if (root, path) in self._readers:
            return None
        with open(open_beneath(root, path), "rb") as file:
            changed_ns = os.fstat(file.fileno()).st_ctime_ns
        if path.endswith(TRAINER_STATE):
            # In a shared folder, nothing tells whose it is.
            return changed_ns if changed_ns > self._state_changed_ns and root != self._shared_folder else None
        if changed_ns <= self._since_ns:
            return None
        if len(self._readers) >= _MAX_EVENT_FILES:
            self._points.warn(f"only the first {_MAX_EVENT_FILES} event files are read")
        elif root != self._shared_folder or self._is_ours_in_place(os.path.join(root, path)):
            self._readers[root, path] = EventReader()
            self._points.note_event_file(root, path)
        else:
            self._readers[root, path] = None
        return None

    def _is_ours_in_place(self, path: str) -> bool:
        # The folder may hold the server's home, and so the job's own folders, which are searched already.
        return not any(map(Path(path).is_relative_to, self._own_folders)) and self._ownership.is_ours(path)

    def _read_events(self, root: str, path: str, reader: EventReader) -> Iterator[None]:
        with open(open_beneath(root, path), "rb") as file:
            try:
                for event in reader.read(file.fileno()):
                    if event is not None:
                        at = event.time if math.isfinite(event.time) and event.time > 0 else time.time()
                        self._points.add(Source.TENSORBOARD, at, event.step, event.scalars, os.path.dirname(path))
                        if event.step > self._step:
                            self._step = event.step
                            self._progress.report(Source.TENSORBOARD, at, event.step, None)
                    yield
            except Damaged:
                self._readers[root, path] = None
                self._points.warn(f"the event file {path} is damaged at byte {reader.offset}, and is read up to there")

    def _read_state(self, root: str, path: str) -> Iterator[None]:
        """It has the true steps of a Trainer that draws no progress bar."""
        with open(open_beneath(root, path), "rb") as file:
            text = file.read(_MAX_STATE_BYTES)
        try:
            state = json.loads(text)
        except ValueError:
            self._state_changed_ns -= len(text) < _MAX_STATE_BYTES  # it is still being written: read it again
            return
        now, history = time.time(), state["log_history"]
        self._progress.report(Source.TRAINER_STATE, now, int(state["global_step"]), int(state["max_steps"]))
        for entry in history[self._state_entries :]:
            numbers = {name: float(value) for name, value in dict(entry).items() if type(value) in (int, float)}
            numbers.pop("total_flos", None)
            self._points.add(Source.TRAINER_STATE, now, int(numbers.pop("step")), numbers)
            self._state_entries += 1
            yield
