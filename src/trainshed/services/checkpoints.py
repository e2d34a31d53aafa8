"""Listing, downloading and deleting a job's checkpoints."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath

from trainshed.agent.beneath import open_beneath
from trainshed.db.jobs import JobRow
from trainshed.jobfolder.all_metrics import read_metrics
from trainshed.jobfolder.checkpoint_scores import Scores, score_checkpoints, surplus
from trainshed.jobfolder.checkpoints import Checkpoint, find_checkpoints
from trainshed.jobfolder.layout import JobFolder
from trainshed.jobfolder.series import leading_up_to
from trainshed.services.audit import audit
from trainshed.services.checkpoint_needs import why_checkpoint_is_needed
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job, job_by_id
from trainshed.services.outputs import tar_blocks
from trainshed.services.permissions import require_owner
from trainshed.services.views import replica_names
from trainshed.spec.checkpoints import CheckpointInfo, Checkpoints
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.metrics import common_name, read_goal
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.spreadsheet import csv_chunks
from trainshed.spec.status import ENDED
from trainshed.spec.training import TrainingSpec
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import Kind

_STEPS_SHOWN = 20


@dataclass(frozen=True)
class JobCheckpoints:
    job_id: str
    folder: JobFolder
    spec: JobSpec
    #: The incomplete ones too.
    found: Sequence[Checkpoint]
    scores: Scores

    def pick(self, reference: str, *, complete: bool = True) -> Checkpoint:
        """By its step, its name, `best` or `last`."""
        whole = [each for each in self.found if each.problem is None]
        if reference == "best" and whole and self.scores.best is None:
            message = f"No checkpoint of {self.job_id} has a score, so none is the best. Give a step, or `last`."
            raise NotFound(message, code="no_best_checkpoint", field="checkpoint")
        step = {"best": self.scores.best, "last": whole[-1] if whole else None}.get(reference)
        matches = [each for each in self.found if each is step or reference in (str(each.step), self.name_of(each))]
        if not matches:
            steps = ", ".join(map(str, dict.fromkeys(each.step for each in whole[-_STEPS_SHOWN:]))) or "none"
            message = f"Job {self.job_id} has no checkpoint {reference[:100]!r}. Those it has: {steps}."
            raise NotFound(message, code="unknown_checkpoint", field="checkpoint")
        if len(matches) > 1:
            names = ", ".join(map(self.name_of, matches[:_STEPS_SHOWN]))
            message = f"Several checkpoints are of step {reference}. Give one of their names: {names}."
            raise InvalidInput(message, code="ambiguous_checkpoint", field="checkpoint")
        if complete and matches[0].problem is not None:
            message = f"Checkpoint {matches[0].step} is not complete: {matches[0].problem}. Choose another."
            raise Conflict(message, code="incomplete_checkpoint", field="checkpoint")
        return matches[0]

    def name_of(self, checkpoint: Checkpoint) -> str:
        return self.folder.relative(checkpoint.path)


def checkpoints_of(ctx: Context, job: JobRow) -> JobCheckpoints:
    """For a row whose attempts are loaded. It reads many files, so call it outside a transaction."""
    folder, spec = ctx.folder(job.id), load_spec(job.spec)
    found, replicas = find_checkpoints(folder, spec), {each.number: replica_names(each) for each in job.attempts}
    # Step 0 tells how the script counts.
    steps = [0, *(step for each in found for step in (each.step - 1, each.step))]
    # One that counts epochs is matched with a point by its time.
    narrow = None if any(each.is_epoch for each in found) else partial(leading_up_to, steps=steps)
    series = read_metrics(folder, replicas, None, narrow=narrow).series if found else []
    return JobCheckpoints(job.id, folder, spec, found, score_checkpoints(found, series, spec))


def list_checkpoints(ctx: Context, caller: Caller, job_id: str) -> Checkpoints:
    held = checkpoints_of(ctx, _job(ctx, caller, job_id))
    views = [_view(caller, held, each) for each in held.found]
    return Checkpoints(
        items=[each for each in views if each.problem is None],
        incomplete=[each for each in views if each.problem is not None],
        best_by=held.scores.best_by,
        warnings=_warnings(held),
    )


def checkpoint_table(ctx: Context, caller: Caller, job_id: str, metrics: Sequence[str] | None) -> Iterator[bytes]:
    """With the columns of these metrics, or of all."""
    listed = list_checkpoints(ctx, caller, job_id)
    items, names = listed.items, listed.choose_metrics(metrics)
    rows = (
        [each.step, each.name, each.size_bytes, each.created_at.isoformat(), each.best, *map(each.metrics.get, names)]
        for each in items
    )
    return csv_chunks([["step", "name", "size_bytes", "created_at", "best", *names], *rows])


def get_checkpoint(ctx: Context, caller: Caller, job_id: str, reference: str) -> CheckpointInfo:
    held = checkpoints_of(ctx, _job(ctx, caller, job_id))
    return _view(caller, held, held.pick(reference))


def checkpoint_archive(ctx: Context, caller: Caller, job_id: str, reference: str) -> Iterator[bytes]:
    """A tar archive. It breaks off if the job removes the checkpoint meanwhile, so a part is never taken for all."""
    held = checkpoints_of(ctx, _job(ctx, caller, job_id))
    checkpoint, store = held.pick(reference), FolderStore(held.folder.path.resolve())
    parent = held.folder.relative(checkpoint.path.parent)
    items = [item for part in checkpoint.parts for item in list(store.walk(part)) or filter(None, [store.find(part)])]
    files = {item.path[len(parent) + 1 :]: item for item in items if item.kind is Kind.FILE}
    return tar_blocks(store, files, needs_all=True)


def delete_checkpoint(ctx: Context, caller: Caller, job_id: str, reference: str) -> CheckpointInfo:
    job = _job(ctx, caller, job_id)
    require_owner(caller, job.owner_id, "delete a checkpoint")
    held = checkpoints_of(ctx, job)
    checkpoint = held.pick(reference, complete=False)
    with ctx.db.write() as session:
        job = job_by_id(session, job.id)
        if job.status not in ENDED:
            _refuse_if_needed(held, checkpoint)
        if need := why_checkpoint_is_needed(session, job, checkpoint.step):
            raise Conflict(need, code="checkpoint_in_use", field="checkpoint")
        audit(ctx, session, caller, "checkpoint.delete", job.id, tenant_id=job.tenant_id, detail=str(checkpoint.step))
        _set_aside(held.folder, checkpoint)
    empty_trash(held.folder)
    return _view(caller, held, checkpoint)


def remove_surplus(ctx: Context, job_id: str, keep: int, *, is_running: bool) -> list[Checkpoint]:
    """Applies `keep_checkpoints`, and returns those that it removed."""
    with ctx.db.read() as session:
        job = _with_attempts(job_by_id(session, job_id))
    held = checkpoints_of(ctx, job)
    removed = surplus(held.found, held.scores, keep, ctx.clock() if is_running else None)
    for checkpoint in removed:
        _set_aside(held.folder, checkpoint)
    empty_trash(held.folder)
    return removed


def empty_trash(folder: JobFolder) -> None:
    # The job may still hold a descriptor in there; `rmtree` is safe against links that are planted meanwhile.
    for entry in list(folder.trash.glob("*")):
        shutil.rmtree(entry, ignore_errors=True)


def _job(ctx: Context, caller: Caller, job_id: str) -> JobRow:
    with ctx.db.read() as session:
        return _with_attempts(find_job(session, caller, job_id))


def _with_attempts(job: JobRow) -> JobRow:
    len(job.attempts)  # loads them while the session is open
    return job


def _warnings(held: JobCheckpoints) -> list[str]:
    spec, scores = held.spec, held.scores
    if not isinstance(spec, TrainingSpec):
        return []
    if spec.in_place and not held.found:
        return ["The folder that a job runs in place in is not searched. Save under $TRAINSHED_OUTPUT_DIR."]
    if spec.best_by and scores.metrics and common_name(read_goal(spec.best_by)[0]) != common_name(scores.best_by or ""):
        return [f"No checkpoint has a value for `best_by: {spec.best_by}`. `job metrics` shows the metrics' names."]
    return []


def _refuse_if_needed(held: JobCheckpoints, checkpoint: Checkpoint) -> None:
    """By a job that has not ended."""
    later = [each for each in held.found if each.series == checkpoint.series and each.step > checkpoint.step]
    if all(each.problem is not None for each in later):
        need = "would resume from it" if checkpoint.problem is None else "may still be writing it"
    elif checkpoint is held.scores.best:
        need = "may end by taking it, the best, as its result"
    else:
        return
    message = f"Checkpoint {checkpoint.step} is needed: job {held.job_id} {need}. Wait for the job, or stop it."
    raise Conflict(message, code="checkpoint_in_use", field="checkpoint")


def _set_aside(folder: JobFolder, checkpoint: Checkpoint) -> None:
    """By renaming, so that a server which dies meanwhile leaves no half of a checkpoint."""
    target = folder.trash / secrets.token_hex(8)
    for part in map(PurePosixPath, checkpoint.parts):
        try:
            target.mkdir(parents=True, exist_ok=True)
            parent = open_beneath(str(folder.path), str(part.parent), is_folder=True)
            try:
                os.rename(part.name, target / part.name, src_dir_fd=parent)
            finally:
                os.close(parent)
        except FileNotFoundError:  # the job was quicker
            continue
        except OSError as error:
            raise Conflict(f"Cannot delete {part}: {error.strerror}.", code="cannot_delete") from None


def _view(caller: Caller, held: JobCheckpoints, checkpoint: Checkpoint) -> CheckpointInfo:
    return CheckpointInfo(
        step=checkpoint.step,
        is_epoch=checkpoint.is_epoch,
        name=held.name_of(checkpoint),
        path=str(checkpoint.path) if caller.local else None,
        size_bytes=checkpoint.size_bytes,
        # A job can give a file any time.
        created_at=datetime.fromtimestamp(min(max(checkpoint.written_at, 0), 2**33), UTC),
        metrics=dict(held.scores.metrics.get(checkpoint, {})),
        best=checkpoint is held.scores.best,
        problem=checkpoint.problem,
    )
