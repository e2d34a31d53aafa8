"""The table of datasets."""

from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base, Owned
from trainshed.db.people import ProjectRow, UserRow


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
    problems: Mapped[list[Any]]
    notes: Mapped[list[Any]]
    created_at: Mapped[float]

    project: Mapped[ProjectRow] = relationship()
    owner: Mapped[UserRow] = relationship()
