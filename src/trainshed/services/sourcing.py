"""Looks at what a job is to be given: the same at submission and at the start. No transaction may be open."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainshed.launch.model import Mount
from trainshed.services.channels import Source, Use
from trainshed.spec.fields import suggest
from trainshed.storage.folder import FolderStore
from trainshed.storage.listing import Listing, survey
from trainshed.storage.store import Kind, StorageError


def is_mounted(source: Source, can_mount: bool) -> bool:
    is_in_folder = isinstance(source.place.store, FolderStore)
    return is_in_folder and (source.use is Use.MOUNT or (source.use is Use.INPUT and can_mount))


def look_at(source: Source, can_mount: bool, is_enough: Callable[[int], bool]) -> Listing | Mount | None:
    """What is to be copied, or a mount to add, or None for one of the job's `mounts`. Raises StorageError."""
    place, store = source.place, source.place.store
    if isinstance(store, FolderStore) and is_mounted(source, can_mount):
        item = store.find(place.path)
        if source.use is Use.MOUNT:
            return None
        if item is not None and item.kind is Kind.FOLDER:
            return Mount(store.root / place.path, str(source.target), read_only=True)
        if item is not None and item.kind is Kind.FILE and not place.is_folder:
            return Mount(store.root / place.path, str(source.target / Path(place.path).name), read_only=True)

    listing = survey(place, is_enough)
    if not listing.exists and not source.may_be_missing:
        message = f"There is no {'folder' if place.is_folder else 'file or folder'} {place.address}."
        raise StorageError(f"{message} Check the path, or put the files there first.", code="unknown_path")
    if source.use is Use.CODE and listing.is_one_file:
        raise StorageError(f"Name the folder that holds the code: {place.address} is a file.", code="not_a_folder")
    if source.boot_file is not None and listing.is_whole and posixpath.normpath(source.boot_file) not in listing.files:
        scripts = [name for name in listing.files if name.endswith((".py", ".sh"))][:10]
        hint = suggest(source.boot_file, scripts) if scripts else "It has no .py or .sh file at all."
        raise StorageError(f"The boot file {source.boot_file} is not in {place.address}. {hint}", code="unknown_path")
    if source.file_name is not None:
        (file,) = listing.files.values()
        return replace(listing, files={source.file_name: file})
    return listing
