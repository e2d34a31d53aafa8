"""`client.users`."""

from trainshed.client.connection import Connection
from trainshed.spec.confidential import parse_confidential
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.user import NewUser, PasswordChange, User, UserChoice


class Users:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str, *, tenant: str | None = None, role: str = "member") -> NewUser:
        """The answer holds the user's first token. Without `tenant`, the user joins the caller's."""
        body = {"name": name, "tenant": tenant, "role": role}
        return self._connection.call_once(NewUser, "POST", "/users", body=body)

    def list(self, *, tenant: str | None = None) -> Page[User]:
        """Without `tenant`, an administrator gets those of all tenants."""
        return self._connection.call(Page[User], "GET", "/users", query={"tenant": tenant})

    def get(self, name: str) -> User:
        return self._connection.call(User, "GET", _user_path(name))

    def set_role(self, name: str, role: str) -> User:
        """Someone who becomes an administrator loses their password and tokens, which a manager may know."""
        return self._connection.call(User, "PATCH", _user_path(name), body={"role": role})

    def disable(self, name: str) -> User:
        """Refuses the user's logins, and revokes their tokens for good."""
        return self._connection.call(User, "PATCH", _user_path(name), body={"disabled": True})

    def enable(self, name: str) -> User:
        return self._connection.call(User, "PATCH", _user_path(name), body={"disabled": False})

    def set_password(self, name: str, password: str, *, old_password: str | None = None) -> User:
        """`old_password` is needed to replace one's own."""
        change = parse_confidential(PasswordChange, {"password": password, "old_password": old_password})
        return self._connection.call_once(User, "PUT", f"{_user_path(name)}/password", body=change.model_dump())


def _user_path(name: str) -> str:
    return f"/users/{parse_input(UserChoice, {'name': name}).name}"
