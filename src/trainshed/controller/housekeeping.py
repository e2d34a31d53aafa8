"""Chores that nobody waits for: done when the server starts, and then every hour. Add one to `CHORES`."""

import logging
import threading
from collections.abc import Callable

from trainshed.services import retention
from trainshed.services.context import Context
from trainshed.services.dataset_deletion import remove_deleted_records
from trainshed.services.deliveries import remove_old_deliveries
from trainshed.services.purging import purge_expired
from trainshed.services.requirements import remove_unused_environments

logger = logging.getLogger(__name__)

#: Each may be cut short at any instant, and is then simply done again.
CHORES: tuple[Callable[[Context], None], ...] = (
    retention.remove_old_logs,
    retention.remove_leftovers,
    remove_unused_environments,
    remove_old_deliveries,
    purge_expired,
    remove_deleted_records,
)

_PAUSE_SECONDS = 3600


def keep_house(ctx: Context, closing: threading.Event) -> None:
    while not closing.is_set():
        for chore in CHORES:
            try:
                chore(ctx)
            except Exception:
                logger.exception("The chore %s failed, and will be tried again", chore.__name__)
        closing.wait(_PAUSE_SECONDS)
