"""What an attempt carries on from: the checkpoint that it is offered, and what a script's Trainer made of that."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from trainshed.agent.beneath import open_beneath
from trainshed.agent.shipped.trainer_hook import REPORT_FILE
from trainshed.controller.narration import Narrator
from trainshed.jobfolder.checkpoints import Checkpoint, checkpoints_under, cut_short, find_checkpoints, newest_complete
from trainshed.jobfolder.layout import JobFolder, read_end
from trainshed.launch.model import Inputs
from trainshed.services.attempts import ActiveAttempt, note_resumed
from trainshed.services.channels import Source, Use
from trainshed.services.checkpoints import empty_trash
from trainshed.services.context import Context
from trainshed.spec.locations import join
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import StorageError

#: On ModelArts, it names a folder on a mount in which a script keeps its checkpoints.
_MOUNTED_VARIABLE = "CHECKPOINT_PATH"
_MAX_TOLD = 5
_MAX_REPORT_BYTES = 2**16


@dataclass(frozen=True)
class _Shelf:
    """Checkpoints that the job will find. A path of theirs starts at the store's root."""

    store: FolderStore
    checkpoints: Sequence[Checkpoint]
    #: Where those go that were cut short. None if they may be another job's, which is still writing them.
    aside: str | None
    #: A folder in the store, and what the job calls it. Text is a path that is the same in a container.
    root: str
    seen_as: Path | str

    def seen(self, checkpoint: Checkpoint) -> Path | str:
        below = checkpoint.path.relative_to(self.store.root / self.root)
        return self.seen_as / below if isinstance(self.seen_as, Path) else str(PurePosixPath(self.seen_as, below))


def with_checkpoint(ctx: Context, attempt: ActiveAttempt, inputs: Inputs, sources: Sequence[Source]) -> Inputs:
    """Finds the newest complete checkpoint, and takes later ones that were cut short out of the job's sight."""
    key, spec, folder = attempt.key, attempt.spec, ctx.folder(attempt.key.job_id)
    if not isinstance(spec, TrainingSpec | FinetuneSpec):
        return inputs
    shelves = list(_shelves(folder, key.number, spec, inputs, sources))
    found = {each: shelf for shelf in reversed(shelves) for each in shelf.checkpoints}
    # Of two with one step, the job's own counts: a copy only looks newer.
    newest, _ = newest_complete(each for each in found if not _is_copied(each, shelves[0], found[each]))
    # If an earlier server got as far as this, some replicas may be writing already.
    if not folder.generated(key.number).exists():
        narrator, told = Narrator(ctx, key.job_id), set[int]()
        for shelf in shelves:
            for torn in cut_short(shelf.checkpoints):
                remark = _set_aside(folder, shelf, torn, is_own_format=isinstance(spec, TrainingSpec))
                if torn.step not in told and len(told) < _MAX_TOLD:
                    told.add(torn.step)
                    narrator.say(f"{_name(folder, shelf, torn)} is passed over, because {torn.problem}.{remark}")
        if newest is not None:
            message = _announcement(spec, newest, _name(folder, found[newest], newest))
            _note(ctx, attempt, None if newest.is_epoch else newest.step, [message])
        elif key.number > 1 and isinstance(spec, FinetuneSpec):
            narrator.say("No earlier attempt has left a complete checkpoint, so training starts from step 0.")
    return replace(inputs, resume_from=found[newest].seen(newest) if newest else None)


def take_trainers_report(ctx: Context, attempt: ActiveAttempt, *, is_over: bool = False) -> None:
    """Under `resume: auto`, only the script knows where its checkpoints are. See agent/shipped/trainer_auto.py."""
    if not isinstance(attempt.spec, TrainingSpec) or attempt.spec.resume is None:
        return
    key, folder = attempt.key, ctx.folder(attempt.key.job_id)
    # The first rank is on the second replica where an MPI launcher runs none.
    replicas = [folder.replica(key.number, name) for name in key.replicas[:2]]
    for files in replicas:
        taken = files.folder / REPORT_FILE
        with suppress(OSError, ValueError, TypeError, LookupError, RecursionError, OverflowError):
            inbox = open_beneath(str(files.folder), files.metrics_inbox.parent.name, is_folder=True)
            try:  # by its descriptor, since a pod could put a link in the folder's place
                os.replace(REPORT_FILE, taken, src_dir_fd=inbox)
            finally:
                os.close(inbox)
            _note(ctx, attempt, *_read_report(taken))
    if is_over and attempt.started_at and not any(os.path.lexists(files.folder / REPORT_FILE) for files in replicas):
        Narrator(ctx, key.job_id).say(
            "`resume: auto` saw no Hugging Face Trainer begin in this attempt. If one did, its Python missed the hook: "
            "a script that sets PYTHONPATH must keep the old value first, as in PYTHONPATH=$PYTHONPATH:src."
        )


def _read_report(file: Path) -> tuple[int | None, list[str]]:
    report = json.loads(read_end(file, _MAX_REPORT_BYTES))
    lines = [
        f"checkpoint-{int(step)} is passed over, because {''.join(filter(str.isprintable, why[:200]))}."
        for step, why in report["passed_over"][:_MAX_TOLD]
    ]
    step = None if report["step"] is None else min(abs(int(report["step"])), 2**53)
    return step, lines + [f"The Trainer resumes from step {step}."] * (step is not None)


def _note(ctx: Context, attempt: ActiveAttempt, step: int | None, messages: Sequence[str]) -> None:
    file = ctx.folder(attempt.key.job_id).resumed_step(attempt.key.number)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(step))
    note_resumed(ctx, attempt.key, step, messages)


def _announcement(spec: TrainingSpec | FinetuneSpec, checkpoint: Checkpoint, name: str) -> str:
    where = f"{'epoch' if checkpoint.is_epoch else 'step'} {checkpoint.step}"
    if isinstance(spec, TrainingSpec):
        return f"The job can resume from {where}: TRAINSHED_RESUME_FROM names {name}."
    if spec.stage == "ppo":
        return f"PPO cannot resume exactly: it restarts from the adapter of {where}, with a new optimizer."
    return f"Resuming from {where}, in {name}."


def _shelves(
    folder: JobFolder, attempt: int, spec: TrainingSpec | FinetuneSpec, inputs: Inputs, sources: Sequence[Source]
) -> Iterator[_Shelf]:
    """The job's own comes first."""
    own, aside = FolderStore(folder.path.resolve()), folder.relative(folder.incomplete(attempt))
    yield _Shelf(own, find_checkpoints(JobFolder(own.root.parent, own.root.name), spec), aside, "", folder.path)
    mounted = {mount.target for mount in inputs.mounts}

    def shelf(source: Source, below: str, is_mounted: bool, seen_as: Path | str, *, may_move: bool = True) -> _Shelf:
        store = source.place.store
        if not (is_mounted and isinstance(store, FolderStore)):
            root = join(folder.relative(source.target), below)
            return _Shelf(own, checkpoints_under(own.root, root), aside, root, seen_as)
        root = join(source.place.path, below)
        allowed = [each for each in checkpoints_under(store.root, root) if _may_read(store, each)]
        moved = join(root, f".incomplete/{folder.path.name}-{attempt}") if may_move and attempt > 1 else None
        return _Shelf(store, allowed, moved, root, seen_as)

    for source in sources:
        if source.use is Use.INPUT and source.may_be_missing:  # it lies in one of the job's own outputs
            yield shelf(source, "", str(source.target) in mounted, source.target)
    named = PurePosixPath(os.path.normpath(spec.env.get(_MOUNTED_VARIABLE, "")))
    for mount, source in zip(spec.mounts, sources, strict=False) if isinstance(spec, TrainingSpec) else ():
        if named.is_relative_to(mount.path):
            is_writable = any(each.target == mount.path and not each.read_only for each in inputs.mounts)
            below = "/".join(named.relative_to(mount.path).parts)
            yield shelf(source, below, source.use is Use.MOUNT, str(named), may_move=is_writable)


def _is_copied(checkpoint: Checkpoint, own: _Shelf, shelf: _Shelf) -> bool:
    return shelf is not own and any(each.step == checkpoint.step and not each.problem for each in own.checkpoints)


def _may_read(store: FolderStore, checkpoint: Checkpoint) -> bool:
    try:
        return all(map(store.find, checkpoint.parts))
    except StorageError:
        return False


def _name(folder: JobFolder, shelf: _Shelf, checkpoint: Checkpoint) -> str:
    seen = shelf.seen(checkpoint)
    return folder.relative(seen) if isinstance(seen, Path) else seen


def _set_aside(folder: JobFolder, shelf: _Shelf, checkpoint: Checkpoint, *, is_own_format: bool) -> str:
    """Or a script would take it for the newest, or write the step again and mix two runs' files. Returns a remark."""
    if shelf.aside is None:
        return ""
    is_on_storage = shelf.store.root != folder.path.resolve()
    # A script's own format may only look unfinished, so nothing of a script's is deleted that is not a copy.
    is_kept = is_on_storage or (is_own_format and not shelf.root)
    aside = shelf.aside if is_kept else folder.relative(folder.trash / "incomplete")
    try:
        for part in checkpoint.parts:
            shelf.store.move(part, join(aside, part))
    except StorageError as error:
        return f" {error.message}"
    finally:
        if not is_kept:
            empty_trash(folder)
    return f" It was moved to {aside} in the {'storage' if is_on_storage else 'job'}'s folder." * is_kept
