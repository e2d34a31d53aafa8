"""Datasets: immutable, numbered versions of canonical records, and who may use them."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import ColumnElement, Select, func, select, update
from sqlalchemy.orm import Session, defer

from trainshed.db.datasets import DatasetRow
from trainshed.db.people import TenantRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require, require_owner
from trainshed.services.views import moment
from trainshed.spec.dataset import Dataset, DatasetChange, Share, Statistics, Task
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

_PUBLIC = ("name", "version", "task", "share", "records", "skipped", "stages", "form", "file_format", "sha256")
#: These tell of the file that the records came from, and quote parts of it that were left out.
_PRIVATE = ("filename", "sheet", "problems", "notes")


def list_datasets(ctx: Context, caller: Caller, task: Task | None = None) -> Page[Dataset]:
    """The newest version of each, the tenant's own first."""
    newest = select(func.max(DatasetRow.id)).where(_usable_by(caller.tenant_id))
    query = select(DatasetRow).where(DatasetRow.id.in_(newest.group_by(DatasetRow.tenant_id, DatasetRow.name)))
    if task is not None:
        query = query.where(DatasetRow.task == task)
    query = query.order_by(DatasetRow.tenant_id != caller.tenant_id, DatasetRow.name, DatasetRow.tenant_id)
    with ctx.db.read() as session:
        rows = session.scalars(query.options(defer(DatasetRow.statistics)))
        return Page[Dataset](items=[_summary(caller, row) for row in rows])


def get_dataset(ctx: Context, caller: Caller, reference: str) -> Dataset:
    with ctx.db.read() as session:
        return dataset_view(session, caller, find_dataset(session, caller.tenant_id, reference))


def list_versions(ctx: Context, caller: Caller, reference: str) -> Page[Dataset]:
    """The newest first."""
    with ctx.db.read() as session:
        named = find_dataset(session, caller.tenant_id, reference)
        query = select(DatasetRow).filter_by(tenant_id=named.tenant_id, name=named.name, deleted_at=None)
        rows = session.scalars(query.order_by(DatasetRow.version.desc()).options(defer(DatasetRow.statistics)))
        return Page[Dataset](items=[_summary(caller, row) for row in rows])


def change_dataset(ctx: Context, caller: Caller, reference: str, body: object) -> Dataset:
    with ctx.db.write() as session:
        row = find_dataset(session, caller.tenant_id, reference)
        require_control(session, caller, row, "change")
        change = parse_input(DatasetChange, body)
        if "@" in reference:
            raise InvalidInput(f"A task and a share hold for all versions. Name the dataset alone: {row.name}.")
        check_change(session, caller, row.name, change)
        apply_change(ctx, session, caller, row, change)
        return dataset_view(session, caller, row)


def export_file(ctx: Context, caller: Caller, reference: str, *, skipped: bool) -> Path | None:
    """The canonical records, or the list of skipped rows, which is None if there were none."""
    with ctx.db.read() as session:
        row = find_dataset(session, caller.tenant_id, reference)
        if skipped:
            _require_own(caller, row, "see the rows that were skipped")
        sha256 = row.skipped_sha256 if skipped else row.sha256
    return stored_file(ctx, sha256) if sha256 else None


def records_file(ctx: Context, session: Session, tenant_id: int, reference: str) -> Path:
    return stored_file(ctx, find_dataset(session, tenant_id, reference).sha256)


def find_dataset(session: Session, tenant_id: int, reference: str) -> DatasetRow:
    """By [TENANT:]NAME[@VERSION]. A name alone is the tenant's own dataset, or else the platform's.

    What must mean the same later keeps the row's `reference_for`.
    """
    full_name, _, version = reference.partition("@")
    tenant, _, name = full_name.rpartition(":")
    versions = select(DatasetRow).where(DatasetRow.name == name, _usable_by(tenant_id))
    if tenant:
        versions = versions.join(DatasetRow.tenant).where(TenantRow.name == tenant)
    elif newest_version(session, tenant_id, name):
        versions = versions.where(DatasetRow.tenant_id == tenant_id)
    else:
        versions = versions.where(DatasetRow.share == Share.PLATFORM)
    newest = _newest(session, versions)
    if newest is None:
        raise NotFound(_absence(session, tenant_id, tenant, name), code="unknown_dataset")
    row = session.scalar(versions.where(DatasetRow.version == int(version))) if version else newest
    if row is None:
        message = f"Dataset {full_name!r} has no version {version}. Its newest is {newest.version}."
        raise NotFound(message, code="unknown_dataset")
    return row


def newest_version(session: Session, tenant_id: int, name: str) -> DatasetRow | None:
    """Of the tenant's own dataset."""
    return _newest(session, select(DatasetRow).where(DatasetRow.tenant_id == tenant_id, DatasetRow.name == name))


def next_version(session: Session, tenant_id: int, name: str) -> int:
    """Deleted versions keep their numbers."""
    return (session.scalar(select(func.max(DatasetRow.version)).filter_by(tenant_id=tenant_id, name=name)) or 0) + 1


def require_control(session: Session, caller: Caller, row: DatasetRow, verb: str) -> None:
    _require_own(caller, row, f"{verb} it")
    require_owner(caller, _first_owner(session, row), f"{verb} a dataset")
    if row.share == Share.PLATFORM:
        require(caller, Role.ADMIN, f"{verb} a dataset of the platform")


def check_change(session: Session, caller: Caller, name: str, change: DatasetChange) -> None:
    """Whether the caller may make this change to the tenant's dataset `name`, with or without adding a version.

    Any member may add to a dataset that stays within the tenant. What other tenants get is up to whoever added the
    first version, or a manager.
    """
    row = newest_version(session, caller.tenant_id, name)
    if Share.PLATFORM in (change.share, row and row.share):
        require(caller, Role.ADMIN, "provide or change a dataset of the platform")
    if row and (row.share != Share.TENANT or _differences(row, change)):
        require_owner(caller, _first_owner(session, row), "share, retag or add to a shared dataset")
    if change.share is Share.PLATFORM:
        others = select(DatasetRow).where(DatasetRow.name == name, DatasetRow.tenant_id != caller.tenant_id)
        if rival := _newest(session, others.where(DatasetRow.share == Share.PLATFORM)):
            message = f"The platform already provides {name!r}, from tenant {rival.tenant.name}. Choose another name."
            raise Conflict(message, code="name_taken", field="name")


def apply_change(ctx: Context, session: Session, caller: Caller, row: DatasetRow, change: DatasetChange) -> None:
    """To all versions of the row's dataset, after `check_change`."""
    if values := _differences(row, change):
        versions = update(DatasetRow).where(DatasetRow.tenant_id == row.tenant_id, DatasetRow.name == row.name)
        session.execute(versions.values(values))
        detail = ", ".join(f"{name}={value}" for name, value in values.items())
        audit(ctx, session, caller, "dataset.update", row.name, tenant_id=row.tenant_id, detail=detail)


def stored_file(ctx: Context, sha256: str) -> Path:
    return ctx.home.datasets / f"{sha256}.jsonl"


def dataset_view(session: Session, caller: Caller, row: DatasetRow) -> Dataset:
    dataset = _summary(caller, row)
    dataset.statistics, dataset.may_change = Statistics.model_validate(row.statistics), False
    with suppress(Forbidden):
        require_control(session, caller, row, "change")
        dataset.may_change = True
    return dataset


def _summary(caller: Caller, row: DatasetRow) -> Dataset:
    values = {name: getattr(row, name) for name in _PUBLIC}
    if row.tenant_id == caller.tenant_id:
        values |= {name: getattr(row, name) for name in _PRIVATE}
        values |= {"project": row.project.name, "owner": row.owner.name}
    return Dataset(
        **values,
        reference=row.reference_for(caller.tenant_id),
        tenant=row.tenant.name,
        size_bytes=row.size_bytes,
        created_at=moment(row.created_at),
    )


def _usable_by(tenant_id: int) -> ColumnElement[bool]:
    return DatasetRow.deleted_at.is_(None) & ((DatasetRow.tenant_id == tenant_id) | (DatasetRow.share != Share.TENANT))


def _newest(session: Session, versions: Select[DatasetRow]) -> DatasetRow | None:
    return session.scalar(versions.where(DatasetRow.deleted_at.is_(None)).order_by(DatasetRow.version.desc()).limit(1))


def _absence(session: Session, tenant_id: int, tenant: str, name: str) -> str:
    if tenant:
        return f"There is no dataset '{tenant}:{name}' that is shared with you. `trainshed dataset list` shows them."
    if shared := _newest(session, select(DatasetRow).where(DatasetRow.name == name, _usable_by(tenant_id))):
        return f"There is no dataset {name!r}. Did you mean the shared one, {shared.name_for(tenant_id)}?"
    return f"There is no dataset {name!r}. Add it with `trainshed dataset add {name} FILE`."


def _differences(row: DatasetRow, change: DatasetChange) -> dict[str, str]:
    wanted = {"task": change.task, "share": change.share}
    return {name: str(value) for name, value in wanted.items() if value not in (None, getattr(row, name))}


def _first_owner(session: Session, row: DatasetRow) -> int:
    first = select(DatasetRow.owner_id).filter_by(tenant_id=row.tenant_id, name=row.name, deleted_at=None)
    return session.scalars(first.order_by(DatasetRow.version).limit(1)).one()


def _require_own(caller: Caller, row: DatasetRow, action: str) -> None:
    if row.tenant_id != caller.tenant_id:
        raise Forbidden(f"{row.name} belongs to tenant {row.tenant.name}, which alone may {action}.", code="not_owner")
