"""The moment of a restore at which the home changes. It is written down first, so whoever comes next can finish it."""

import json
import os
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from trainshed.backup.rows import load_rows
from trainshed.db.database import Database, Place
from trainshed.files import make_durable, write_private
from trainshed.home import Home
from trainshed.spec.errors import DATABASE_UNAVAILABLE, Unavailable


@dataclass(frozen=True)
class Swap:
    #: From and to. Each is made once: it is passed over if its source is gone or its target is there.
    moves: list[tuple[str, str]]
    #: Likewise, for the outputs that the backup left out. One that fails stays with what was replaced.
    carried_over: list[tuple[str, str]]
    #: For PostgreSQL, the file of rows that are to replace its own. It is deleted once they have.
    rows: str | None
    revision: str
    #: For the next server, which settles the jobs that were unfinished.
    note: dict[str, str | bool]


def begin_swap(home: Home, swap: Swap, database: Database | None) -> None:
    """For a claimed home. If the database refuses the rows, nothing has changed."""
    os.sync()  # what was unpacked; one call in place of one for each file
    write_private(home.restore_plan, json.dumps(asdict(swap)))
    make_durable(home.path)
    if database is not None:
        try:
            _load(swap, database)
        except Unavailable as error:
            if error.code != DATABASE_UNAVAILABLE:  # or else the commit may have gone through
                home.restore_plan.unlink()
            raise
    _move(home, swap)


def finish_swap(home: Home, place: Place) -> None:
    """For a claimed home whose restore may have been cut short."""
    if not home.restore_plan.exists():
        return
    swap = Swap(**json.loads(home.restore_plan.read_bytes()))
    if swap.rows is not None and os.path.exists(swap.rows):
        if isinstance(place, Path):
            raise Unavailable("A restore into PostgreSQL was cut short. Set `database_url` again, to finish it.")
        with closing(Database(place)) as database:
            _load(swap, database)
    _move(home, swap)


def _load(swap: Swap, database: Database) -> None:
    assert swap.rows is not None
    load_rows(Path(swap.rows), swap.revision, database)
    os.unlink(swap.rows)


def _move(home: Home, swap: Swap) -> None:
    for source, target in swap.moves:
        _move_once(source, target)
    for source, target in swap.carried_over:
        with suppress(OSError):
            _move_once(source, target)
    write_private(home.restore_note, json.dumps(swap.note))
    os.sync()
    home.restore_plan.unlink()
    make_durable(home.path)


def _move_once(source: str, target: str) -> None:
    if os.path.lexists(source) and not os.path.lexists(target):
        os.rename(source, target)
