"""`trainshed login`, `logout` and `whoami`."""

import os
import sys
from typing import Annotated

import typer

from trainshed.cli.hidden_input import at_terminal, read_hidden, warn_if_in_the_clear
from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, print_fields, print_json, say


def login(
    url: Annotated[str, typer.Argument(help="The server, such as https://HOST:8470.")],
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Log in with a password. Without it, standard input is a token.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Log in to a server, which later commands then use.

    The password or the token comes from a prompt or from standard input.
    """
    from trainshed.client.login import log_in
    from trainshed.client.target import server_url

    url = server_url(url, source="URL")
    if user is None and at_terminal():
        print("User (leave empty to give a token): ", end="", file=sys.stderr, flush=True)
        user = sys.stdin.readline().strip()
    warn_if_in_the_clear(url, "password" if user else "token")
    if user:
        token = log_in(url, user=user, password=read_hidden("password"))
    else:
        token = log_in(url, token=read_hidden("token").strip() or None)
    if as_json:
        print_json({"url": url, **token.model_dump(mode="json")})
    else:
        print(f"Logged in to {url} as {token.user}, until {local_time(token.expires_at)}.")
    for variable in ("TRAINSHED_URL", "TRAINSHED_TOKEN", "TRAINSHED_HOME"):
        if os.environ.get(variable):
            say(f"Note: {variable} is set, and wins over this login.")


def logout(as_json: AsJson = False) -> None:
    """Forget the stored login and revoke its token."""
    from trainshed.client.login import log_out

    url = log_out()
    if as_json:
        print_json({"url": url})
    else:
        print(f"Logged out of {url}." if url else "No login is stored.")


def whoami(as_json: AsJson = False) -> None:
    """Show which server commands use, and as whom."""
    client = connect()
    me = client.whoami()
    if as_json:
        print_json(me)
    else:
        print_fields({"User": me.user, "Tenant": me.tenant, "Role": me.role, "Server": client.url or "this machine's"})
