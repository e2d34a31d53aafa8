"""`client.projects`."""

from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.spec.parse import parse_input
from trainshed.spec.project import Project, ProjectChoice
from trainshed.spec.replies import Page


class Projects:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str) -> Project:
        return self._connection.call_once(Project, "POST", "/projects", body={"name": name})

    def list(self) -> Page[Project]:
        return self._connection.call(Page[Project], "GET", "/projects")

    def delete(self, name: str) -> Project:
        """Only an empty one can be deleted."""
        path = f"/projects/{quote(parse_input(ProjectChoice, {'name': name}).name)}"
        return self._connection.call_once(Project, "DELETE", path)
