"""The tables of the model hub."""

from typing import Any

from sqlalchemy import BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base, Owned
from trainshed.db.people import ProjectRow, TenantRow, UserRow


class ModelNameRow(Base):
    """What holds for all versions. It outlasts them, so that NAME@VERSION never comes to mean other weights."""

    __tablename__ = "model_names"
    __table_args__ = (UniqueConstraint("tenant_id", "name"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant_id: Mapped[int] = mapped_column(ForeignKey("tenants.id"))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    last_version: Mapped[int]
    share: Mapped[str]
    task: Mapped[str]
    field: Mapped[str | None]
    description: Mapped[str | None]

    tenant: Mapped[TenantRow] = relationship()
    owner: Mapped[UserRow] = relationship()


class ModelRow(Owned, Base):
    """One immutable version."""

    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("name_id", "version"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name_id: Mapped[int] = mapped_column(ForeignKey("model_names.id"))
    version: Mapped[int]
    type: Mapped[str]
    architecture: Mapped[str | None]
    #: Its folder's name in the hub. A version has either this or a `repository`.
    folder: Mapped[str | None]
    repository: Mapped[str | None]
    is_adapter: Mapped[bool] = mapped_column(default=False)
    #: An adapter's base is another version, or else the repository or path in `base`, or else a copy in its folder.
    base_id: Mapped[int | None] = mapped_column(ForeignKey("models.id"))
    base: Mapped[str | None]
    revision: Mapped[str | None]
    #: Of the weights that an adapter was trained on, where the engine trained it.
    base_fingerprint: Mapped[str | None]
    quantization_bit: Mapped[int | None]
    files: Mapped[list[Any]] = mapped_column(default=list)
    sha256: Mapped[str | None]
    size_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    #: As `spec.model.Origin`. It names jobs that may be gone.
    origin: Mapped[dict[str, Any]] = mapped_column(default=dict)
    #: The job that trained it, and the export that made it.
    job_id: Mapped[str | None] = mapped_column(index=True)
    export_job_id: Mapped[str | None] = mapped_column(unique=True)
    created_at: Mapped[float]

    named: Mapped[ModelNameRow] = relationship(lazy="joined", innerjoin=True)
    project: Mapped[ProjectRow] = relationship()
    base_model: Mapped["ModelRow | None"] = relationship(remote_side=id)

    def name_for(self, tenant_id: int) -> str:
        """What a tenant calls the model, so that nothing it adds later can take the name over."""
        return self.named.name if tenant_id == self.tenant_id else f"{self.named.tenant.name}:{self.named.name}"

    def reference_for(self, tenant_id: int) -> str:
        return f"{self.name_for(tenant_id)}@{self.version}"
