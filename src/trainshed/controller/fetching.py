"""Brings in an attempt's code, inputs and earlier outputs. Each folder appears whole or not at all."""

import os
import secrets
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainshed.controller.narration import Narrator
from trainshed.controller.resuming import with_checkpoint
from trainshed.jobfolder.layout import remove_tree
from trainshed.launch.model import Inputs, Mount
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.channels import Source, Use
from trainshed.services.context import Context
from trainshed.services.sourcing import is_mounted, look_at
from trainshed.spec.units import describe_duration, describe_size
from trainshed.storage.copy_in import CopyIn
from trainshed.storage.copy_out import versions_under
from trainshed.storage.folder import FolderStore
from trainshed.storage.ledger import Ledger
from trainshed.storage.listing import Listing, some_of
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.store import Changed, StorageError
from trainshed.storage.workers import call, in_background

_MAX_LISTINGS = 3


class Fetch:
    def __init__(
        self, ctx: Context, attempt: ActiveAttempt, cancelled: threading.Event, readers: list[threading.Thread]
    ) -> None:
        """Threads that go on reading the copies are added to `readers`."""
        self._ctx, self._attempt, self._cancelled, self._readers = ctx, attempt, cancelled, readers
        self._folder = ctx.folder(attempt.key.job_id)
        self._drafts = self._folder.drafts(attempt.key.number)
        self._narrator = Narrator(ctx, attempt.key.job_id)

    def run(self, inputs: Inputs, wanted: list[Source]) -> Inputs:
        """Returns the inputs with the mounts that stand in for copies, and the checkpoint to resume from.

        Raises Cancelled or a TrainshedError.
        """
        outputs = self._folder.named_outputs(getattr(self._attempt.spec, "outputs", ()))
        if self._attempt.key.number == 1 and not (wanted or outputs or os.path.lexists(self._folder.path)):
            return inputs  # there is nothing to bring, and nowhere that a checkpoint could lie
        can_mount = inputs.can_mount or inputs.image is not None
        for tries_left in reversed(range(_MAX_LISTINGS if wanted else 0)):
            try:
                inputs = replace(inputs, mounts=(*inputs.mounts, *self._bring(wanted, can_mount)))
                break
            except Changed as error:
                if not tries_left:
                    raise StorageError(f"{error.message} Start the job once its files stay as they are.") from None
                self._narrator.say(f"{error.message} Starting over.")
            finally:
                remove_tree(self._drafts)
        for path in outputs.values():
            path.mkdir(parents=True, exist_ok=True)
        return with_checkpoint(self._ctx, self._attempt, inputs, wanted)

    def _bring(self, wanted: list[Source], can_mount: bool) -> list[Mount]:
        remove_tree(self._drafts)  # an earlier server's
        mounts, copies = [], {}
        for source in wanted:
            # What is there is this attempt's, or what an earlier one has since written to.
            if os.path.lexists(source.target) and not is_mounted(source, can_mount):
                continue
            found = call(partial(look_at, source, can_mount, self._is_enough), self._cancelled.is_set)
            if isinstance(found, Mount):
                self._narrator.say(f"Mounting {source.place.address} read-only for {source.field}.")
                mounts.append(found)
            elif found is not None and not os.path.lexists(source.target):
                copies[self._drafts / secrets.token_hex(4)] = source, found
        if copies:
            self._copy(copies)
        return mounts

    def _is_enough(self, seen: int) -> bool:
        if self._cancelled.is_set():
            raise Cancelled
        return False

    def _copy(self, copies: dict[Path, tuple[Source, Listing]]) -> None:
        for source, listing in copies.values():
            skipped = f" Links and special files are left out: {some_of(listing.left_out)}." * bool(listing.left_out)
            self._narrator.say(f"Copying {source.place.address} for {source.field}: {listing.describe()}.{skipped}")
        code = next((draft for draft, (source, _) in copies.items() if source.use is Use.CODE), None)
        began = time.monotonic()
        copy = CopyIn({draft: listing for draft, (_, listing) in copies.items()}, self._ctx.input_cache, code)

        def give_up() -> bool:
            self._narrator.progress("Copied", copy.done_bytes, copy.total_bytes)
            return self._cancelled.is_set()

        if (late_fill := copy.run(give_up)) is not None:
            self._readers.append(in_background("input-cache", late_fill.run))
        for draft, (source, _) in copies.items():
            if source.use is Use.EARLIER_OUTPUT:
                ledger = Ledger(self._folder.transfers, source.field, source.place)
                ledger.record(versions_under(FolderStore(Path(os.path.realpath(draft))), ""))
            source.target.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(source.target)
        cached = f", {describe_size(copy.cached_bytes)} of it from the cache" if copy.cached_bytes else ""
        took = describe_duration(time.monotonic() - began)
        self._narrator.say(f"Copied {describe_size(copy.total_bytes)} in {took}{cached}.")
