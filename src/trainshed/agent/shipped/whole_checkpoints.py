"""What a checkpoint is called, and whether it was written to its end.

The files are a job's, so they are opened from a folder's descriptor, and no link is followed.
"""

from __future__ import annotations

import json
import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

_WEIGHT_SUFFIXES = r"\.(pt|pth|pth\.tar|ckpt|bin|safetensors|keras|h5|weights\.h5|hdf5|npz|pkl|msgpack|pdparams|index)"
_WEIGHTS = re.compile(rf".*({_WEIGHT_SUFFIXES}|\.distcp|\.data-\d+-of-\d+)")
#: In the order of their say: Lightning's `epoch=1-step=20.ckpt` is of step 20.
_NUMBERS = [
    re.compile(rf"(?<![a-z])(?P<word>{words})[-_=.]?(?P<number>[0-9]{{1,15}})(?![0-9]|-of-)", re.IGNORECASE)
    for words in ("steps?|iter|iteration", "epoch", "checkpoint|ckpt|chkpt", "model|weights|snapshot")
]
_UNFINISHED_NAME = re.compile(r"^\.|(?<![a-z])(tmp|temp|partial|part)(?![a-z])", re.IGNORECASE)
_TRAINER_STATE = "trainer_state.json"
_TRAINER_FILES = {_TRAINER_STATE, "training_args.bin"}
INCOMPLETE_MARK = "checkpoint-is-incomplete.txt"
#: What takes the place of the mark's text in a storage that lets nothing be deleted.
LIFTED_MARK = b"This checkpoint has arrived, and is complete.\n"
MARKED = f"it holds {INCOMPLETE_MARK}"
_MODEL = re.compile(r"(adapter_model|model|pytorch_model)(_fsdp.*)?(\.safetensors|\.bin|/.*)(\.index\.json)?")
_MAX_FILES = 20_000
_MAX_DEPTH = 4
_MAX_JSON_BYTES = 2**26
_ZIP_END_BYTES = 22


class Name(NamedTuple):
    step: int
    #: The number counts epochs.
    is_epoch: bool
    #: The same for checkpoints that follow one another.
    series: str


class Contents(NamedTuple):
    """Of a checkpoint's folder; or, for one that is a file or a few, of those in the folder that it lies in."""

    #: The descriptor of that folder.
    folder: int
    files: dict[str, os.stat_result]


def read_name(name: str, *, is_folder: bool) -> Name | None:
    """None if this is no checkpoint's name. A folder with such a name is one only if it `holds_weights`."""
    if _UNFINISHED_NAME.search(name) or not (is_folder or re.fullmatch(f".*{_WEIGHT_SUFFIXES}", name)):
        return None
    # `model_1` and `epoch_10_lr_0.1` are folders of whole runs more often than not.
    for pattern in _NUMBERS[:3] if is_folder else _NUMBERS:
        found = pattern.search(name)
        if found and (not is_folder or found.end() == len(name) or name.endswith(".ckpt")):
            return Name(int(found["number"]), found["word"].lower() == "epoch", _without_step(name))
    return None


def list_files(folder: int, prefix: str = "", depth: int = 0) -> dict[str, os.stat_result]:
    """The regular files in and below a folder, by path."""
    files: dict[str, os.stat_result] = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if len(files) >= _MAX_FILES:
                break
            try:
                if entry.is_file(follow_symlinks=False):
                    files[prefix + entry.name] = entry.stat(follow_symlinks=False)
                elif entry.is_dir(follow_symlinks=False) and depth < _MAX_DEPTH:
                    inner = os.open(entry.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                    try:
                        files.update(list_files(inner, f"{prefix}{entry.name}/", depth + 1))
                    finally:
                        os.close(inner)
            except OSError:  # removed meanwhile
                continue
    return files


def holds_weights(name: str, contents: Contents) -> bool:
    """Tells a checkpoint from a folder such as `step_100` that holds sample pictures."""
    is_plainly_one = re.search("checkpoint|ckpt|chkpt", name, re.IGNORECASE) is not None
    return is_plainly_one or any(_WEIGHTS.fullmatch(path) for path in contents.files)


def problem_with(
    contents: Contents,
    step: int,
    earlier: dict[str, os.stat_result] | None = None,
    *,
    is_trainer: bool | None = None,
    ranks: int | None = None,
    needs: tuple[str, ...] = (),
) -> str | None:
    """Why a checkpoint is not complete, as a clause; None if it is.

    `earlier` is the files of the one before it, which show what a script's checkpoints consist of. `is_trainer` says
    whether Hugging Face's Trainer wrote it, and `ranks` in how many processes, where the caller knows.
    """
    files, earlier = contents.files, earlier or {}
    with suppress(OSError):  # it was removed just now
        if INCOMPLETE_MARK in files and _read(contents, INCOMPLETE_MARK, 0, len(LIFTED_MARK)) != LIFTED_MARK:
            return MARKED
    if not files:
        return "it is empty"
    if is_trainer is None:
        is_trainer = not _TRAINER_FILES.isdisjoint([*files, *earlier])
    expected = [*needs, *(_trainer_files(files, ranks) if is_trainer else [])]
    if any(path.endswith(".distcp") and "/" not in path for path in files):
        expected.append(".metadata")
    if not (is_trainer and ranks):
        present = {_without_step(path) for path in files}
        expected += [path for path in earlier if _WEIGHTS.fullmatch(path) and _without_step(path) not in present]
    for path in expected:
        if path not in files:
            return f"it has no {path}" + (", as the one before it has" if path in earlier and not is_trainer else "")
    if is_trainer and not any(_MODEL.fullmatch(path) or path.startswith("global_step") for path in files):
        return "it has no weights"
    sizes = {_without_step(path): status.st_size for path, status in earlier.items()}
    for path in sorted(files):
        try:
            problem = _file_problem(contents, path, step, sizes.get(_without_step(path), 0))
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
        if problem:
            return f"{path} {problem}"
    return None


def trainer_checkpoint_problem(path: str, step: int, ranks: int | None = None) -> str | None:
    """`problem_with`, for a process of the job itself."""
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return problem_with(Contents(folder, list_files(folder)), step, is_trainer=True, ranks=ranks)
    finally:
        os.close(folder)


def _trainer_files(files: dict[str, os.stat_result], ranks: int | None) -> list[str]:
    """The first rank writes the state last, without waiting for the others' random states."""
    if not any(path.startswith(("optimizer", "global_step", "scheduler", "rng_state")) for path in files):
        return [_TRAINER_STATE]  # `save_only_model`
    numbers = [
        int(found[1]) for found in (re.fullmatch(r"rng_state_([0-9]{1,5})\.pth", path) for path in files) if found
    ]
    ranks = ranks or (max(max(numbers) + 1, 2) if numbers else 1)
    return [_TRAINER_STATE, *(["rng_state.pth"] if ranks == 1 else [f"rng_state_{n}.pth" for n in range(ranks)])]


def _without_step(path: str) -> str:
    """The same for a file in each checkpoint of a series, even if the step or a score is in its name."""
    if any(pattern.search(path) for pattern in _NUMBERS):
        return re.sub(r"((?:rank|run|fold|seed|trial)[-_=]?[0-9]+)|[0-9]+", lambda found: found[1] or "", path)
    return path


def _file_problem(contents: Contents, path: str, step: int, earlier_bytes: int) -> str | None:
    size = contents.files[path].st_size
    if path == _TRAINER_STATE or path.endswith(".index.json"):
        return _json_problem(contents, path, step) if size <= _MAX_JSON_BYTES else None
    if not _WEIGHTS.fullmatch(path):
        return None
    head = _read(contents, path, 0, 8)
    if path.endswith(".safetensors"):
        is_whole = _safetensors_bytes(contents, path, int.from_bytes(head, "little")) == size
    elif b"PK\x03\x04".startswith(head[:4]):  # torch.save, Keras and NumPy write archives, which end with their index
        is_whole = _read(contents, path, max(size - _ZIP_END_BYTES, 0), 4) == b"PK\x05\x06"
    else:
        # Nothing in the file tells, but checkpoints of one run hardly differ in size.
        is_whole = size >= 0.9 * earlier_bytes
    return None if is_whole else "is cut short"


def _json_problem(contents: Contents, path: str, step: int) -> str | None:
    try:
        data = json.loads(_read(contents, path, 0, contents.files[path].st_size))
        if path == _TRAINER_STATE:
            return None if data["global_step"] == step else f"is of step {int(data['global_step'])}"
        folder = path[: path.rfind("/") + 1]
        missing = sorted({folder + shard for shard in data["weight_map"].values()} - contents.files.keys())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        return "is cut short"
    return f"names {missing[0][:100]}, which is not there" if missing else None


def _safetensors_bytes(contents: Contents, path: str, header_bytes: int) -> int | None:
    """The size that its header gives."""
    try:
        header = json.loads(_read(contents, path, 8, min(header_bytes, _MAX_JSON_BYTES)))
        ends = [int(tensor["data_offsets"][1]) for name, tensor in header.items() if name != "__metadata__"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        return None
    return 8 + header_bytes + max(ends, default=0)


def _read(contents: Contents, path: str, start: int, size: int) -> bytes:
    descriptor = os.dup(contents.folder)
    try:
        for name in path.split("/"):
            inner = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        status = os.fstat(descriptor)
        return os.pread(descriptor, min(size, status.st_size), start) if stat.S_ISREG(status.st_mode) else b""
    finally:
        os.close(descriptor)
