"""`client.secrets`."""

from trainshed.client.connection import Connection
from trainshed.spec.confidential import parse_confidential
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.secret import Secret, SecretChoice, SecretValue


class Secrets:
    """A secret is personal unless it is shared with a `project`. Its value can never be read back."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def set(self, name: str, value: str, *, project: str | None = None) -> Secret:
        # Checked here too, since sending would replace what is not Unicode and so store another value.
        body = parse_confidential(SecretValue, {"value": value}).model_dump()
        return self._connection.call(Secret, "PUT", _secret_path(name), query={"project": project}, body=body)

    def list(self, *, project: str | None = None) -> Page[Secret]:
        """The caller's own and those of the tenant's projects; with `project`, only that project's."""
        return self._connection.call(Page[Secret], "GET", "/secrets", query={"project": project})

    def delete(self, name: str, *, project: str | None = None) -> Secret:
        return self._connection.call_once(Secret, "DELETE", _secret_path(name), query={"project": project})


def _secret_path(name: str) -> str:
    return f"/secrets/{parse_input(SecretChoice, {'name': name}).name}"
