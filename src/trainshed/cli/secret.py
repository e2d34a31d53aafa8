"""`trainshed secret`."""

from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.hidden_input import read_hidden, warn_if_in_the_clear
from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, print_json, print_table, say
from trainshed.spec.errors import InvalidInput

if TYPE_CHECKING:
    from trainshed.spec.secret import Secret

app = typer.Typer(help="Secrets, which jobs are given by name. A value can never be read back.")

Name = Annotated[str, typer.Argument(help="The secret.")]
Shared = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="The project that shares it. [default: personal]")
]


# Extra arguments are taken only to refuse them here: the parser's own error would repeat the value.
@app.command("set", context_settings={"allow_extra_args": True})
def set_secret(context: typer.Context, name: Name, project: Shared = None, as_json: AsJson = False) -> None:
    """Store a secret. The value comes from a prompt, or from standard input less one trailing newline."""
    if context.args or "=" in name:
        raise InvalidInput("A value is never an argument, which others can see. Use: trainshed secret set NAME < FILE")
    client = connect()
    warn_if_in_the_clear(client.url, "secret")
    _report(client.secrets.set(name, read_hidden("value", whole=True), project=project), "Set", as_json)


@app.command("list")
def list_secrets(
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only this project's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List your secrets and those of the tenant's projects, without their values."""
    page = connect().secrets.list(project=project)
    if as_json:
        print_json(page)
    elif page.items:
        rows = [(s.name, s.project or "(personal)", s.owner, local_time(s.updated_at)) for s in page.items]
        print_table([("NAME", "PROJECT", "OWNER", "UPDATED"), *rows])
    else:
        say("No secrets yet. Set one with: trainshed secret set NAME")


@app.command()
def delete(name: Name, project: Shared = None, as_json: AsJson = False) -> None:
    """Delete a secret."""
    _report(connect().secrets.delete(name, project=project), "Deleted", as_json)


def _report(secret: "Secret", verb: str, as_json: bool) -> None:
    if as_json:
        print_json(secret)
    elif secret.project is None:
        print(f"{verb} your personal secret {secret.name}.")
    else:
        print(f"{verb} the secret {secret.name} of the project {secret.project}.")
