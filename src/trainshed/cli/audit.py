"""`trainshed audit`."""

from typing import Annotated

import typer

from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import local_time, print_json, print_table, say


def audit(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only what this user did.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as user.create, or user for all of its kind.")] = None,
    limit: Annotated[int, typer.Option(help="The most entries to show.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Where the previous page ended.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show who did what, newest first. For managers."""
    page = connect().audit.list(user=user, action=action, limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
    elif page.items:
        rows = [(local_time(e.time), e.tenant, e.user, e.action, e.subject, e.detail) for e in page.items]
        print_table([("TIME", "TENANT", "USER", "ACTION", "SUBJECT", "DETAIL"), *rows])
        if page.next_cursor:
            say(f"For older entries, add: --cursor {page.next_cursor}")
    else:
        say("No entries.")
