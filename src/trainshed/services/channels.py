"""What a job brings in and sends out. Rights are checked at each use: a storage may have been withdrawn meanwhile."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Mount
from trainshed.services.context import Context
from trainshed.services.datasets import find_dataset, stored_file
from trainshed.services.entries import usable_entry
from trainshed.services.field_errors import about
from trainshed.services.places import locate
from trainshed.spec.catalog import StorageSpec
from trainshed.spec.locations import is_storage_path, lies_in, parse_location
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec
from trainshed.storage.folder import FolderStore
from trainshed.storage.store import Place


class Use(Enum):
    CODE = auto()
    #: Mounted if it lies in a folder and the job can have mounts. Otherwise it is copied.
    INPUT = auto()
    #: A copy of the job's own, for one attempt.
    COPY = auto()
    #: What an output held before. Only what the job changes is sent back.
    EARLIER_OUTPUT = auto()
    #: A folder under `mounts`, which only has to be there.
    MOUNT = auto()


@dataclass(frozen=True)
class Source:
    #: In the spec.
    field: str
    place: Place
    target: Path
    use: Use
    may_be_missing: bool = False
    #: The name that a lone file gets, in place of its own.
    file_name: str | None = None
    boot_file: str | None = None


@dataclass(frozen=True)
class Destination:
    field: str
    address: str
    #: None for the logs.
    folder: Path | None


def sources(
    ctx: Context, session: Session, tenant: tuple[int, str], spec: JobSpec, folder: JobFolder, *, patient: bool = True
) -> list[Source]:
    """`tenant` is an id and a name. Raises InvalidInput, also for a destination that may not be written to."""

    def place(address: str, field: str, *, writing: bool = False) -> Place:
        return locate(ctx, session, tenant[1], address, field, writing=writing, patient=patient)

    found = []
    for mount, storage in zip(spec.mounts, _mounted(session, tenant[1], spec), strict=True):
        is_writable = storage.is_writable and not mount.read_only
        use = Use.MOUNT if storage.path else Use.EARLIER_OUTPUT if is_writable else Use.COPY
        target = folder.staged_mount(storage.name, writable=is_writable)
        found.append(Source("mounts", place(f"storage://{storage.name}/", "mounts"), target, use, may_be_missing=True))
    if spec.log_path is not None:
        place(spec.log_path, "log_path", writing=True)
    if not isinstance(spec, TrainingSpec):
        return found

    if spec.code is not None and is_storage_path(spec.code):
        target = folder.work / spec.code_name
        found.append(Source("code", place(spec.code, "code"), target, Use.CODE, boot_file=spec.boot_file))
    outputs = {name: place(output.path, f"outputs.{name}", writing=True) for name, output in spec.outputs.items()}
    for name, target in folder.named_inputs(spec.inputs).items():
        field, channel = f"inputs.{name}", spec.inputs[name]
        if channel.path is not None:
            where = place(channel.path, field)
            # A resumable job reads its checkpoints from where it writes them, and at first there are none.
            is_resumed = any(_lies_in(where, output) for output in outputs.values())
            found.append(Source(field, where, target, Use.INPUT, may_be_missing=is_resumed))
        elif channel.dataset is not None:
            with about(field):
                dataset = find_dataset(session, tenant[0], channel.dataset)
            file = Path(os.path.realpath(stored_file(ctx, dataset.sha256)))
            where = Place(FolderStore(file.parent), file.name, f"the dataset {channel.dataset}")
            found.append(Source(field, where, target, Use.COPY, file_name=f"{dataset.name}.jsonl"))
    for name, target in folder.named_outputs(spec.outputs).items():
        if spec.outputs[name].predownload:
            found.append(Source(f"outputs.{name}", outputs[name], target, Use.EARLIER_OUTPUT, may_be_missing=True))
    return found


def destinations(spec: JobSpec, folder: JobFolder) -> list[Destination]:
    """Of the mounts, only those that the job has a writable copy of."""
    found = []
    if isinstance(spec, TrainingSpec):
        for name, path in folder.named_outputs(spec.outputs).items():
            found.append(Destination(f"outputs.{name}", spec.outputs[name].path, path))
    for mount in spec.mounts:
        if os.path.isdir(path := folder.staged_mount(mount.storage, writable=True)):
            found.append(Destination("mounts", f"storage://{mount.storage}/", path))
    return found + ([Destination("log_path", spec.log_path, None)] if spec.log_path else [])


def storage_mounts(ctx: Context, session: Session, job: JobRow, spec: JobSpec) -> Iterator[Mount]:
    for mount, storage in zip(spec.mounts, _mounted(session, job.tenant.name, spec), strict=True):
        read_only = mount.read_only or not storage.is_writable
        if storage.path is not None:
            yield Mount(Path(storage.path), mount.path, read_only)
        else:
            copy = ctx.folder(job.id).staged_mount(storage.name, writable=not read_only)
            yield Mount(copy, mount.path, read_only, is_own=True)


def pin_channels(session: Session, tenant_id: int, spec: JobSpec) -> JobSpec:
    """Datasets get their version, and code from a storage the name of its folder."""
    if not isinstance(spec, TrainingSpec):
        return spec
    inputs = dict(spec.inputs)
    for name, channel in spec.inputs.items():
        if channel.dataset is not None:
            with about(f"inputs.{name}"):
                dataset = find_dataset(session, tenant_id, channel.dataset)
            inputs[name] = channel.model_copy(update={"dataset": dataset.reference_for(tenant_id)})
    spec = spec.model_copy(update={"inputs": inputs}) if inputs else spec
    if spec.code is not None and is_storage_path(spec.code) and "code_name" not in spec.model_fields_set:
        name = parse_location(spec.code).path.rpartition("/")[2]
        return spec.model_copy(update={"code_name": name[:60] or "code"})
    return spec


def _mounted(session: Session, tenant: str, spec: JobSpec) -> list[StorageSpec]:
    return [usable_entry(session, StorageSpec, mount.storage, tenant, "mounts") for mount in spec.mounts]


def _lies_in(inner: Place, outer: Place) -> bool:
    return inner.store.identity == outer.store.identity and lies_in(inner.path, outer.path)
