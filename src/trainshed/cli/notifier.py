"""`trainshed notifier`."""

from typing import Annotated, Any

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.hidden_input import read_hidden, warn_if_in_the_clear
from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import say
from trainshed.spec.errors import InvalidInput

noun = Noun(
    "notifier",
    "Services through which topics send: a mail server, a chat channel, an SMS gateway, a webhook.",
    {
        "SERVICE": lambda notifier: notifier.service,
        "SENDS TO": lambda notifier: ", ".join(notifier.recipients) or "a fixed destination",
    },
)
app = noun.app

# Extra arguments are taken only to refuse them: the parser's own error would repeat the address.
_EXTRA = {"allow_extra_args": True}


@app.command("create", context_settings=_EXTRA, help="Create a notifier. Its address is asked for, or piped in.")
@app.command("update", context_settings=_EXTRA, help="Change a notifier. Options that are left out stay.")
def save(
    ctx: typer.Context,
    name: Name,
    tenants: Tenants = None,
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--recipient",
            metavar="PATTERN",
            help="Subscribers give their own address, within this: '*@example.com' or '+44*'. Repeatable.",
        ),
    ] = None,
    signed: Annotated[
        bool, typer.Option("--signed", help="It is a webhook. A new signing secret is drawn, and shown once.")
    ] = False,
    new_url: Annotated[bool, typer.Option("--url", help="For `update`: ask for a new address.")] = False,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    from trainshed.spec.topic import draw_signing_secret

    if ctx.args or "://" in name:
        message = "An address is never an argument, which others can see. Use: trainshed notifier create NAME < FILE"
        raise InvalidInput(message, field="url")
    settings: dict[str, Any] = {"tenants": tenants, "recipients": recipients}
    if new_url or ctx.info_name == "create":
        warn_if_in_the_clear(connect().url, "address")
        settings["url"] = read_hidden("address")
    if signed:
        settings["signing_secret"] = draw_signing_secret()
    noun.save(ctx, name, settings, unset, as_json)
    if signed:
        say(f"Give the receiver this signing secret. It is not shown again: {settings['signing_secret']}")
