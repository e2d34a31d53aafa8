"""Narrows a search of jobs. No index of a database helps to find a word inside a name."""

import threading
from array import array
from bisect import bisect_left, bisect_right

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.people import UserRow

_AT_ONCE = 2000
_LATER_JOBS = (
    select(JobRow.serial, JobRow.id, JobRow.name, UserRow.name)
    .join(JobRow.owner)
    .where(JobRow.serial > bindparam("after"))
    .order_by(JobRow.serial)
    .limit(_AT_ONCE)
)


class SearchText:
    """The id, name and owner of every job as one text in memory, about 50 bytes a job, read at the first search.

    It can miss no job: none of the three ever changes, serials only grow, and each search first adds the jobs that
    are new. It may name too many, such as purged ones, so the database has the last word.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._text = bytearray()
        #: For each job, with where its line ends.
        self._serials, self._ends = array("q", [0]), array("q", [0])

    def candidates(self, session: Session, word: str, *, before: int | None, most: int) -> list[int]:
        """The serials of the newest jobs that may hold the word."""
        wanted, found = _folded(word) or b"\n", list[int]()  # a word that folds to nothing may be in any line
        with self._lock:
            self._catch_up(session)
            position = len(self._serials) if before is None else bisect_left(self._serials, before)
            while len(found) < most and (offset := self._text.rfind(wanted, 0, self._ends[position - 1])) >= 0:
                position = bisect_right(self._ends, offset)
                found.append(self._serials[position])
        return found

    def _catch_up(self, session: Session) -> None:
        while True:
            rows = session.connection().execute(_LATER_JOBS, {"after": self._serials[-1]}).all()
            for serial, job_id, name, owner in rows:
                self._text += _folded(f"{job_id} {name} {owner}\n")
                self._serials.append(serial)
                self._ends.append(len(self._text))
            if len(rows) < _AT_ONCE:
                return


def _folded(text: str) -> bytes:
    # PostgreSQL lowers a dotted capital I to a plain i, and Python to an i and a dot.
    return text.casefold().replace("\N{COMBINING DOT ABOVE}", "").encode(errors="replace")
