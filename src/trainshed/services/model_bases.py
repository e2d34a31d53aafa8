"""The base that a user or an adapter names, and the lineage from there."""

import re
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy.orm import Session

from trainshed.services.context import Caller
from trainshed.services.field_errors import about
from trainshed.services.model_access import ModelUser, find_model
from trainshed.services.model_contents import ADAPTER_CONFIG, Base, read_description, short_text
from trainshed.services.model_views import model_view
from trainshed.spec.errors import InvalidInput
from trainshed.spec.model import Ancestor
from trainshed.spec.model_reference import REPOSITORY, is_hub_reference
from trainshed.storage.model_files import Incoming


def declared_base(
    session: Session, caller: Caller, named: str | None, files: Mapping[str, Incoming]
) -> tuple[Base, list[Ancestor]]:
    """For a model that the engine did not train: what the user names, or else the repository that its adapter does."""
    config = read_description(files, ADAPTER_CONFIG)
    declared = short_text(config.get("base_model_name_or_path")) or ""
    if named is None and re.fullmatch(REPOSITORY, declared):
        base, lineage = named_base(session, caller, declared)
        return replace(base, revision=short_text(config.get("revision"))), lineage
    if named is None:
        return Base(), []
    base, lineage = named_base(session, caller, named)
    return (base if config else replace(base, reference=lineage[0].reference)), lineage


def named_base(session: Session, caller: Caller, reference: str) -> tuple[Base, list[Ancestor]]:
    """The base that a user names for an adapter, and the adapter's lineage from there."""
    if not is_hub_reference(reference):
        return Base(reference=reference), lineage_from(session, caller, reference)
    with about("base"):
        row = find_model(session, ModelUser.of(caller), reference)
        if row.is_adapter:
            raise InvalidInput(f"{reference} is an adapter itself. Name a whole model.")
    return Base.of(row), lineage_from(session, caller, reference)


def lineage_from(session: Session, caller: Caller, reference: str) -> list[Ancestor]:
    if not is_hub_reference(reference):
        return [Ancestor(kind="folder" if reference.startswith("/") else "repository", reference=reference)]
    model = model_view(session, caller, find_model(session, ModelUser.of(caller), reference))
    return [Ancestor(kind="model", reference=model.reference), *model.origin.lineage]
