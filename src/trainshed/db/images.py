"""The table of the image catalogue."""

from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from trainshed.db.base import Base, Owned
from trainshed.db.people import UserRow

#: The scope of the platform's base images.
PLATFORM = ""


class ImageRow(Owned, Base):
    __tablename__ = "images"
    __table_args__ = (UniqueConstraint("scope", "name", "version"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    #: The name of the tenant whose image it is, or PLATFORM.
    scope: Mapped[str]
    name: Mapped[str]
    version: Mapped[str]
    #: None for an archive, whose file is named by `digest`.
    address: Mapped[str | None]
    #: None where no registry was asked.
    digest: Mapped[str | None]
    size_bytes: Mapped[int | None] = mapped_column(BigInteger)
    #: The name of a secret of the owner's, or of the project's.
    registry_secret: Mapped[str | None]
    #: The registry whose sync keeps this row.
    synced_from: Mapped[str | None]
    settings: Mapped[dict[str, Any]]
    created_at: Mapped[float]

    owner: Mapped[UserRow] = relationship()
