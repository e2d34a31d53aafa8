"""Deleting datasets. A version's row stays, emptied, so that a job's NAME@VERSION never means another."""

import json

from sqlalchemy import Text, cast, exists, select
from sqlalchemy.orm import Session

from trainshed.db.datasets import DatasetRow
from trainshed.db.jobs import JobRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.datasets import dataset_view, find_dataset, require_control, stored_file
from trainshed.services.projects import find_project
from trainshed.spec.dataset import Dataset, Share
from trainshed.spec.errors import Conflict
from trainshed.spec.project import DEFAULT_PROJECT
from trainshed.spec.replies import Page
from trainshed.spec.status import ENDED


def delete_dataset(ctx: Context, caller: Caller, reference: str) -> Page[Dataset]:
    """One version, or all."""
    with ctx.db.write() as session:
        named = find_dataset(session, caller.tenant_id, reference)
        require_control(session, caller, named, "delete")
        versions = select(DatasetRow).filter_by(tenant_id=named.tenant_id, name=named.name, deleted_at=None)
        rows = [named] if "@" in reference else list(session.scalars(versions.order_by(DatasetRow.version)))
        for row in rows:
            _require_unused(session, row)
        deleted = [dataset_view(session, caller, row) for row in rows]
        for row in rows:
            row.deleted_at, row.statistics, row.problems, row.notes = ctx.clock(), {}, [], []  # they quote records
            row.project_id = find_project(session, caller, DEFAULT_PROJECT).id  # so that its own can be deleted
        audit(ctx, session, caller, "dataset.delete", reference, tenant_id=named.tenant_id)
    remove_deleted_records(ctx)
    return Page[Dataset](items=deleted)


def remove_deleted_records(ctx: Context) -> None:
    """Equal records share a file, also between tenants. This is a chore too, for a deletion that was cut short."""
    with ctx.db.write() as session:
        owed = select(DatasetRow).where(DatasetRow.deleted_at.is_not(None), DatasetRow.sha256 != "")
        for row in session.scalars(owed).all():
            for sha256 in filter(None, (row.sha256, row.skipped_sha256)):
                has_it = (DatasetRow.sha256 == sha256) | (DatasetRow.skipped_sha256 == sha256)
                if not session.scalar(select(exists().where(DatasetRow.deleted_at.is_(None), has_it))):
                    stored_file(ctx, sha256).unlink(missing_ok=True)
            row.sha256, row.skipped_sha256 = "", None


def _require_unused(session: Session, row: DatasetRow) -> None:
    """Submission pins every reference to a dataset, so it stands in the spec of any kind of job in one form."""
    own, shared = f"{row.name}@{row.version}", f"{row.tenant.name}:{row.name}@{row.version}"
    waiting, spec = select(JobRow.id).where(JobRow.status.not_in(ENDED)).limit(1), cast(JobRow.spec, Text)
    names_own = spec.contains(json.dumps(own), autoescape=True)
    if job_id := session.scalar(waiting.where(JobRow.tenant_id == row.tenant_id, names_own)):
        raise Conflict(f"Job {job_id} uses {own}. Wait for that job, or stop it.", code="in_use")
    if row.share != Share.TENANT and session.scalar(waiting.where(spec.contains(json.dumps(shared), autoescape=True))):
        advice = f"Wait for it, or first withdraw the dataset: trainshed dataset update {row.name} --share tenant"
        raise Conflict(f"Another tenant's job uses {own}. {advice}", code="in_use")
