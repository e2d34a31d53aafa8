"""`trainshed server backup` and `restore`. They act on TRAINSHED_HOME directly, so they work when its server cannot."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.options import AsJson
from trainshed.cli.output import StatusLine, local_time, plain, print_json, say
from trainshed.home import Home
from trainshed.spec.errors import Conflict
from trainshed.spec.units import count, describe_size

if TYPE_CHECKING:
    from trainshed.spec.backup import Backup, Restoration

app = typer.Typer()

_MAX_NAMED = 10
_CLAIM_TRIES = 20
_POLL_SECONDS = 0.05


@app.command()
def backup(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A new file, or a folder. [default: backups/ in the home]")
    ] = None,
    no_outputs: Annotated[
        bool, typer.Option("--no-outputs", help="Leave out jobs' outputs and working copies, and users' home folders.")
    ] = False,
    max_output_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Leave out only those of these folders that are larger.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save the database and the home's files as one tar file. The server and its jobs carry on."""
    from trainshed.backup.saving import back_up
    from trainshed.spec.backup import BackupRequest
    from trainshed.spec.parse import parse_input

    home = Home.from_environment()
    request = parse_input(BackupRequest, {"outputs": not no_outputs, "max_output_size": max_output_size})
    place, _ = _database_and_own_files(home)
    with _progress("Written") as on_progress:
        made = back_up(home, place, file, max_output_bytes=request.max_output_bytes, on_progress=on_progress)
    if as_json:
        print_json(made)
    else:
        print(f"Saved {_contents(made)} in {made.file} ({describe_size(made.size_bytes)}).")
        say("It holds the key to the stored secrets. Keep it private, and on another disk than the home.")
    _remark_on_gaps(made)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `trainshed server backup` made.")],
    check: Annotated[bool, typer.Option("--check", help="Only verify the backup.")] = False,
    stop_jobs: Annotated[bool, typer.Option("--stop-jobs", help="Stop the jobs that are running now.")] = False,
    resume_jobs: Annotated[
        bool, typer.Option("--resume-jobs", help="Queue the jobs that were unfinished then, instead of stopping them.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Put the home and its database back as they were at a backup. What they hold now is kept aside."""
    from trainshed.backup.archive import open_archive

    if check:
        with open_archive(file) as archive:
            archive.verify()
            found = archive.manifest.describe(archive.file)
        if as_json:
            print_json(found)
        else:
            print(f"The backup is whole. It holds {_contents(found)}, as of {local_time(found.created_at)}.")
        return _remark_on_gaps(found)
    done = _restore(Home.from_environment(), file, stop_jobs=stop_jobs, resume_jobs=resume_jobs)
    if as_json:
        print_json(done)
    else:
        _print_restoration(done, resume_jobs)
    return _remark_on_gaps(done.backup)


def _restore(home: Home, file: Path, *, stop_jobs: bool, resume_jobs: bool) -> "Restoration":
    from trainshed.backup.archive import open_archive
    from trainshed.backup.contents import require_owner
    from trainshed.backup.restoring import Restore

    with ExitStack() as stack:
        archive = stack.enter_context(open_archive(file))
        home.create()
        require_owner(home)
        place, own_files = _database_and_own_files(home)
        restore = Restore(home, place, archive)
        if not stop_jobs:
            restore.refuse_if_jobs_run()
        with _progress("Verified") as on_progress:
            stack.enter_context(restore.unpacked(on_progress))
        with _server_paused(home):
            done = restore.exchange(stop_jobs=stop_jobs, resume_jobs=resume_jobs, keep=[*own_files, archive.file])
    address = home.find_server()
    return done.model_copy(update={"server_url": address and address.url})


@contextmanager
def _server_paused(home: Home) -> Iterator[None]:
    """Holds the home. A server that was running starts again by itself, whatever becomes of the restore."""
    from trainshed.client.local_server import stop_server

    server = None
    try:
        with home.paused():
            for tries_left in reversed(range(_CLAIM_TRIES)):  # one may be starting just now
                server = stop_server(home) or server
                try:
                    home.claim()
                    break
                except Conflict:
                    if not tries_left:
                        raise
            try:
                yield
            finally:
                home.release()
    finally:
        if server is not None:
            _await_server(home, server.pid)


def _await_server(home: Home, pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        while home.find_server() is None and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    if home.find_server() is None:
        say(f"Warning: the server did not start again. Its output, or {home.server_log}, has the cause.")


def _database_and_own_files(home: Home) -> tuple[Path | str, list[Path]]:
    """The running server's database, or else that of one that would start now; and the files that its settings name."""
    from trainshed.settings import load_settings

    flags, config = home.last_flags(), home.settings_file()
    settings = load_settings({"tls_cert": flags.get("tls-cert"), "tls_key": flags.get("tls-key")}, config)
    url = address.database_url if (address := home.find_server()) else settings.database_url
    return url or home.database_file, [file for file in (config, settings.tls_cert, settings.tls_key) if file]


@contextmanager
def _progress(verb: str) -> Iterator[Callable[[int], None]]:
    line = StatusLine(sys.stderr)
    try:
        yield lambda done_bytes: line.show(f"{verb} {describe_size(done_bytes)}")
    finally:
        line.clear()


def _contents(backup: "Backup") -> str:
    if backup.scope == "database":
        return f"only the database, with {count(backup.jobs, 'job')}"
    return f"{count(backup.jobs, 'job')} and {count(backup.files, 'file')}"


def _print_restoration(done: "Restoration", resume_jobs: bool) -> None:
    print(f"Restored {_contents(done.backup)}, as of {local_time(done.backup.created_at)}.")
    if done.stopped_jobs:
        print(f"Stopped for that: {_some(done.stopped_jobs)}.")
    if unfinished := done.backup.unfinished_jobs:
        fate = "so queued again" if resume_jobs else "so stopped until `trainshed job resume JOB`"
        print(f"Unfinished then, and {fate}: {_some(unfinished)}.")
    if done.replaced:
        print(f"What the home held is in {done.replaced}. Delete that once all is well.")
    if done.config_file:
        print(f"The backup's settings differ from this home's. They are not applied, and are in {done.config_file}.")
    if done.server_url:
        print(f"The server is running again, at {done.server_url}.")
    else:
        print("No server is running. Start it as usual.")


def _remark_on_gaps(backup: "Backup") -> None:
    if backup.left_out:
        say(f"The backup leaves out {count(len(backup.left_out), 'bulky folder')}, as was asked.")
    for path, why in list(backup.missed.items())[:_MAX_NAMED]:
        say(f"Warning: the backup lacks {plain(path)[:200]}: {why}.")
    if len(backup.missed) > _MAX_NAMED:
        say(f"Warning: it lacks {len(backup.missed) - _MAX_NAMED} more. --json lists them all.")


def _some(job_ids: list[str]) -> str:
    rest = len(job_ids) - _MAX_NAMED
    return ", ".join(job_ids[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")
