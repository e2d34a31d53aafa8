"""Whether the server can work, and how its threads sit out a time when it cannot."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from sqlalchemy.exc import SQLAlchemyError

from trainshed.db.faults import disk_full
from trainshed.db.faults import passing_fault as passing_fault
from trainshed.services.context import Context
from trainshed.spec.health import OK, Health
from trainshed.storage.snapshots import Cancelled

logger = logging.getLogger(__name__)

T = TypeVar("T")

#: The kinds of exception among which `passing_fault` finds any.
FAULTS = (OSError, SQLAlchemyError)

_LEAST_FREE_BYTES = 2**20
_LEAST_FREE_FILES = 50
_CHECK_SECONDS, _CALM_CHECK_SECONDS = 1.0, 3.0
_DATABASE_PATIENCE_SECONDS = 15.0
_PASS_PATIENCE_SECONDS = 120.0
_STUCK = "The controller is stuck in a pass. Restart the server; no job is lost by that."


def needs_restart(ctx: Context) -> bool:
    """A new server would wait for a full disk, or for a database that is away, just as this one does."""
    checks = health(ctx).checks
    return checks["controller"] == _STUCK and checks["database"] == OK


def health(ctx: Context) -> Health:
    """Waits for nothing, and so answers while the database hangs. Anyone may be shown it."""
    vitals, now = ctx.vitals, time.monotonic()
    database, controller = vitals.database_problem, vitals.controller_problem
    if database is None and now > vitals.database_checked_at + _DATABASE_PATIENCE_SECONDS:
        database = "The database does not answer."
    if now > (vitals.pass_began_at or now) + _PASS_PATIENCE_SECONDS:
        controller = _STUCK
    problems = {"database": database, "controller": controller, "disk": None if has_room(ctx) else disk_full().message}
    checks = {name: problem or OK for name, problem in problems.items()}
    return Health(status="failing" if any(problems.values()) else OK, checks=checks)


def has_room(ctx: Context) -> bool:
    """Whether a job could be started. One that is started on a full disk would only fail, and so would the next."""
    for folder in (ctx.home.path, ctx.home.jobs):
        with suppress(OSError):
            disk = os.statvfs(folder)
            # Some file systems count neither their blocks nor their files.
            if disk.f_blocks and (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize < _LEAST_FREE_BYTES:
                return False
            if disk.f_files and disk.f_ffree < _LEAST_FREE_FILES:
                return False
    return True


def require_room(ctx: Context) -> None:
    if not has_room(ctx):
        raise disk_full()


def sit_out(ctx: Context, work: Callable[[], T], cancelled: threading.Event, *, for_room: bool = True) -> T:
    """Repeats work that failed for the server's trouble and not its job's. Raises Cancelled if told to give up.

    Work that keeps a job from ending must not wait `for_room`, since only an ended job's files can be removed.
    """
    while True:
        try:
            return work()
        except Exception as error:
            # With room on the disk, it was this work that did not fit, and would not the next time.
            lacks_room = for_room and not has_room(ctx)
            if not lacks_room and (isinstance(error, OSError) or passing_fault(error) is None):
                raise
        while not cancelled.wait(_CHECK_SECONDS) and lacks_room and not has_room(ctx):
            pass
        if cancelled.is_set():
            raise Cancelled


@contextmanager
def timed_pass(ctx: Context) -> Iterator[None]:
    vitals = ctx.vitals
    began_at = vitals.pass_began_at = time.monotonic()
    try:
        yield
        vitals.controller_problem = None
    except BaseException:
        vitals.failed_passes += 1
        vitals.controller_problem = "The controller's last pass failed. The server's log has the cause."
        raise
    finally:
        vitals.pass_began_at, vitals.passes = None, vitals.passes + 1
        vitals.pass_seconds += time.monotonic() - began_at


def keep_watch(ctx: Context, closing: threading.Event) -> None:
    """Also keeps the server's claim on its database, which a restart of PostgreSQL ends."""
    was_well = True
    while True:
        ctx.vitals.database_problem, ctx.vitals.database_checked_at = _database_problem(ctx), time.monotonic()
        is_well = (room := has_room(ctx)) and ctx.vitals.database_problem is None
        if was_well and not room:
            logger.error("The disk of %s is full. No job is started until there is room", ctx.home.path)
        if is_well and not was_well:
            logger.warning("The database and the disk are in order again")
            ctx.wake()
        was_well = is_well
        if closing.wait(_CALM_CHECK_SECONDS if is_well else _CHECK_SECONDS):
            return


def _database_problem(ctx: Context) -> str | None:
    try:
        ctx.db.check()
    except Exception as error:
        if ctx.vitals.database_problem is None:
            logger.exception("The database failed")
        fault = passing_fault(error)
        return fault.message if fault else "The database failed. The server's log has the cause."
    return None
