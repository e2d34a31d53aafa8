"""Any model that a job names: pinned at submission, and turned into files when the job starts."""

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy.orm import Session

from trainshed.db.models import ModelRow
from trainshed.launch.model import Weights
from trainshed.services.context import Caller, Context
from trainshed.services.field_errors import about
from trainshed.services.model_access import ModelUser, find_model, may_use
from trainshed.spec.errors import InvalidInput
from trainshed.spec.model import ModelType
from trainshed.spec.model_reference import is_hub_reference

#: In a version's folder: its own files, and the base of an adapter that was trained on an earlier job's result.
MODEL_FOLDER, BASE_FOLDER = "model", "base"


def pin_model(session: Session, caller: Caller, reference: str, field: str, *, reward: bool = False) -> str:
    """A hub model gets its version. A reward model is refused unless `reward` allows it.

    A repository or a path stays as it is. Whether a job can have that, or such a base of a hub model, is for
    `check_model_path` and `find_model_config`, with the `base` that `model_weights` gives.
    """
    if not is_hub_reference(reference):
        return reference
    with about(field):
        row = find_model(session, ModelUser.of(caller), reference)
        if row.type == ModelType.REWARD and not reward:
            raise InvalidInput(f"{reference} is a reward model, which writes no text. Name it as PPO's `reward_model`.")
        if row.folder and not row.is_adapter and all(file["name"] != "config.json" for file in row.files):
            raise InvalidInput(f"{reference} has no config.json, so transformers cannot load it. It can be downloaded.")
        _check_base(session, ModelUser.of(caller), row)
    return row.reference_for(caller.tenant_id)


def model_weights(ctx: Context, session: Session, user: ModelUser, reference: str) -> Weights:
    """For a pinned reference. Rights are checked afresh, since a model may be withdrawn while a job waits."""
    if not is_hub_reference(reference):
        return Weights(reference)
    row = find_model(session, user, reference)
    _check_base(session, user, row)
    return stored_weights(ctx, row)


def named_models(ctx: Context, session: Session, user: ModelUser, references: Iterable[str]) -> dict[str, Weights]:
    """For `Inputs.models`, whose folders a confined job or a container is then shown."""
    return {reference: model_weights(ctx, session, user, reference) for reference in references}


def stored_weights(ctx: Context, row: ModelRow) -> Weights:
    if row.folder is None:
        return Weights(row.repository or "", revision=row.revision)
    root, is_reward = ctx.home.models / row.folder, row.type == ModelType.REWARD
    if not row.is_adapter:
        return Weights(root / MODEL_FOLDER, is_reward=is_reward, folders=(root,))
    if row.base_model is not None:
        base = stored_weights(ctx, row.base_model)
    else:
        base = Weights(row.base or root / BASE_FOLDER, revision=row.revision)
    folders = (root, *base.folders)
    base = replace(base, fingerprint=row.base_fingerprint, quantization_bit=row.quantization_bit)
    return replace(base, adapter=root / MODEL_FOLDER, is_reward=is_reward, folders=folders)


def _check_base(session: Session, user: ModelUser, row: ModelRow) -> None:
    if row.base_model is not None and not may_use(session, user, row.base_model):
        message = f"{row.reference_for(user.tenant_id)} is an adapter whose base is not shared with you. Ask its owner."
        raise InvalidInput(message, code="unknown_model")
