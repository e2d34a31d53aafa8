"""`client.algorithms`, and jobs that are made from one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainshed.client.connection import Connection
from trainshed.client.draft import Draft, as_sent
from trainshed.client.evaluation_files import with_evaluation_files
from trainshed.client.submitting import prepared
from trainshed.spec.algorithms import Algorithm, AlgorithmChoice, AlgorithmCreation, fill_template, parse_template
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.parse import JobSpec, parse_input
from trainshed.spec.replies import Page


class Algorithms:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(
        self,
        name: str,
        job: Draft | JobSpec | Mapping[str, Any],
        *,
        description: str = "",
        resource_types: Iterable[str] = (),
        flavors: Iterable[str] = (),
    ) -> Algorithm:
        """Saves a job, with a snapshot of its code, as the algorithm's next version."""
        request = {"name": name, "description": description, "resource_types": [*resource_types], "flavors": [*flavors]}
        parse_input(AlgorithmCreation, {**request, "template": {}})  # before a long upload
        with _template(self._connection, Draft.of(job)) as template:
            return self._connection.call(Algorithm, "POST", "/algorithms", body={**request, "template": template})

    def list(self, name: str | None = None) -> Page[Algorithm]:
        """The newest version of each; or all versions of `name`, newest first."""
        return self._connection.call(Page[Algorithm], "GET", "/algorithms", query={"name": name})

    def get(self, algorithm: str) -> Algorithm:
        """By NAME@VERSION, or the newest version of NAME."""
        return self._connection.call(Algorithm, "GET", _path(algorithm))

    def delete(self, algorithm: str) -> Page[Algorithm]:
        """Deletes NAME@VERSION, or all versions of NAME, and returns them."""
        return self._connection.call(Page[Algorithm], "DELETE", _path(algorithm))


@contextmanager
def prepared_job(connection: Connection, draft: Draft) -> Iterator[dict[str, Any]]:
    """As `prepared`, also for a job that names an algorithm.

    That job is checked here with the algorithm's settings, so that an error can name its line. It is sent without
    them: the server must see which settings are the submitter's own.
    """
    if not draft.names_algorithm:
        with prepared(connection, draft) as body:
            yield body
        return
    reference = parse_input(AlgorithmChoice, {"algorithm": draft.data["algorithm"]}, draft.locate).algorithm
    try:
        algorithm = Algorithms(connection).get(reference)
    except NotFound as error:
        message = f"algorithm: {error.message}{draft.locate('algorithm')}"
        raise InvalidInput(message, code=error.code, field="algorithm") from None
    own = draft.with_absolute_paths() | {"algorithm": algorithm.reference}
    # `code: null`, or the folder that the job file lies in would be sent.
    no_code = {"code": None} if algorithm.template["kind"] == "training" else {}
    whole = replace(draft, data=no_code | fill_template(algorithm.template, own))
    with prepared(connection, whole) as body:
        yield own | _changes(body, as_sent(whole.parse()))


@contextmanager
def _template(connection: Connection, draft: Draft) -> Iterator[dict[str, Any]]:
    data = draft.with_absolute_paths() if isinstance(draft.data, Mapping) else draft.data
    if parse_template(data, draft.locate).kind != "training":
        yield with_evaluation_files(connection, data, draft.folder or Path.cwd())
        return
    snapshot = {} if "code" in data or draft.folder is None else {"code": str(draft.folder)}
    with prepared(connection, replace(draft, data=data | snapshot)) as body:
        yield {key: value for key, value in body.items() if key != "submitter_env"}


def _changes(after: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in after.items() if value != before.get(key)}


def _path(algorithm: str) -> str:
    return f"/algorithms/{parse_input(AlgorithmChoice, {'algorithm': algorithm}).algorithm}"
