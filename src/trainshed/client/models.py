"""`client.models`."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.client.draft import Draft
from trainshed.client.jobs import Jobs, job_path
from trainshed.client.model_folders import download_model, files_to_add, folder_name, model_archive
from trainshed.client.transfers import upload_file
from trainshed.spec.errors import InvalidInput
from trainshed.spec.model import CheckpointSave, Model, ModelChoice, ModelDownload, ModelFilter, ModelImport
from trainshed.spec.model_reference import REPOSITORY
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Job, Page

#: Is told a file's name and size before it is sent or fetched.
OnFile = Callable[[str, int], None]


class Models:
    """`about` stands for `type`, `share`, `task`, `field` and `description`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self, **filters: str | None) -> Page[Model]:
        """By any fields of `ModelFilter`, such as `type`, `task`, `scope`, `suits`, `built_on` or `search`."""
        query = parse_input(ModelFilter, filters).model_dump(mode="json", exclude_none=True)
        return self._connection.call(Page[Model], "GET", "/models", query=query)

    def get(self, model: str) -> Model:
        """By NAME@VERSION, or the newest version of NAME."""
        return self._connection.call(Model, "GET", _model_path(model))

    def save(
        self, job_id: str, step: int | str = "final", *, name: str, base: str | None = None, **about: str | None
    ) -> Model:
        """Copies a job's checkpoint into the hub. `step` may be `best`, or `final` for the job's result."""
        body = {"step": step, "name": name, "base": _absolute(base), **about}
        parse_input(CheckpointSave, body)
        return self._connection.call(Model, "POST", f"{job_path(job_id)}/models", body=body, patience_seconds=None)

    def add(
        self,
        name: str,
        source: str | os.PathLike[str],
        *,
        base: str | None = None,
        revision: str | None = None,
        architecture: str | None = None,
        project: str = "default",
        on_file: OnFile | None = None,
        **about: str | None,
    ) -> Model:
        """Uploads a folder on this machine, or registers OWNER/REPO or modelscope://OWNER/REPO."""
        body: dict[str, Any] = {"name": name, "project": project, "base": _absolute(base), **about}
        body |= {"revision": revision, "architecture": architecture}
        if isinstance(source, str) and re.fullmatch(REPOSITORY, source) and not os.path.exists(source):
            body["repository"] = source
        else:
            files = files_to_add(Path(os.path.expanduser(source)))
            trial = body | {"files": dict.fromkeys(files, f"sha256:{'0' * 64}")}
            with self._connection.open("POST", "/models/check", body=trial):  # before a long upload
                pass
            body["files"] = {}
            for file_name, path in files.items():
                if on_file is not None:
                    on_file(file_name, path.stat().st_size)
                body["files"][file_name] = upload_file(self._connection, path, "source")
        parse_input(ModelImport, body)
        return self._connection.call(Model, "POST", "/models", body=body, patience_seconds=None)

    def update(self, model: str, **changes: str | None) -> Model:
        """Changes `share`, `task`, `field` or `description`, for all its versions."""
        return self._connection.call(Model, "PATCH", _model_path(model), body=changes)

    def delete(self, model: str, *, all_versions: bool = False) -> Page[Model]:
        options = {"query": {"all_versions": all_versions}, "patience_seconds": None}
        return self._connection.call_once(Page[Model], "DELETE", _model_path(model), **options)

    def export(self, model: str, **settings: Any) -> Job:
        """Queues a job of the kind `export`. When it has succeeded, `exported` gives the result."""
        settings |= {"base": _absolute(settings.get("base"))}
        return Jobs(self._connection).create(Draft({"kind": "export", "model": f"{model}"}).with_changes(settings))

    def exported(self, job_id: str) -> Model:
        if not (found := self.list(job=job_id).items):
            raise InvalidInput(f"The hub has no model that job {job_id} made.", code="unknown_model")
        return self.get(found[0].reference)

    def file(self, model: str, name: str) -> Iterator[bytes]:
        """One of a version's `files`, in chunks."""
        with self._connection.open("GET", f"{_model_path(model)}/files/{quote(name)}") as response:
            yield from response.iter_bytes()

    def archive(self, model: str) -> Iterator[bytes]:
        """What `download` saves, as one .tar, in chunks. It breaks off at a file that does not match its hash."""
        found = self.get(model)
        return model_archive(found, partial(self.file, found.reference))

    def download(
        self, model: str, folder: str | os.PathLike[str] | None = None, *, on_file: OnFile | None = None
    ) -> ModelDownload:
        """Into a new folder, by default ./NAME-vVERSION, checking each file's hash. A second call carries on."""
        found = self.get(model)
        root = Path(os.path.expanduser(folder or folder_name(found))).resolve()
        download_model(found, partial(self.file, found.reference), root, on_file)
        return ModelDownload(model=found, folder=str(root))


def _model_path(model: str) -> str:
    return f"/models/{quote(parse_input(ModelChoice, {'model': model}).model)}"


def _absolute(model: str | None) -> str | None:
    return os.path.abspath(os.path.expanduser(model)) if model and model.startswith((".", "~")) else model
