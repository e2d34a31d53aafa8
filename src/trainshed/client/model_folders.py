"""A model's folder on the user's machine: what is uploaded of it, and how one is downloaded."""

import hashlib
import os
import tarfile
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

from trainshed.client.outputs import is_safe_name
from trainshed.client.reach import require_reachable
from trainshed.client.transfers import save
from trainshed.spec.errors import Conflict, InvalidInput, TrainshedError
from trainshed.spec.model import CARD_FILE, MAX_MODEL_FILES, Model, ModelFile, holds_weights, is_model_file


def files_to_add(folder: Path) -> dict[str, Path]:
    """Links to files are followed, since Hugging Face's cache consists of them."""
    require_reachable(folder, "source")
    if not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder. Give a model's folder, or OWNER/REPO.", field="source")
    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        inside = Path(parent).relative_to(folder)
        folders[:] = [name for name in folders if is_model_file(f"{(inside / name).as_posix()}/file")]
        if link := next((name for name in folders if Path(parent, name).is_symlink()), None):
            raise InvalidInput(f"{Path(parent, link)} is a link to a folder. Copy it in, or remove it.", field="source")
        files |= {(inside / name).as_posix(): Path(parent, name) for name in sorted(names)}
        if len(files) > MAX_MODEL_FILES:
            raise InvalidInput(f"{folder} has more than {MAX_MODEL_FILES:,} files. Is it a model's?", field="source")
    files = {name: path for name, path in files.items() if is_model_file(name)}
    if not holds_weights(name for name in files if "/" not in name):
        raise InvalidInput(
            f"{folder} holds no weights, such as model.safetensors. Give a model's folder.", field="source"
        )
    if broken := next((path for path in files.values() if not path.is_file()), None):
        raise InvalidInput(f"{broken} is a broken link or a special file. Remove it.", field="source")
    return files


def download_model(
    model: Model, fetch: Callable[[str], Iterable[bytes]], root: Path, on_file: Callable[[str, int], None] | None
) -> None:
    files, card = _contents(model)
    present = {file.name for file in files if _is_there(root / file.name, file)}
    check_destination(root, present | ({card} if present else set()))
    for file in files:
        if file.name not in present:
            if on_file is not None:
                on_file(file.name, file.size_bytes)
            save(_checked(fetch(file.name), file), root / file.name)
    save([(model.card or "").encode()], root / card)


def model_archive(model: Model, fetch: Callable[[str], Iterable[bytes]]) -> Iterator[bytes]:
    """What `download_model` saves, as a .tar. `tarfile` would copy each member whole before handing anything over."""
    files, card_name = _contents(model)
    card = (model.card or "").encode()
    members: list[tuple[str, int, Iterable[bytes]]] = [(card_name, len(card), [card])]
    members += [(file.name, file.size_bytes, _checked(fetch(file.name), file)) for file in files]
    for name, size_bytes, chunks in members:
        header = tarfile.TarInfo(f"{folder_name(model)}/{name}")
        header.size, header.mtime = size_bytes, int(model.created_at.timestamp())
        yield header.tobuf()
        yield from chunks
        yield bytes(-size_bytes % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def folder_name(model: Model) -> str:
    return f"{model.name}-v{model.version}"


def _contents(model: Model) -> tuple[list[ModelFile], str]:
    """Its files, and the name for its card."""
    if model.repository is not None:
        advice = f"Get it from there, or make a copy with `trainshed model export {model.reference}`"
        raise Conflict(f"{model.reference} only stands for {model.repository}. {advice}.", code="no_files")
    files = model.files or []
    if unsafe := next((file for file in files if not is_safe_name(file.name)), None):
        raise TrainshedError(f"The model has a file that cannot be saved here: {unsafe.name!r}.", code="unsafe_name")
    taken = {file.name.partition("/")[0].casefold() for file in files}  # some file systems ignore case
    names = [CARD_FILE, "MODEL_CARD.md", *(f"MODEL_CARD_{number + 2}.md" for number in range(len(files)))]
    return files, next(name for name in names if name.casefold() not in taken)


def _is_there(path: Path, file: ModelFile) -> bool:
    if not path.is_file() or path.stat().st_size != file.size_bytes:
        return False
    with open(path, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == file.sha256


def check_destination(root: Path, ours: Container[str] = ()) -> None:
    """Another model's weights in the same folder might be loaded in place of these."""
    for path in root.rglob("*"):
        name = path.relative_to(root).as_posix()
        if name not in ours and not path.name.startswith(".") and (path.is_symlink() or not path.is_dir()):
            message = f"{root} already holds {name!r}, which is not this model's. Choose a new or empty folder."
            raise InvalidInput(message, field="dest")


def _checked(chunks: Iterable[bytes], file: ModelFile) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != file.sha256:
        raise TrainshedError(
            f"{file.name} does not match its hash, and was not saved. Run this again; if it fails again, the "
            "server's copy is damaged, and an administrator must restore it.",
            code="hash_mismatch",
        )
