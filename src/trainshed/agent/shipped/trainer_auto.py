"""`resume: auto`: decides where a script's Trainer keeps its checkpoints, and which one it carries on from."""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .trainer_hook import FOLDERS_VARIABLE, REPORT_FILE
from .trainer_patches import around, replaced
from .trainer_run import ResumableRun
from .trainer_saves import REPLACED, Saves, checkpoints_in, read_record
from .trainer_signal import StopSignal
from .whole_checkpoints import trainer_checkpoint_problem

#: The part of a folder's name that a script makes anew each time that it starts.
_STAMP = re.compile(
    r"([A-Z][a-z]{2})?[-\d:_.T]*(\d\d[-:_.]\d\d[-:_.]\d\d|(?<![\d.])\d{6})[-\d:_.T ]*|(?<=/)tmp[a-z0-9_]{8}(?=/|$)"
)


def train(
    usual: Any, trainer: Any, resume_from_checkpoint: Any = None, trial: Any = None, *more: Any, **options: Any
) -> Any:
    def train_from(checkpoint: Any) -> Any:
        return usual(trainer, checkpoint, trial, *more, **options)

    if trial is not None or not hasattr(trainer, "_load_callback_state"):
        _say("`resume: auto` needs transformers 4.41 or later, and leaves a hyperparameter search alone.")
        return train_from(resume_from_checkpoint)
    args, stop = trainer.args, StopSignal()
    own = Path(os.path.realpath(args.output_dir))
    pattern = _pattern(own)
    name = hashlib.sha256(os.fsencode(pattern)).hexdigest()[:8]
    # A byte for each training that this attempt has finished in that folder, such as the folds of a cross-validation.
    tally = Path(os.environ["TRAINSHED_CACHE_DIR"], f".trainings-{name}-{args.process_index}")
    training = 1 + (tally.stat().st_size if tally.exists() else 0)
    folder = own if _is_kept(own) else Path(os.environ["TRAINSHED_OUTPUT_DIR"], "checkpoints", name)

    candidates = _candidates(folder, pattern if folder == own else None, training)
    checkpoint, step, passed_over = _choose(sorted(candidates, key=lambda each: -each[0]))
    if checkpoint is None and isinstance(resume_from_checkpoint, (str, os.PathLike)):
        given = os.path.realpath(resume_from_checkpoint)
        checkpoint = None if any(os.path.realpath(path) == given for _, path, _ in passed_over) else given
    if trainer.is_world_process_zero():
        _report(checkpoint, step, passed_over)
        if folder != own:
            _say(f"{own} does not outlast this attempt, so the checkpoints are kept in {folder}.")

    run = ResumableRun(trainer, Saves(folder, args, training), stop, _say)
    run.saves_at_end = True
    try:
        with ExitStack() as patches:
            if folder != own:
                _redirect(patches, trainer, own, folder)
            result = run.train(train_from, checkpoint)
    finally:
        stop.release()
    with open(tally, "ab") as file:
        file.write(b".")
    return result


def _pattern(folder: Path) -> str:
    """A glob for the names that the same script would give the folder in other attempts."""
    scratch, job = (os.path.realpath(os.environ[name]) for name in ("TRAINSHED_CACHE_DIR", "MA_MOUNT_PATH"))
    # The first has the attempt's number in it. The second has the job's id, which may look like a time.
    for root, same_in_all in ((scratch, "scratch"), (job, glob.escape(job))):
        if f"{folder}/".startswith(f"{root}/"):
            return same_in_all + _STAMP.sub("*", glob.escape(str(folder)[len(root) :]))
    return _STAMP.sub("*", glob.escape(str(folder)))


def _is_kept(folder: Path) -> bool:
    """The nearest of the named folders above it decides. A folder may be mounted at several paths."""
    named = json.loads(os.environ[FOLDERS_VARIABLE])
    for parent in (folder, *folder.parents):
        for kind in ("lost", "kept"):
            for path in named[kind]:
                with suppress(OSError):
                    if parent.samefile(path):
                        return kind == "kept"
    return False


def _candidates(folder: Path, pattern: str | None, training: int) -> Iterator[tuple[int, Path]]:
    """Of two with one step, the better comes first. Those of other jobs count only where this one was pointed."""
    for each in dict.fromkeys([folder, *map(Path, glob.glob(pattern) if pattern else ())]):
        for step, path in (*checkpoints_in(each).items(), *checkpoints_in(each / REPLACED).items()):
            record = read_record(path)
            is_ours = each == folder or record.get("job") == os.environ["TRAINSHED_JOB_ID"]
            if is_ours and record.get("training", 1) == training:
                yield step, path
    # An input such as `checkpoint_url` holds what an output held before.
    for output, earlier in json.loads(os.environ[FOLDERS_VARIABLE])["earlier"].items():
        with suppress(ValueError):
            for step, path in checkpoints_in(Path(earlier, folder.relative_to(os.path.realpath(output)))).items():
                if read_record(path).get("training", 1) == training:
                    yield step, path


def _choose(candidates: list[tuple[int, Path]]) -> tuple[str | None, int | None, list[tuple[int, Path, str]]]:
    passed_over: list[tuple[int, Path, str]] = []
    for step, path in candidates:
        if (problem := _problem(path, step)) is None:
            return str(path), step, passed_over
        passed_over.append((step, path, problem))
    return None, None, passed_over


def _problem(path: Path, step: int) -> str | None:
    can_go_on = any(file.name.startswith(("optimizer", "global_step", "scheduler")) for file in path.iterdir())
    return trainer_checkpoint_problem(str(path), step) or (None if can_go_on else "it has no state of the optimizer")


def _redirect(patches: ExitStack, trainer: Any, own: Path, folder: Path) -> None:
    """The script finds a link where it expects each checkpoint."""

    def link(usual: Any, args: Any, state: Any, control: Any) -> Any:
        name = f"checkpoint-{state.global_step}"
        with suppress(OSError):
            own.mkdir(parents=True, exist_ok=True)
            (own / name).symlink_to(folder / name)
        return usual(args, state, control)

    patches.enter_context(replaced(trainer, "_get_output_dir", lambda trial: str(folder)))
    patches.enter_context(around(trainer.callback_handler, "on_save", link))


def _report(checkpoint: str | None, step: int | None, passed_over: list[tuple[int, Path, str]]) -> None:
    for _, path, problem in passed_over:
        _say(f"{path} is passed over, because {problem}.")
    if checkpoint:
        _say(f"Resuming from {checkpoint}.")
    report = {"step": step, "passed_over": [[number, problem] for number, _, problem in passed_over]}
    file = Path(os.environ["TRAINSHED_METRICS_FILE"]).with_name(REPORT_FILE)
    with suppress(OSError):
        file.with_suffix(".draft").write_text(json.dumps(report))
        file.with_suffix(".draft").replace(file)


def _say(line: str) -> None:
    # A progress bar may have left its line unfinished.
    print(f"\ntrainshed: {line}", file=sys.stderr, flush=True)
