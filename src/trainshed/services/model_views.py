"""What someone is told about a model of the hub."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.models import ModelRow
from trainshed.services.context import Caller
from trainshed.services.model_access import ModelUser, may_use
from trainshed.services.model_card import model_card
from trainshed.services.model_sharing import require_control
from trainshed.services.views import moment
from trainshed.spec.errors import Forbidden
from trainshed.spec.model import Model, ModelFile, ModelScope, ModelShare, Origin, suited_tasks
from trainshed.spec.model_reference import is_hub_reference


def model_view(session: Session, caller: Caller, row: ModelRow, *, whole: bool = False) -> Model:
    named, is_own = row.named, row.tenant_id == caller.tenant_id
    origin, owner = Origin.model_validate(row.origin), named.owner.name if is_own else named.tenant.name
    model = Model(
        name=named.name,
        version=row.version,
        reference=row.reference_for(caller.tenant_id),
        tenant=named.tenant.name,
        type=row.type,
        share=named.share,
        task=named.task,
        suits=[*suited_tasks(named.task)],
        scope=_scope(caller, row),
        may_change=_may_change(caller, row),
        field=named.field,
        description=named.description,
        architecture=row.architecture,
        owner="platform" if named.share == ModelShare.PLATFORM else owner,
        project=row.project.name if is_own else None,
        repository=row.repository,
        is_adapter=row.is_adapter,
        base=_base(session, caller, row),
        revision=row.revision,
        sha256=row.sha256,
        size_bytes=row.size_bytes,
        created_at=moment(row.created_at),
        origin=origin if is_own else _for_others(origin),
    )
    if whole:
        versions = select(ModelRow.version).where(ModelRow.name_id == row.name_id).order_by(ModelRow.version)
        model.files, model.versions = list(map(ModelFile.model_validate, row.files)), list(session.scalars(versions))
        model.card = model_card(model)
    return model


def _scope(caller: Caller, row: ModelRow) -> ModelScope:
    if row.named.share == ModelShare.PLATFORM:
        return ModelScope.PLATFORM
    is_mine = (row.tenant_id, row.named.owner_id) == (caller.tenant_id, caller.user_id)
    return ModelScope.MINE if is_mine else ModelScope.SHARED


def _may_change(caller: Caller, row: ModelRow) -> bool:
    try:
        require_control(caller, row, "change")
    except Forbidden:
        return False
    return True


def _base(session: Session, caller: Caller, row: ModelRow) -> str | None:
    if row.base_model is not None:
        is_known = may_use(session, ModelUser.of(caller), row.base_model)
        return row.base_model.reference_for(caller.tenant_id) if is_known else None
    is_repository = row.base is not None and not row.base.startswith("/") and not is_hub_reference(row.base)
    return row.base if is_repository or row.tenant_id == caller.tenant_id else None


def _for_others(origin: Origin) -> Origin:
    """Without the tenant's jobs, datasets, paths and other models."""
    evaluation = origin.evaluation and {name: origin.evaluation.get(name) for name in ("verdict", "metrics")}
    return Origin(
        step=origin.step,
        settings={name: value for name, value in origin.settings.items() if name != "overrides"},
        metrics=origin.metrics,
        evaluation=evaluation,
        export=origin.export and {name: value for name, value in origin.export.items() if name != "job"},
        lineage=[ancestor for ancestor in origin.lineage if ancestor.kind == "repository"],
    )
