"""`trainshed ui`."""

import os
import sys

from trainshed.cli.options import AsJson, JobArgument, Project, connect
from trainshed.cli.output import print_json, say


def ui(job: JobArgument = None, project: Project = None, as_json: AsJson = False) -> None:
    """Open the console in a browser, signed in; with JOB, at that job. Without a browser, print the link."""
    client = connect()
    link = client.sign_in_link("/" if job is None else f"/jobs/{client.jobs.find(job, project=project).id}")
    if as_json:
        print_json(link)
    elif _open_in_browser(link.url):
        say(f"The console is open in your browser: {link.url.rpartition('/enter?')[0]}")
    else:
        print(link.url, flush=True)
        say(f"Open it in a browser within {link.link_seconds / 60:g} minutes. It signs you in, and works once.")


def _open_in_browser(url: str) -> bool:
    import webbrowser

    # With no screen, Python would start a text browser, which uses the link up and cannot show the console.
    has_screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return has_screen and sys.stdout.isatty() and webbrowser.open(url)
