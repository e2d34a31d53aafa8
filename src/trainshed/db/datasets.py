"""The table of datasets."""

from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base, Owned
from trainshed.db.people import ProjectRow, TenantRow, UserRow


class DatasetRow(Owned, Base):
    """One immutable version. Its records lie in a file named by their hash."""

    __tablename__ = "datasets"
    __table_args__ = (UniqueConstraint("tenant_id", "name", "version"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    version: Mapped[int]
    sha256: Mapped[str]
    #: The hash of the list of skipped rows, if any were.
    skipped_sha256: Mapped[str | None]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    records: Mapped[int] = mapped_column(BigInteger)
    skipped: Mapped[int] = mapped_column(BigInteger)
    stages: Mapped[list[Any]]
    form: Mapped[str]
    file_format: Mapped[str]
    filename: Mapped[str]
    sheet: Mapped[str | None]
    statistics: Mapped[dict[str, Any]]
    #: These two belong to the dataset: all its versions have the same.
    task: Mapped[str]
    share: Mapped[str]
    problems: Mapped[list[Any]]
    notes: Mapped[list[Any]]
    created_at: Mapped[float]
    #: A deleted version's `sha256` is emptied once its files have been seen to.
    deleted_at: Mapped[float | None]

    tenant: Mapped[TenantRow] = relationship()
    project: Mapped[ProjectRow] = relationship()
    owner: Mapped[UserRow] = relationship()

    def name_for(self, tenant_id: int) -> str:
        """What a tenant calls the dataset, so that nothing it adds later can take the name over."""
        return self.name if tenant_id == self.tenant_id else f"{self.tenant.name}:{self.name}"

    def reference_for(self, tenant_id: int) -> str:
        return f"{self.name_for(tenant_id)}@{self.version}"
