"""A storage path -> the place that it stands for. Nothing outside a tenant's storages can be named."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.services.context import Context
from trainshed.services.entries import NOUNS, entries, entry_row, usable_entry
from trainshed.services.storages import open_store
from trainshed.spec.catalog import StorageSpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.locations import Location, is_storage_path, join, lies_in, parse_location
from trainshed.storage.store import Place


def locate(
    ctx: Context,
    session: Session,
    tenant: str,
    address: str,
    field: str,
    *,
    writing: bool = False,
    patient: bool = True,
) -> Place:
    """Checks rights, and raises InvalidInput about `field`. Use the place only after the transaction has ended.

    `place.items()` lists a folder or one file, and `read_parts(place.store, item)` reads each.
    """
    try:
        location = parse_location(address)
    except ValueError as error:
        raise InvalidInput(f"{field}: {error}.", field=field) from None
    if location.is_named:
        storage = usable_entry(session, StorageSpec, location.root, tenant, field)
        path = join(storage.prefix or "", location.path)
    else:
        storage, path = _storage_around(session, tenant, location, field), location.path
    if writing and not storage.is_writable:
        why = "read-only" if storage.tenants else "open to all tenants, and so read-only"
        message = f"{field}: the storage {storage.name!r} is {why}. Choose a path in a writable one."
        raise InvalidInput(message, code="read_only_storage", field=field)
    store = open_store(ctx, storage, entry_row(session, NOUNS[StorageSpec], storage.name), patient=patient)
    return Place(store, path, address, is_folder=writing or location.is_folder or path == (storage.prefix or ""))


def has_path_in(job: JobRow, storage: StorageSpec) -> bool:
    is_usable = not storage.tenants or job.tenant.name in storage.tenants
    return is_usable and any(_holds(storage, parse_location(address)) for address in _addresses(job.spec))


def _addresses(spec: Mapping[str, Any]) -> list[str]:
    channels = [*spec.get("inputs", {}).values(), *spec.get("outputs", {}).values()]
    named = [spec.get("code"), spec.get("log_path"), *(channel.get("path") for channel in channels)]
    return [address for address in named if address and is_storage_path(address)]


def _holds(storage: StorageSpec, location: Location) -> bool:
    if location.is_named:
        return storage.name == location.root
    return storage.bucket == location.root and lies_in(location.path, storage.prefix or "")


def _storage_around(session: Session, tenant: str, location: Location, field: str) -> StorageSpec:
    usable = entries(session, StorageSpec, tenant).values()
    around = [storage for storage in usable if _holds(storage, location)]
    if not around:
        known = ", ".join(f"s3://{join(s.bucket, s.prefix or '')}" for s in usable if s.bucket)
        advice = f"Those are {known}." if known else "An administrator adds one with `trainshed storage create`."
        address = f"s3://{join(location.root, location.path)}"
        message = f"{field}: {address[:200]} lies in none of the S3 storages of the tenant {tenant!r}. {advice}"
        raise InvalidInput(message, code="unknown_storage", field=field)
    if len({storage.endpoint for storage in around}) > 1:
        names = ", ".join(storage.name for storage in around)
        message = f"{field}: several endpoints have a bucket {location.root!r}. Write storage://NAME/PATH, with one of"
        raise InvalidInput(f"{message}: {names}.", code="ambiguous_storage", field=field)
    return max(around, key=lambda storage: (storage.is_writable, len(storage.prefix or "")))
