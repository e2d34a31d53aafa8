"""The user's own password and tokens."""

from trainshed.console import addresses
from trainshed.console.kit.basics import button, card, cluster, code, columns, text
from trainshed.console.kit.dialogs import confirm, dialog, dialog_buttons, form_dialog
from trainshed.console.kit.forms import Form
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.values import Badge, Text, Value
from trainshed.console.kit.visit import Visit
from trainshed.spec.errors import InvalidInput
from trainshed.spec.token import Token, TokenKind

_LIFETIMES = {"1d": "1 day", "7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "1 year"}
_KINDS = {"api": "API token", "login": "Sign-in", "owner": "Owner's token"}


@page(addresses.ACCOUNT)
async def account(visit: Visit) -> None:
    heading(visit, "Password and tokens", f"You are {visit.me.user}, with the role {visit.me.role}.")
    with columns("1fr 320px"):
        _tokens(visit)
        with card("Password", "Other sign-ins with the old one will end."):
            _password(visit)


def _password(visit: Visit) -> None:
    async def change() -> None:
        new, old = form["password"], form["old_password"] or None
        if new != form["again"]:
            raise InvalidInput("The two passwords differ.", field="again")
        await visit.call(lambda client: client.users.set_password(visit.me.user, new, old_password=old))
        form.fill(dict.fromkeys(form.controls, ""))
        visit.toast("Your password is changed.")

    form = Form(visit)
    old = form.text("old_password", "Current password", secret=True, hint="Leave it empty if you have none yet.")
    old.props("autocomplete=current-password")
    form.text("password", "New password", secret=True)
    form.text("again", "New password again", secret=True)
    form.problems()
    with cluster():
        form.submit_button("Change password", change)


def _tokens(visit: Visit) -> None:
    def fields(form: Form) -> None:
        form.text("name", "Name", hint="What it is for.")
        form.select("expires_in", "Expires after", _LIFETIMES, "90d")

    async def create() -> None:
        made = await form_dialog(
            visit,
            "New token",
            "Create",
            fields,
            lambda client, form: client.tokens.create(form["name"], expires_in=form["expires_in"]),
        )
        if made is not None:
            with dialog(visit, "Copy your token") as shown:
                text("It is shown only this once. Give it as TRAINSHED_TOKEN, or to trainshed login.", "muted")
                code(made.token)
                with dialog_buttons():
                    button("Done", shown.close, kind="primary")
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
            lambda client, ask: ask.among(reversed(client.tokens.list().items), lambda token: token.name),
            key=lambda token: token.id,
            searchable=False,
            actions=[Action("Revoke", revoke, lambda token: token.kind != TokenKind.OWNER, danger=True)],
        )
