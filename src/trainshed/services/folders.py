"""Checks a folder that an administrator registers as a storage or an environment."""

import os

from sqlalchemy.orm import Session

from trainshed.services.cluster_checks import check_entry_fits_back_end
from trainshed.services.context import Context
from trainshed.services.entries import NOUNS, entries
from trainshed.spec.catalog import EnvironmentSpec, StorageSpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.locations import join, lies_in

Folder = StorageSpec | EnvironmentSpec


def check_folder(ctx: Context, session: Session, spec: Folder) -> None:
    check_entry_fits_back_end(ctx, spec)
    if (problem := _problem(ctx, session, spec)) is not None:
        field = "bucket" if spec.path is None else "path"
        raise InvalidInput(f"{field}: {problem}.", field=field)


def _problem(ctx: Context, session: Session, spec: Folder) -> str | None:
    if isinstance(spec, EnvironmentSpec) and not os.path.exists(os.path.join(spec.path, "bin", "python")):
        return f"{spec.path} has no bin/python. Give the root of a conda or virtual environment"
    if spec.path is not None and (spec.path == "/" or ctx.home.holds(spec.path)):
        return f"{spec.path} would show jobs the server's home. Choose another folder"
    others: list[Folder] = [*entries(session, StorageSpec).values(), *entries(session, EnvironmentSpec).values()]
    for other in others:
        if (type(other), other.name) != (type(spec), spec.name):
            for outer, inner in ((spec, other), (other, spec)):
                if lies_in(_whereabouts(inner), _whereabouts(outer)) and (harm := _harm(outer, inner)):
                    return f"{_named(inner)} would lie in {_named(outer)}, so {harm}. Keep the two folders apart"
    return None


def _harm(outer: Folder, inner: Folder) -> str | None:
    if type(outer) is not type(inner):
        is_writable = any(isinstance(each, StorageSpec) and each.is_writable for each in (outer, inner))
        return "jobs could change software that others run" if is_writable else None
    # One folder may be given to two tenants under two names.
    reaches_further = inner.tenants and not (outer.tenants and set(outer.tenants) <= set(inner.tenants))
    return "other tenants could read it" if reaches_further and _whereabouts(inner) != _whereabouts(outer) else None


def _whereabouts(folder: Folder) -> str:
    if isinstance(folder, EnvironmentSpec):
        return folder.path
    return folder.path or join(f"{folder.endpoint}/{folder.bucket}", folder.prefix or "")


def _named(folder: Folder) -> str:
    return f"the {NOUNS[type(folder)]} {folder.name!r}"
