"""Logging in to a server, so that later clients find it by themselves, and out again."""

from collections.abc import Mapping
from contextlib import closing

from trainshed.client.connection import Connection
from trainshed.client.stored_login import StoredLogin, login_file, read_login, write_login
from trainshed.client.target import Target, server_url
from trainshed.client.tokens import Tokens
from trainshed.spec.confidential import parse_confidential
from trainshed.spec.errors import TrainshedError, Unauthorized
from trainshed.spec.token import Credentials, NewToken, Token


def log_in(url: str, *, user: str | None = None, password: str | None = None, token: str | None = None) -> Token:
    """Exchanges a user and a password, or a token, for a token that expires, and stores that with the address."""
    url = server_url(url, source="URL")
    issued = exchange(Target(url=url), {"user": user, "password": password, "token": token})
    write_login(StoredLogin(url=url, token=issued.token, token_id=issued.id))
    return Token(**issued.model_dump(exclude={"token"}))


def exchange(target: Target, credentials: Mapping[str, str | None]) -> NewToken:
    """A login that is stored nowhere."""
    body = parse_confidential(Credentials, credentials).model_dump()
    with closing(Connection(target)) as connection:
        return connection.call_once(NewToken, "POST", "/login", body=body)


def log_out() -> str | None:
    """Forgets the stored login and revokes its token. Returns its server's address, or None if there was none."""
    login = read_login()
    if login is None:
        return None
    # First, so that a server which is gone for good cannot keep anyone logged in to it.
    login_file().unlink()
    try:
        with closing(Connection(Target(url=login.url, token=login.token))) as connection:
            Tokens(connection).revoke(login.token_id)
    except Unauthorized:
        pass  # it has expired or been revoked already
    except TrainshedError as error:
        advice = f"Revoke it later with `trainshed token revoke {login.token_id}`."
        message = f"The login is forgotten here, but its token was not revoked. {error.message} {advice}"
        raise TrainshedError(message, code="not_revoked") from None
    return login.url
