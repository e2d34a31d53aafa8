"""The user's own password and tokens."""

from trainshed.console import addresses
from trainshed.console.kit.basics import card, cluster, columns
from trainshed.console.kit.forms import Form
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.visit import Visit
from trainshed.console.pages.tokens import tokens_card
from trainshed.spec.errors import InvalidInput


@page(addresses.ACCOUNT)
async def account(visit: Visit) -> None:
    heading(visit, "Password and tokens", f"You are {visit.me.user}, with the role {visit.me.role}.")
    with columns("1fr 320px"):
        tokens_card(visit, visit.me.user)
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
