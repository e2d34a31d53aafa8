"""Who may add to a model, change it, and share it how widely."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.models import ModelNameRow, ModelRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.model_access import find_name, newest_version
from trainshed.services.permissions import require, require_owner
from trainshed.services.policies import policy_for
from trainshed.spec.errors import Conflict, Forbidden
from trainshed.spec.model import ModelChange, ModelShare, NewModel
from trainshed.spec.roles import Role

_REACH = {ModelShare.PRIVATE: 0, ModelShare.TENANT: 1, ModelShare.ALL: 2, ModelShare.PLATFORM: 2}


def check_addition(
    session: Session, caller: Caller, request: NewModel, project_id: int, base: ModelRow | None = None
) -> None:
    """A new version changes what the name means to everyone, so it is up to the model's owner or a manager."""
    require(caller, Role.MEMBER, "add models")
    newest = newest_version(session, find_name(session, caller.tenant_id, request.name))
    share, bases = ModelShare.PRIVATE, [base]
    if newest is not None:
        if newest.named.owner_id != caller.user_id and not caller.role.includes(Role.MANAGER):
            message = f"name: someone else in your tenant has a model {request.name!r}. Choose another name."
            raise Conflict(message, code="name_taken", field="name")
        require_control(caller, newest, "add to")
        share = ModelShare(newest.named.share)
        bases += bases_of(session, newest.named) if request.share not in (None, share) else []
    check_share(session, caller, request.name, request.share or share, project_id, bases)


def require_control(caller: Caller, row: ModelRow, verb: str) -> None:
    if row.named.share == ModelShare.PLATFORM:
        require(caller, Role.ADMIN, f"{verb} a model of the platform")
    elif row.tenant_id != caller.tenant_id:
        message = f"{row.named.name} belongs to tenant {row.named.tenant.name}, which alone may {verb} it."
        raise Forbidden(message, code="not_owner")
    require_owner(caller, row.named.owner_id, f"{verb} a model")


def bases_of(session: Session, named: ModelNameRow) -> list[ModelRow | None]:
    return [row.base_model for row in session.scalars(select(ModelRow).where(ModelRow.name_id == named.id))]


def check_share(
    session: Session, caller: Caller, name: str, share: ModelShare, project_id: int, bases: Iterable[ModelRow | None]
) -> None:
    if share is ModelShare.PLATFORM:
        require(caller, Role.ADMIN, "provide a model of the platform")
        rivals = select(ModelRow).join(ModelRow.named).filter_by(name=name, share=share)
        if rival := session.scalar(rivals.where(ModelRow.tenant_id != caller.tenant_id).limit(1)):
            message = f"The platform already provides {name!r}, from tenant {rival.named.tenant.name}."
            raise Conflict(f"{message} Choose another name.", code="name_taken", field="name")
    is_allowed = caller.role is Role.ADMIN or policy_for(session, caller.tenant_id, project_id).share_models
    if share is ModelShare.ALL and not is_allowed:
        raise Forbidden(
            "share: your tenant may not share models with all tenants. An administrator allows it with: "
            f"trainshed policy set --tenant {caller.tenant} --share-models",
            code="sharing_not_allowed",
            field="share",
        )
    for base in filter(None, bases):
        is_itself = (base.tenant_id, base.named.name) == (caller.tenant_id, name)
        if not is_itself and _REACH[ModelShare(base.named.share)] < _REACH[share]:
            raise Conflict(
                f"share: this adapter is of no use without its base, {base.name_for(caller.tenant_id)}, whose share is "
                f"{base.named.share}. Share the base first, or export the adapter and share the result.",
                code="base_not_shared",
                field="share",
            )


def apply_change(ctx: Context, session: Session, caller: Caller, named: ModelNameRow, change: ModelChange) -> None:
    """After the checks."""
    wanted = change.model_dump(mode="json", include=set(ModelChange.model_fields), exclude_none=True)
    if values := {name: value for name, value in wanted.items() if (value or None) != getattr(named, name)}:
        for name, value in values.items():
            setattr(named, name, value or None)
        detail = ", ".join(f"{name}={value[:100]}" for name, value in values.items())
        audit(ctx, session, caller, "model.update", named.name, tenant_id=named.tenant_id, detail=detail)
