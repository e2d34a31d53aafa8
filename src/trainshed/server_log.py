"""The server's log."""

import logging
import time

from trainshed.db.faults import driver_words, passing_fault

_QUIET_SECONDS = 60.0


def set_up_log() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Outages())
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])


class _Outages(logging.Filter):
    """In an outage every thread fails every second, and their tracebacks would fill a disk. One line a minute does."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if error is None or (fault := passing_fault(error)) is None:
            return True
        if time.monotonic() < self._quiet_until.get(fault.code, 0):
            return False
        self._quiet_until[fault.code] = time.monotonic() + _QUIET_SECONDS
        record.msg, record.args, record.exc_info = f"{record.getMessage()}: {driver_words(error)}", (), None
        return True
