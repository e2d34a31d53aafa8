"""The upload of one job's outputs and logs: now and then while it runs, and in full at its end."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from trainshed.controller.narration import Narrator
from trainshed.jobfolder.checkpoints import checkpoints_under, cut_short
from trainshed.jobfolder.layout import remove_tree
from trainshed.services.channels import Destination, destinations
from trainshed.services.context import Context
from trainshed.services.health import sit_out
from trainshed.services.jobs import job_by_id
from trainshed.services.model_exports import publish_export
from trainshed.services.places import locate
from trainshed.services.saved_logs import logs_to_save, read_log
from trainshed.services.uploads import UploadResult
from trainshed.spec.errors import TrainshedError
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.status import UploadStatus
from trainshed.spec.units import count, describe_size
from trainshed.storage.checkpoint_marks import CheckpointFolder, Marks
from trainshed.storage.copy_out import CopyOut, Reader, files_under
from trainshed.storage.folder import FolderStore
from trainshed.storage.ledger import Ledger
from trainshed.storage.listing import some_of
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.store import Item, Kind, Unreachable, read_parts
from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 300.0


class Upload:
    """Runs on a thread of its own from the moment that it is made. All that it has done is in the job's ledgers."""

    def __init__(self, ctx: Context, job_id: str) -> None:
        self._ctx, self._job_id, self._folder = ctx, job_id, ctx.folder(job_id)
        self._narrator = Narrator(ctx, job_id)
        self._job_is_over, self._cancelled = threading.Event(), threading.Event()
        self._waited: dict[Destination, dict[str, int]] = defaultdict(dict)
        self.finishing_since: float | None = None
        self.result: UploadResult | None = None
        self._thread = in_background("upload", self._run)

    def finish(self) -> None:
        """Every process of the job is gone, so the files stay as they are."""
        self.finishing_since = self.finishing_since or self._ctx.clock()
        self._job_is_over.set()

    def cancel(self) -> None:
        self._cancelled.set()
        self._job_is_over.set()

    def join(self) -> None:
        self._thread.join(timeout=5)

    def _run(self) -> None:
        with suppress(Cancelled):
            self._keep_up()
            error = self._send_all(final=True)
            self.result = UploadResult(UploadStatus.FAILED if error else UploadStatus.DONE, error)
            self._ctx.wake()

    def _keep_up(self) -> None:
        pause_seconds = interval_seconds = self._ctx.settings.upload_interval.total_seconds()
        was_failing = False
        while not self._job_is_over.wait(pause_seconds):
            began = time.monotonic()
            error = self._send_all(final=False)
            if error and not was_failing:
                self._narrator.say(f"An upload failed, and will be tried again. {error}")
            was_failing = error is not None
            # A folder of a million files is not walked without end.
            pause_seconds = max(interval_seconds, min(3 * (time.monotonic() - began), _LONGEST_PAUSE_SECONDS))

    def _send_all(self, *, final: bool) -> str | None:
        """Returns what went wrong. One destination's failure does not keep the others back."""
        errors = []
        try:
            spec = self._patiently(self._spec)
            for destination in destinations(spec, self._folder):
                if self._cancelled.is_set():
                    raise Cancelled
                try:
                    self._patiently(partial(self._send, destination, final))
                except TrainshedError as error:
                    errors.append(error.message if error.field else f"{destination.field}: {error.message}")
            if final and spec.kind == "export":
                errors += self._patiently(self._publish)
        except Cancelled:
            raise
        except Exception as error:
            logger.exception("Could not upload the outputs of job %s", self._job_id)
            errors.append(f"{type(error).__name__}: {error}.")
        return " ".join(errors) or None

    def _publish(self) -> list[str]:
        try:
            if model := publish_export(self._ctx, self._job_id):
                self._narrator.say(f"Published in the hub. Fetch it with: trainshed model download {model.reference}")
        except TrainshedError as error:
            return [f"The hub did not take the model. {error.message}"]
        return []

    def _patiently(self, work: Callable[[], T]) -> T:
        return sit_out(self._ctx, work, self._cancelled, for_room=False)

    def _spec(self) -> JobSpec:
        with self._ctx.db.read() as session:
            return load_spec(job_by_id(session, self._job_id).spec)

    def _send(self, destination: Destination, final: bool) -> None:
        if destination.folder is None:
            self._send_files(destination, list(logs_to_save(self._ctx, self._job_id)), read_log, final)
        elif destination.folder.exists():
            source = FolderStore(self._folder.path.resolve())
            files = list(files_under(source, self._folder.relative(destination.folder)))
            self._send_files(destination, files, partial(read_parts, source), final)
            if final and destination.field == "mounts":
                # The next attempt starts from the storage again, as it would with a real mount.
                with self._ctx.db.read() as session:
                    attempt = job_by_id(session, self._job_id).attempt
                remove_tree(self._folder.set_aside(destination.folder, attempt))

    def _send_files(self, destination: Destination, files: list[tuple[str, Item]], read: Reader, final: bool) -> None:
        if not files:
            return
        with self._ctx.db.read() as session:
            tenant = job_by_id(session, self._job_id).tenant.name
            place = locate(self._ctx, session, tenant, destination.address, destination.field, writing=True)
        ledger = Ledger(self._folder.transfers, destination.field, place)
        copy, marks = CopyOut(read, place, ledger), Marks(place, ledger)
        round_ = copy.plan(files, None if final else self._waited[destination])
        checkpoints = self._checkpoints(destination) if marks.may_matter(round_.due) else []
        marks.put(checkpoints, round_.due)
        total_bytes = sum(item.size_bytes for item in round_.due.values())
        if final and round_.due:
            amount = f"{count(len(round_.due), 'file')}, {describe_size(total_bytes)}"
            self._narrator.say(f"Uploading {destination.field} to {place.address}: {amount}.")
        if final and round_.left_out:
            kinds = "Links, special files and names that are not plain text"
            self._narrator.say(f"{kinds} are left out of {destination.field}: {some_of(round_.left_out)}.")

        def show_progress() -> None:
            if self._job_is_over.is_set():
                self._narrator.progress("Uploaded", round_.sent_bytes, total_bytes)

        copy.send(round_, self._cancelled, show_progress, final=final)
        if not any(isinstance(failure, Unreachable) for failure in round_.failures):
            marks.lift(checkpoints, {name: item for name, item in files if item.kind is Kind.FILE})
        if round_.failures:
            raise round_.failures[0]

    def _checkpoints(self, destination: Destination) -> list[CheckpointFolder]:
        """Those that are one file need no care, as a file arrives whole or not at all."""
        if (root := destination.folder) is None:
            return []
        found = checkpoints_under(self._folder.path, self._folder.relative(root))
        torn = cut_short(found)
        return [
            CheckpointFolder(str(each.path.relative_to(root)), each.size_bytes, each in torn)
            for each in found
            if each.path.is_dir()
        ]
