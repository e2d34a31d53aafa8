"""The models that a fresh server offers. They are references, so nothing is fetched until a job uses one."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.models import ModelNameRow, ModelRow
from trainshed.db.people import ProjectRow, UserRow
from trainshed.spec.dataset import Task
from trainshed.spec.model import Ancestor, ModelShare, ModelType, Origin

#: All are open to download, under the Apache 2.0 licence, and of architectures that train without padding.
_OFFERED = (
    ("smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct", "llama", "English. Trains on a CPU in minutes."),
    ("smollm2-360m", "HuggingFaceTB/SmolLM2-360M-Instruct", "llama", "English. Still trains on a CPU."),
    ("qwen2.5-0.5b", "Qwen/Qwen2.5-0.5B-Instruct", "qwen2", "Many languages, Chinese among them. For a small GPU."),
    ("qwen2.5-1.5b", "Qwen/Qwen2.5-1.5B-Instruct", "qwen2", "Many languages, Chinese among them. For one GPU."),
    ("qwen2.5-7b", "Qwen/Qwen2.5-7B-Instruct", "qwen2", "Many languages. For a large GPU, or for QLoRA."),
)


def offer_models(session: Session, owner: UserRow, now: float) -> None:
    project_id = session.scalars(select(ProjectRow.id).where(ProjectRow.tenant_id == owner.tenant_id)).one()
    ownership = {"tenant_id": owner.tenant_id, "owner_id": owner.id}
    for name, repository, architecture, description in _OFFERED:
        about = {"share": ModelShare.PLATFORM, "task": Task.CHAT, "field": "general", "description": description}
        row = ModelRow(
            **ownership,
            project_id=project_id,
            named=ModelNameRow(**ownership, **about, name=name, last_version=1),
            version=1,
            type=ModelType.PRETRAINED,
            architecture=architecture,
            repository=repository,
            origin=Origin(lineage=[Ancestor(kind="repository", reference=repository)]).model_dump(mode="json"),
            created_at=now,
        )
        session.add(row)
