"""What submission and `job check` find out from the storages themselves."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import permutations

from trainshed.services.channels import Destination, Source, destinations, sources
from trainshed.services.context import Caller, Context
from trainshed.services.places import locate
from trainshed.services.sourcing import look_at
from trainshed.services.storages import as_clause, within
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.locations import lies_in
from trainshed.spec.parse import JobSpec
from trainshed.spec.units import describe_size
from trainshed.storage.copy_in import require_room
from trainshed.storage.listing import Listing, some_of
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.store import Place, StorageError

_SUBMISSION_SECONDS = 5
_SUBMISSION_ITEMS = 1000
_CHECK_SECONDS = 30
#: The API has 40 threads, and storages that do not answer must not take them all.
_LOOKING = threading.BoundedSemaphore(16)


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_storages(ctx: Context, caller: Caller, spec: JobSpec, *, thorough: bool = False) -> Findings:
    """Raises InvalidInput for what is known to be wrong. What a storage does not say in time is left to the start.

    Only a `thorough` check lists inputs to their end and tries writing.
    """
    folder = ctx.folder("unsubmitted")
    with ctx.db.read() as session:
        coming = sources(ctx, session, (caller.tenant_id, caller.tenant), spec, folder, patient=False)
        going = {
            each: locate(ctx, session, caller.tenant, each.address, each.field, writing=True, patient=False)
            for each in destinations(spec, folder)
        }
    if not coming and not going:
        return Findings()
    seconds, findings = _CHECK_SECONDS if thorough else _SUBMISSION_SECONDS, Findings()
    count_until = time.monotonic() + seconds / 2
    can_mount = spec.image is not None or ctx.confinement_problem() is None

    def is_enough(seen: int) -> bool:
        return time.monotonic() > count_until or (not thorough and seen >= _SUBMISSION_ITEMS)

    def look() -> None:
        _check_sources(ctx, coming, can_mount, is_enough, findings)
        _check_destinations(going, {source.field for source in coming}, thorough, findings)

    if not _LOOKING.acquire(blocking=False):
        return Findings(warnings=["The server is waiting for storages, so this job's paths were not checked."])
    try:
        within(seconds, look)
    except Cancelled:
        late = f"A storage did not answer within {seconds} seconds, so not all of this job's paths were checked."
        return Findings([*findings.notes], [*findings.warnings, late])
    finally:
        _LOOKING.release()
    return findings


def _check_sources(
    ctx: Context, coming: list[Source], can_mount: bool, is_enough: Callable[[int], bool], findings: Findings
) -> None:
    needed: dict[str, int] = {}
    for source in coming:
        with _blamed(source.field):
            found = look_at(source, can_mount, is_enough)
        if isinstance(found, Listing):
            needed[source.field] = needed.get(source.field, 0) + found.disk_bytes
            findings.notes.append(f"{source.field}: {found.describe()} to copy from {source.place.address}.")
            if found.left_out:
                names = some_of(found.left_out)
                findings.warnings.append(f"{source.field}: links and special files are not copied: {names}.")
        elif found is not None:
            findings.notes.append(f"{source.field}: {source.place.address} is mounted read-only.")
    if needed:
        total_bytes = sum(needed.values())
        free_bytes = shutil.disk_usage(ctx.home.jobs if ctx.home.jobs.exists() else ctx.home.path).free
        free_bytes += ctx.input_cache.size_bytes() if total_bytes > free_bytes else 0
        with _blamed(max(needed, key=needed.__getitem__)):
            require_room(total_bytes, free_bytes)
        sizes = f"{describe_size(total_bytes)} of the {describe_size(free_bytes)}"
        findings.notes.append(f"The copies take {sizes} of scratch space that is free.")


def _check_destinations(
    going: dict[Destination, Place], predownloaded: set[str], thorough: bool, findings: Findings
) -> None:
    for destination, place in going.items():
        with _blamed(destination.field):
            is_empty = _is_empty(place)  # first, since a bucket says why it refuses a listing, but not a look-up
            if place.has_namesake():
                raise StorageError(f"Name a folder: {place.address} is a file or a link.", code="not_a_folder")
            if thorough:
                place.store.try_writing(place.path)
                findings.notes.append(f"{destination.field}: {place.address} can be written to.")
        if not is_empty and destination.field not in predownloaded:
            effect = "Files of the same names will be replaced" if destination.folder else "The logs go beside that"
            findings.warnings.append(f"{destination.field}: {place.address} is not empty. {effect}.")
    outputs = [(destination.field, place) for destination, place in going.items() if destination.folder]
    for (inner_field, inner), (outer_field, outer) in permutations(outputs, 2):
        if inner.store.identity == outer.store.identity and lies_in(inner.path, outer.path):
            findings.warnings.append(f"{inner_field}: it lies in {outer_field}, so their files may replace each other.")


def _is_empty(place: Place) -> bool:
    try:
        return not any(item.path != place.path for item in place.items())
    except StorageError as error:
        if error.code != "bad_key":  # which cannot be listed, and is in no upload's way
            raise
        return False


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        kind = Unavailable if error.code == "storage_unreachable" else InvalidInput
        raise kind(f"{name}: {as_clause(error.message)}", code=error.code, field=name) from None
