"""`client.tokens`."""

from datetime import timedelta

from trainshed.client.connection import Connection
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.token import NewToken, Token, TokenChoice, TokenCreation


class Tokens:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str, *, expires_in: str | timedelta | None = None, user: str | None = None) -> NewToken:
        """For the caller, or for `user`. It lasts 90 days unless `expires_in` says otherwise, as in "12h"."""
        request = parse_input(TokenCreation, {"name": name, "expires_in": expires_in, "user": user})
        return self._connection.call_once(NewToken, "POST", "/tokens", body=request.model_dump(mode="json"))

    def list(self, *, user: str | None = None) -> Page[Token]:
        """The tokens of the caller, or of `user`, that still work."""
        return self._connection.call(Page[Token], "GET", "/tokens", query={"user": user})

    def revoke(self, token_id: str) -> Token:
        """The logins that were made with it end too."""
        return self._connection.call_once(Token, "DELETE", f"/tokens/{parse_input(TokenChoice, {'id': token_id}).id}")
