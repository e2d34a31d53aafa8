"""`trainshed doctor`."""

from dataclasses import asdict

import typer

from trainshed.cli.options import AsJson
from trainshed.cli.output import print_json, print_table
from trainshed.home import Home


def doctor(as_json: AsJson = False) -> None:
    """Check that this machine can run a server, and say how to fix what is missing. Run it as the server's user."""
    from trainshed.doctor.examine import examine

    findings = examine(Home.from_environment())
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
