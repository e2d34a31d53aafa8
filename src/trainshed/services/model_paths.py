"""The folders that a fine-tune or an evaluation names must lie on its mounts."""

from pathlib import PurePosixPath

from sqlalchemy.orm import Session

from trainshed.services.context import Caller
from trainshed.services.entries import entries
from trainshed.spec.catalog import StorageSpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.tuning import EngineJobSpec


def check_model_path(session: Session, caller: Caller, spec: EngineJobSpec, field: str, model: str) -> None:
    if model.startswith("/") and spec.mount_around(model) is None and not _sees_machine(caller, spec):
        advice = _advice(session, caller, model, writable=False)
        raise InvalidInput(f"Model path not mounted: {model}. {advice}", code="not_mounted", field=field)


def check_output_dir(session: Session, caller: Caller, spec: EngineJobSpec, path: str) -> None:
    mount = spec.mount_around(path)
    if mount is None and not _sees_machine(caller, spec):
        problem = f"{path} lies on no mount. {_advice(session, caller, path, writable=True)}"
    elif mount is not None and mount.read_only:
        problem = f"{path} lies on {mount.storage!r}, which is mounted read-only. Choose a folder on a writable mount."
    else:
        return
    raise InvalidInput(f"output_dir: {problem}", code="not_mounted", field="output_dir")


def _sees_machine(caller: Caller, spec: EngineJobSpec) -> bool:
    return caller.local and spec.image is None


def _advice(session: Session, caller: Caller, path: str, *, writable: bool) -> str:
    usable = entries(session, StorageSpec, caller.tenant).values()
    folders = {each.name: each.path for each in usable if each.path and (each.is_writable or not writable)}
    for name, root in folders.items():
        if PurePosixPath(path).is_relative_to(root):
            return f"It lies in the storage {name!r}; add `mounts: [{{storage: {name}, path: {root}}}]`."
    if not folders:
        return f"Ask an administrator to register a {'writable ' * writable}storage that holds it, and mount that."
    top = "/" + "".join(PurePosixPath(path).parts[1:2])
    name = next(iter(folders)) if len(folders) == 1 else "NAME"
    return f"Mount the storage that holds it ({', '.join(folders)}): `mounts: [{{storage: {name}, path: {top}}}]`."
