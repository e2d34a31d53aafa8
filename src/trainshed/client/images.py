"""`client.images`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.client.draft import Draft, as_sent
from trainshed.client.transfers import upload_file
from trainshed.spec.image import CatalogImage, NewImage, SyncResult
from trainshed.spec.parse import JobSpec, parse_input
from trainshed.spec.replies import Page


class Images:
    """The settings are those of `trainshed.spec.image`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(
        self, *, framework: str | None = None, vendor: str | None = None, scenario: str | None = None
    ) -> Page[CatalogImage]:
        query = {"framework": framework, "vendor": vendor, "scenario": scenario}
        return self._connection.call(Page[CatalogImage], "GET", "/images", query=query)

    def offered(self, job: Draft | JobSpec | Mapping[str, Any]) -> Page[CatalogImage]:
        """Those that fit a job."""
        draft = Draft.of(job)
        body = draft.with_absolute_paths() if draft.names_algorithm else as_sent(draft.parse())
        return self._connection.call(Page[CatalogImage], "POST", "/images/offered", body=body)

    def get(self, image: str) -> CatalogImage:
        return self._connection.call(CatalogImage, "GET", _image_path(image))

    def add(self, name: str, *, archive: str | os.PathLike[str] | None = None, **settings: Any) -> CatalogImage:
        """From an `address`, or from the file of a `docker save` archive."""
        body = {"name": name, **settings}
        if archive is not None:
            parse_input(NewImage, {**body, "archive": f"sha256:{'0' * 64}"})  # before a long upload
            body["archive"] = upload_file(self._connection, Path(archive), "archive")
        return self._connection.call_once(CatalogImage, "POST", "/images", body=body, patience_seconds=None)

    def update(self, image: str, **changes: Any) -> CatalogImage:
        """Settings that are left out stay, and None restores a default."""
        return self._connection.call(CatalogImage, "PATCH", _image_path(image), body=changes)

    def delete(self, image: str) -> CatalogImage:
        return self._connection.call_once(CatalogImage, "DELETE", _image_path(image))

    def sync(self, registry: str, **settings: Any) -> SyncResult:
        body = {"registry": registry, **settings}
        return self._connection.call(SyncResult, "POST", "/images/sync", body=body, patience_seconds=None)


def _image_path(image: str) -> str:
    return f"/images/{quote(image, safe='', errors='replace')}"
