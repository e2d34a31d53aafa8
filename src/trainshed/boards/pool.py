"""The server's TensorBoards, of which there are only so many."""

import threading
from pathlib import Path

from trainshed.boards.board import Board
from trainshed.spec.errors import Conflict
from trainshed.spec.units import count


class Boards:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._boards: list[Board] = []

    def find(self, board_id: str) -> Board | None:
        return next((board for board in self._boards if board.id == board_id and not board.closed.is_set()), None)

    def claim(self, root: Path, job_ids: frozenset[str], user_id: int, limit: int) -> Board:
        """The board of exactly these jobs, which may be new. At the limit it replaces the user's own idlest one."""
        with self._lock:
            boards = [board for board in self._boards if not board.closed.is_set()]
            if existing := next((board for board in boards if board.job_ids == job_ids), None):
                return existing
            replaced = None
            if len(boards) >= limit:
                own = [board for board in boards if board.started_by == user_id]
                if (replaced := min(own, key=lambda board: board.used_at, default=None)) is None:
                    raise Conflict(
                        f"Others are using this server's {count(limit, 'TensorBoard')}. Try again when one is idle "
                        "and has stopped, or have an administrator raise max_tensorboards.",
                        code="too_many_tensorboards",
                    )
                boards.remove(replaced)
            self._boards = [*boards, board := Board(root, job_ids, user_id)]
        if replaced is not None:
            replaced.close()
        return board

    def close(self) -> None:
        for board in self._boards:
            board.close()
