"""What is particular to storages in the catalog: their keys, and opening them."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from sqlalchemy.orm import Session

from trainshed.db.resources import EntryRow
from trainshed.services.context import Context
from trainshed.services.entry_keys import read_encrypted, store_encrypted
from trainshed.spec.catalog import StorageSpec
from trainshed.spec.errors import InvalidInput
from trainshed.storage.fence import Fence
from trainshed.storage.folder import FolderStore
from trainshed.storage.nfs import require_export
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.store import StorageError, Store
from trainshed.storage.workers import call

T = TypeVar("T")

KEYS = ("access_key", "secret_key")

_TRIAL_SECONDS = 20
_FIELDS = {"unknown_bucket": "bucket", "wrong_key": "secret_key", "access_denied": "bucket", "not_mounted": "export"}


def open_store(ctx: Context, spec: StorageSpec, row: EntryRow | None, *, patient: bool = True) -> Store:
    """Touches neither the network nor the folder. `row` has the keys, unless the spec brings new ones."""
    if spec.path is not None:
        check_export = partial(require_export, spec.export, spec.path) if spec.export else None
        return FolderStore(Path(spec.path), check_export, Fence(spec.path, ctx.home.path))
    from trainshed.storage.s3 import BucketStore

    if not spec.anonymous and not spec.access_key:
        spec = spec.model_copy(update=_stored_keys(ctx, row))
    return BucketStore(spec, patient=patient)


def try_storage(ctx: Context, spec: StorageSpec, row: EntryRow | None = None) -> None:
    """Raises InvalidInput unless it can be listed. No transaction may be open."""
    store, field = open_store(ctx, spec, row, patient=False), "endpoint" if spec.bucket else "path"
    try:
        within(_TRIAL_SECONDS, lambda: next(store.walk(spec.prefix or ""), None))
    except Cancelled:
        message = f"{field}: {spec.endpoint or spec.path} did not answer within {_TRIAL_SECONDS} seconds."
        raise InvalidInput(message, code="storage_unreachable", field=field) from None
    except StorageError as error:
        if error.code != "bad_key":
            field = _FIELDS.get(error.code, field)
            raise InvalidInput(f"{field}: {as_clause(error.message)}", code=error.code, field=field) from None


def store_keys(ctx: Context, session: Session, row: EntryRow, spec: StorageSpec) -> None:
    if spec.anonymous or spec.bucket is None:
        row.encrypted = None
    elif spec.access_key:
        store_encrypted(ctx, session, row, json.dumps({key: getattr(spec, key) for key in KEYS}))


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raises Cancelled when the time is up."""
    deadline = time.monotonic() + seconds
    return call(work, lambda: time.monotonic() > deadline)


def as_clause(sentence: str) -> str:
    """For after a field's name."""
    return sentence[:1].lower() + sentence[1:]


def _stored_keys(ctx: Context, row: EntryRow | None) -> dict[str, str]:
    if row is None or row.encrypted is None:
        message = "access_key: is required, with `secret_key`. For a bucket that needs no keys, set `anonymous`."
        raise InvalidInput(message, field="access_key")
    return dict(json.loads(read_encrypted(ctx, row, "pair of keys", "--access-key KEY")))
