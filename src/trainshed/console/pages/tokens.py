"""A user's tokens, for that user and for their managers."""

from trainshed.console.kit.basics import button, card
from trainshed.console.kit.dialogs import confirm, form_dialog, show_once
from trainshed.console.kit.forms import Form
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Badge, Text, Value
from trainshed.console.kit.visit import Visit
from trainshed.spec.token import Token, TokenKind

_LIFETIMES = {"1d": "1 day", "7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "1 year"}
_KINDS = {"api": "API token", "login": "Sign-in", "owner": "Owner's token"}


def tokens_card(visit: Visit, user: str) -> None:
    def fields(form: Form) -> None:
        form.text("name", "Name", hint="What it is for.")
        form.select("expires_in", "Expires after", _LIFETIMES, "90d")

    async def create() -> None:
        made = await form_dialog(
            visit,
            "New token",
            "Create",
            fields,
            lambda client, form: client.tokens.create(form["name"], expires_in=form["expires_in"], user=user),
        )
        if made is not None:
            advice = "It is shown only this once. Give it as TRAINSHED_TOKEN, or to trainshed login."
            show_once(visit, "Copy the token", advice, made.token)
            await table.refresh()

    async def revoke(token: Token) -> None:
        consequence = "Whatever uses it stops working, and so do the sign-ins that were made with it."
        if await confirm(visit, f"Revoke {token.name}?", consequence, "Revoke"):
            await visit.call(lambda client: client.tokens.revoke(token.id))

    def kind(token: Token) -> Value:
        is_own = visit.browser.login is not None and token.id == visit.browser.login.token_id
        return Badge("This browser", "info") if is_own else _KINDS.get(token.kind, token.kind)

    about = "For the command line, the SDK and the API. Each sign-in has one too."
    with card("Tokens", about, actions=lambda: button("New token", create, symbol="add")):
        table: Table[Token] = Table(
            visit,
            "Tokens",
            [
                Column("Name", lambda token: Text(token.name, note=token.id)),
                Column("Kind", kind, "130px"),
                Column("Created", lambda token: token.created_at, "110px"),
                Column("Expires", lambda token: token.expires_at or "Never", "120px"),
            ],
            lambda client, ask: ask.among(reversed(client.tokens.list(user=user).items), lambda token: token.name),
            key=lambda token: token.id,
            empty=("No tokens", ""),
            searchable=False,
            actions=[Action("Revoke", revoke, lambda token: token.kind != TokenKind.OWNER, danger=True)],
        )
