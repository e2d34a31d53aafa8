"""Shows a job in the terminal as it runs."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

import typer

from trainshed.cli import describe
from trainshed.cli.output import StatusLine, say
from trainshed.client.client import Client
from trainshed.client.connection import Disconnected
from trainshed.spec.hangs import SUSPECTED
from trainshed.spec.logs import Output
from trainshed.spec.replies import Event, Job
from trainshed.spec.status import Status

#: A job that is still queued after this long is really waiting.
_START_SECONDS = 0.5


def follow_job(client: Client, job: Job, file: TextIO) -> Job:
    """Prints the output to `file` and what the platform does as remarks, until the job has ended."""
    with detaching(job):
        if _keeps_waiting(client, job):
            say(f"Waiting. {client.jobs.explain(job.id).summary}\nMore: trainshed job explain {job.id}")
        items = client.logs.stream(job.id, follow=True, on_outage=remark_on_outage)
        ended = print_stream(items, file, prefixed=has_replicas(job), narrate=True)
    say(describe.ending(ended))
    return ended


def wait_for_job(client: Client, job: Job, timeout_seconds: float | None = None) -> Job:
    line = StatusLine(sys.stderr)

    def show(current: Job) -> None:
        line.show(
            f"{describe.label(current)} {current.status}: {describe.progress(current, bar=True) or current.message}"
        )

    with detaching(job):
        try:
            return client.jobs.wait(job.id, timeout_seconds=timeout_seconds, on_progress=show if line.visible else None)
        finally:
            line.clear()


def has_replicas(job: Job) -> bool:
    roles = job.spec.get("roles") or {}
    return max(job.spec.get("replicas", 1), sum(role.get("replicas", 1) for role in roles.values())) > 1


def remark_on_outage() -> None:
    say("Lost the server. The job carries on; trying again for a while.")


class Detached(typer.Exit):
    def __init__(self, job: Job) -> None:
        super().__init__(130)
        self.job = job


@contextmanager
def detaching(job: Job) -> Iterator[None]:
    """Ctrl-C leaves the job running."""
    try:
        yield
    except KeyboardInterrupt:
        say(f"\nDetached. Job {describe.label(job)} carries on.")
        say(f"  Follow it:  trainshed job logs -f {job.id}\n  Stop it:    trainshed job stop {job.id}")
        raise Detached(job) from None
    except Disconnected as error:
        raise Disconnected(f"{error.message} Follow the job again with: trainshed job logs -f {job.id}") from None


def print_stream(items: Iterable[Output | Event | Job], file: TextIO, *, prefixed: bool, narrate: bool) -> Job:
    """Returns the job, which ends every stream."""
    line = StatusLine(file)
    live: dict[str, str] = {}
    attempt = None
    try:
        for item in items:
            if isinstance(item, Event) and not (narrate and _is_worth_saying(item)):
                continue
            line.clear()
            if isinstance(item, Job):
                # What a running job has printed so far includes its unfinished lines.
                file.writelines(f"{text}\n" for text in live.values())
                return item
            if isinstance(item, Event):
                say(item.message)
            else:
                if attempt not in (None, item.attempt) and not narrate:
                    say(f"--- attempt {item.attempt} ---")
                attempt = item.attempt
                _print_output(item, f"[{item.replica}] " if prefixed else "", live, file)
            line.show(next(iter(live.values()), ""))
    finally:
        line.clear()
        file.flush()
    raise RuntimeError("a stream of logs ended without its job")


def _print_output(output: Output, prefix: str, live: dict[str, str], file: TextIO) -> None:
    file.write("".join(f"{prefix}{text}\n" for text in output.lines))
    file.flush()
    if output.live is None:
        live.pop(output.replica, None)
    else:
        live[output.replica] = prefix + output.live


def _is_worth_saying(event: Event) -> bool:
    # The submission and the end are told by the command itself.
    is_queued_again = event.type == Status.QUEUED and event.attempt > 0
    is_warning = event.type == "hang" and event.message.startswith(SUSPECTED)
    return event.type in (Status.STARTING, "progress", "hang_cleared") or is_queued_again or is_warning


def _keeps_waiting(client: Client, job: Job) -> bool:
    give_up_at = time.monotonic() + _START_SECONDS
    while client.jobs.get(job.id).status == Status.QUEUED:
        if time.monotonic() > give_up_at:
            return True
        time.sleep(0.02)
    return False
