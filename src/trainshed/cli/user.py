"""`trainshed user`."""

from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.hidden_input import at_terminal, read_hidden, warn_if_in_the_clear
from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, print_json, print_table, say
from trainshed.spec.errors import InvalidInput
from trainshed.spec.roles import Role

if TYPE_CHECKING:
    from trainshed.spec.user import User

app = typer.Typer(help="Users, their roles and their passwords.")

Name = Annotated[str, typer.Argument(help="The user.")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Unique over all tenants.")],
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="The user's tenant. [default: yours]")] = None,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What the user may do.")] = Role.MEMBER,
    as_json: AsJson = False,
) -> None:
    """Create a user and print their first token. For managers."""
    user = connect().users.create(name, tenant=tenant, role=role)
    if as_json:
        print_json(user)
        return
    say(f"Created {user.name}, {user.role} in the tenant {user.tenant}.")
    say(f"Their token, for `trainshed login URL`, lasts until {local_time(user.token_expires_at)}. It is shown once:")
    print(user.token)


@app.command("list")
def list_users(
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List users. For managers."""
    page = connect().users.list(tenant=tenant)
    if as_json:
        print_json(page)
        return
    rows = [
        (u.name, u.tenant, u.role, "set" if u.has_password else None, "disabled" if u.disabled else "enabled")
        for u in page.items
    ]
    print_table([("NAME", "TENANT", "ROLE", "PASSWORD", "STATE"), *rows])


@app.command("role")
def set_role(
    name: Name,
    role: Annotated[Role, typer.Argument(case_sensitive=False, help="The new role.")],
    as_json: AsJson = False,
) -> None:
    """Change a user's role. A new administrator loses their password and tokens, which a manager may know."""
    users = connect().users
    is_promotion = role == Role.ADMIN and users.get(name).role != Role.ADMIN
    _report(users.set_role(name, role), f"{name} now has the role {role}.", as_json)
    if is_promotion:
        say(f"Their password and tokens are gone. Give them a new one: trainshed token create NAME --user {name}")


@app.command()
def disable(name: Name, as_json: AsJson = False) -> None:
    """Refuse a user's logins and revoke all their tokens. Their jobs carry on."""
    _report(connect().users.disable(name), f"{name} is disabled, and their tokens are revoked.", as_json)


@app.command()
def enable(name: Name, as_json: AsJson = False) -> None:
    """Let a disabled user in again, with their password or a new token."""
    _report(connect().users.enable(name), f"{name} is enabled. They need their password or a new token.", as_json)


@app.command()
def password(
    name: Annotated[str | None, typer.Argument(help="The user. [default: you]", show_default=False)] = None,
    as_json: AsJson = False,
) -> None:
    """Set a password, from a prompt or standard input.

    To replace your own, give the old one first: on standard input, each on a line of its own.
    """
    client = connect()
    me = client.whoami().user
    user = client.users.get(name or me)
    warn_if_in_the_clear(client.url, "password")
    old = read_hidden("old password") if user.name == me and user.has_password else None
    new = read_hidden("new password")
    if at_terminal() and read_hidden("new password again") != new:
        raise InvalidInput("The two passwords differ. Nothing was changed.", field="password")
    _report(client.users.set_password(user.name, new, old_password=old), f"Set the password of {user.name}.", as_json)


def _report(user: "User", sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(user)
    else:
        print(sentence)
