"""`trainshed token`."""

from typing import Annotated

import typer

from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, plain, print_json, print_table, say

app = typer.Typer(help="API tokens, for scripts and for logging in.")

User = Annotated[str | None, typer.Option(metavar="NAME", help="Another user, for managers. [default: you]")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="What it is for.")],
    expires_in: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 12h. [default: 90d]")] = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it, this once."""
    token = connect().tokens.create(name, expires_in=expires_in, user=user)
    if as_json:
        print_json(token)
    else:
        say(f"Token {token.id} of {token.user} lasts until {local_time(token.expires_at)}. It is shown once:")
        print(token.token)


@app.command("list")
def list_tokens(user: User = None, as_json: AsJson = False) -> None:
    """List the tokens that still work."""
    page = connect().tokens.list(user=user)
    if as_json:
        print_json(page)
    elif page.items:
        rows = [(t.id, t.name, t.kind, local_time(t.created_at), local_time(t.expires_at)) for t in page.items]
        print_table([("ID", "NAME", "KIND", "CREATED", "EXPIRES"), *rows])
    else:
        say(f"No tokens. Create one with: trainshed token create NAME --user {user}")


@app.command()
def revoke(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="From `trainshed token list`.")],
    as_json: AsJson = False,
) -> None:
    """Revoke a token, and the logins that were made with it."""
    token = connect().tokens.revoke(token_id)
    if as_json:
        print_json(token)
    else:
        print(f"Revoked token {token.id} ({plain(token.name)}) of {token.user}.")
