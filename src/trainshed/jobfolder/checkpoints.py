"""Finds a job's checkpoints by looking at its folder, so the answer is right whenever the server or the job died."""

import json
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainshed.agent.beneath import open_beneath
from trainshed.agent.shipped.whole_checkpoints import (
    MARKED,
    Contents,
    Name,
    holds_weights,
    list_files,
    problem_with,
    read_name,
)
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.locations import is_plain_path, join
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec

_MAX_DEPTH = 5
#: For each place that is searched, so that a folder of a million pictures costs little.
_MAX_ENTRIES = 50_000
_NOT_SEARCHED = {"__pycache__", "site-packages", "node_modules"}


@dataclass(frozen=True)
class Checkpoint:
    step: int
    #: Its number counts epochs, not steps.
    is_epoch: bool
    #: What a script is given to load it: a folder, a file, or the prefix of TensorFlow's files.
    #: The job may put a link in its way: read it through `open_beneath` or `FolderStore`, from the job's folder.
    path: Path
    #: The files or the one folder that it consists of, as paths in the job's folder.
    parts: tuple[str, ...]
    #: The same for checkpoints that follow one another. A job may write several such series.
    series: str
    size_bytes: int
    written_at: float
    #: Why it is not complete, as a clause such as "it has no trainer_state.json". None if it is.
    problem: str | None


@dataclass(frozen=True)
class _Candidate:
    parent: str
    entry: str
    is_folder: bool
    name: Name

    @property
    def path(self) -> str:
        return join(self.parent, self.entry)


def find_checkpoints(folder: JobFolder, spec: JobSpec) -> list[Checkpoint]:
    """By step, the incomplete ones too. This reads many files, so the controller's loop must not call it."""
    return _examine_all(folder.path, _candidates(folder, spec), _known_of(spec))


def checkpoints_under(base: Path, root: str) -> list[Checkpoint]:
    """Likewise for any folder. No link is followed below `base`, and `parts` start there."""
    return _examine_all(base, _search(base, root), {})


def cut_short(checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
    """Those that a kill has left unfinished, the latest first. If all of a series look so, that is their format."""
    by_series: defaultdict[str, list[Checkpoint]] = defaultdict(list)
    for each in checkpoints:
        by_series[each.series].append(each)
    found = []
    for series in by_series.values():
        newest, later = newest_complete(series)
        unfinished = later if newest or len(series) == 1 else []
        found += [each for each in series if each in unfinished or each.problem == MARKED]
    return sorted(found, key=lambda each: each.step, reverse=True)


def newest_complete(checkpoints: Iterable[Checkpoint]) -> tuple[Checkpoint | None, list[Checkpoint]]:
    """The one to resume from, and those of later steps that are passed over, the latest first."""
    by_step = sorted(checkpoints, key=lambda each: (each.step, each.written_at), reverse=True)
    newest = next((each for each in by_step if each.problem is None), None)
    return newest, [each for each in by_step if newest is None or each.step > newest.step]


def _examine_all(base: Path, candidates: Iterable[_Candidate], known: dict[str, Any]) -> list[Checkpoint]:
    by_series: defaultdict[str, list[_Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_series[f"{candidate.parent}/{candidate.name.series}"].append(candidate)
    found: list[Checkpoint] = []
    for series, members in by_series.items():
        found += _examine(base, series, sorted(members, key=lambda each: each.name.step), known)
    return sorted(found, key=lambda each: (each.step, each.written_at))


def _known_of(spec: JobSpec) -> dict[str, Any]:
    if not isinstance(spec, FinetuneSpec):
        return {}
    return {"is_trainer": spec.stage != "ppo", "needs": ("value_head.safetensors",) * (spec.stage in ("rm", "ppo"))}


def _candidates(folder: JobFolder, spec: JobSpec) -> Iterator[_Candidate]:
    if isinstance(spec, FinetuneSpec):
        yield from _search(folder.path, folder.relative(folder.checkpoint(0).parent))
    elif isinstance(spec, TrainingSpec):
        for root in (folder.output, *folder.named_outputs(spec.outputs).values()):
            yield from _search(folder.path, folder.relative(root))
        if in_working_copy := list(_search(folder.path, folder.relative(folder.work))):
            given = _given_with_the_code(folder)
            yield from (each for each in in_working_copy if each.path not in given)


def _given_with_the_code(folder: JobFolder) -> set[str]:
    try:
        files = [Path(folder.work.name, name) for name in json.loads(folder.code_record.read_bytes())]
    except (FileNotFoundError, ValueError):  # the code is being copied, and the job has not run yet
        files = [path.relative_to(folder.path) for path in folder.work.rglob("*")]
    return {str(path) for file in files for path in (file, file.parent)}


def _search(base: Path, root: str) -> Iterator[_Candidate]:
    """Breadth first, and not inside what is found."""
    waiting, entries_left = deque([(root, 0)]), _MAX_ENTRIES
    while waiting and entries_left > 0:
        parent, depth = waiting.popleft()
        with suppress(OSError), _opened(base, parent) as descriptor, os.scandir(descriptor) as entries:
            for entry in entries:
                if (entries_left := entries_left - 1) < 0:
                    break
                is_folder = entry.is_dir(follow_symlinks=False)
                if not is_folder and not entry.is_file(follow_symlinks=False):
                    continue
                if name := read_name(entry.name, is_folder=is_folder):
                    if is_plain_path(join(parent, entry.name)):
                        yield _Candidate(parent, entry.name, is_folder, name)
                elif is_folder and depth < _MAX_DEPTH and entry.name[0] != "." and entry.name not in _NOT_SEARCHED:
                    waiting.append((join(parent, entry.name), depth + 1))


def _examine(base: Path, series: str, candidates: list[_Candidate], known: dict[str, Any]) -> Iterator[Checkpoint]:
    earlier: dict[str, os.stat_result] = {}
    for each in candidates:
        # What the job removes meanwhile is left out.
        with suppress(OSError), _opened(base, each.path if each.is_folder else each.parent) as descriptor:
            contents = Contents(
                descriptor, list_files(descriptor) if each.is_folder else _loose_files(descriptor, each)
            )
            if each.is_folder and not holds_weights(each.entry, contents):
                continue
            # Only the last can have been cut off. An earlier one that is unlike its forerunner was meant so.
            model = earlier if each is candidates[-1] else None
            problem, earlier = problem_with(contents, each.name.step, model, **known), contents.files
            yield Checkpoint(
                step=each.name.step,
                is_epoch=each.name.is_epoch,
                path=base / each.path.removesuffix(".index"),
                parts=(each.path,) if each.is_folder else tuple(join(each.parent, name) for name in contents.files),
                series=series,
                size_bytes=sum(status.st_size for status in earlier.values()),
                written_at=max(status.st_mtime for status in earlier.values() or [os.fstat(descriptor)]),
                problem=problem,
            )


def _loose_files(parent: int, candidate: _Candidate) -> dict[str, os.stat_result]:
    names = [candidate.entry]
    if candidate.entry.endswith(".index"):  # TensorFlow writes it after the files that hold the values
        names += [name for name in os.listdir(parent) if name.startswith(f"{candidate.entry[:-6]}.data-")]
    return {name: os.stat(name, dir_fd=parent, follow_symlinks=False) for name in names}


@contextmanager
def _opened(base: Path, path: str) -> Iterator[int]:
    descriptor = open_beneath(str(base), path, is_folder=True)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
