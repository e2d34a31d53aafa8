"""Backups that are made through the API, and what a server does first on a restored home."""

import json
from datetime import datetime

from sqlalchemy import select

from trainshed.backup.saving import back_up
from trainshed.db.jobs import JobRow
from trainshed.diagnosis.outcome import Outcome
from trainshed.services import attempts
from trainshed.services.attempts import ActiveAttempt, Update
from trainshed.services.audit import audit
from trainshed.services.channels import destinations
from trainshed.services.context import Caller, Context
from trainshed.services.lifecycle import transition
from trainshed.services.permissions import require
from trainshed.services.uploads import UploadResult
from trainshed.services.views import moment
from trainshed.spec.backup import Backup, BackupFile, BackupRequest
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.status import EndReason, Status, UploadStatus


def create_backup(ctx: Context, caller: Caller, body: object) -> Backup:
    require(caller, Role.ADMIN, "make backups")
    backup = back_up(ctx.home, ctx.db.place, max_output_bytes=parse_input(BackupRequest, body).max_output_bytes)
    with ctx.db.write() as session:
        audit(ctx, session, caller, "server.backup", backup.file, tenant_id=None)
    return backup


def list_backups(ctx: Context, caller: Caller) -> Page[BackupFile]:
    require(caller, Role.ADMIN, "list backups")
    found = [(file, file.stat()) for file in ctx.home.backups.glob("*.tar")]
    items = [BackupFile(file=str(file), size_bytes=s.st_size, created_at=moment(s.st_mtime)) for file, s in found]
    return Page[BackupFile](items=sorted(items, key=lambda each: each.created_at, reverse=True))


def settle_restored_jobs(ctx: Context) -> None:
    """Before the controller starts.

    A job that was unfinished in the backup may have run to its end since, or may still run in the home that it came
    from. So it is stopped, unless the administrator asked otherwise.
    """
    if not ctx.home.restore_note.exists():
        return
    note = json.loads(ctx.home.restore_note.read_bytes())
    # A job's folder is newer than its rows: by a moment, or by any time if only the database has gone back.
    with ctx.db.read() as session:
        known = session.execute(select(JobRow.id, JobRow.attempt)).all()
    for job_id, last in known:
        ctx.folder(job_id).set_aside_attempts_after(last)
    for attempt in attempts.active_attempts(ctx):
        attempts.apply_update(
            ctx, attempt.key, _end(ctx, attempt, note["resume"], datetime.fromisoformat(note["at"]).timestamp())
        )
    with ctx.db.write() as session:
        for job in (
            () if note["resume"] else session.scalars(select(JobRow).where(JobRow.status == Status.QUEUED)).all()
        ):
            job.stop_requested = True
            transition(ctx, session, job, Status.STOPPED, _stopped(job.id))
        audit(ctx, session, None, "server.restore", note["file"], tenant_id=None, detail=f"as of {note['at']}")
    ctx.home.restore_note.unlink()


def _end(ctx: Context, attempt: ActiveAttempt, resume: bool, backed_up_at: float) -> Update:
    job_id, outcome, upload = attempt.key.job_id, attempt.stop_outcome, None
    if outcome is None and resume:
        outcome = Outcome(EndReason.NODE_LOST, "The server was restored from a backup.")
    elif outcome is None:
        outcome = Outcome(EndReason.STOPPED, _stopped(job_id))
    elif outcome.reason is EndReason.COMPLETED:
        outcome = Outcome(outcome.reason, outcome.message, exit_code=0)
        if destinations(attempt.spec, ctx.folder(job_id)):
            upload = UploadResult(UploadStatus.FAILED, "The server was restored from a backup.")
    # The time since the backup is not time that the job has run, and must not use up its timeout.
    return Update(outcome=outcome, ended_at=backed_up_at, upload=upload)


def _stopped(job_id: str) -> str:
    return f"Stopped, as the server was restored from a backup. Carry on with: trainshed job resume {job_id}"
