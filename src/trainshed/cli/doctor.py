"""`trainshed doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from trainshed.cli.options import AsJson
from trainshed.cli.output import print_json, print_table
from trainshed.home import Home

Config = Annotated[Path | None, typer.Option(help="The server's file of settings. [default: the one that it last had]")]


def doctor(config: Config = None, as_json: AsJson = False) -> None:
    """Check this machine, or the server's cluster, and say how to fix what is missing.

    Run it where the server runs, as its user. On a cluster it starts up to three small pods, and removes them.
    """
    from trainshed.doctor.examine import examine

    findings = examine(Home.from_environment(), config)
    is_sound = all(finding.status != "failed" for finding in findings)
    if as_json:
        print_json({"ok": is_sound, "checks": [asdict(finding) for finding in findings]})
    else:
        rows: list[tuple[str, str, str]] = []
        for finding in findings:
            rows.append((finding.status, finding.name, finding.detail))
            if finding.fix:
                rows.append(("", "", f"Fix: {finding.fix}"))
        print_table(rows)
    if not is_sound:
        raise typer.Exit(1)
