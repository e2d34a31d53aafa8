"""Sends the stored messages, each on its own thread, so that neither a job nor another subscriber waits for one."""

import logging
import threading
from collections import Counter
from functools import partial

from trainshed.services import deliveries
from trainshed.services.context import Context
from trainshed.services.deliveries import Waiting
from trainshed.spec.errors import TrainshedError
from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

_SUBSCRIBERS_AT_ONCE_PER_NOTIFIER = 8
_PAUSE_AFTER_FAULT_SECONDS = 1.0
_CLOSING_SECONDS = 2.0


class Courier:
    """A message counts as sent only once that is stored, so a server that dies in between sends it again."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._closing = threading.Event()
        #: By subscription, its notifier. Only a message's own thread removes its entry.
        self._sending: dict[str, str] = {}
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._ctx.outbox_changed.set()
        if self._thread.is_alive():
            self._thread.join()

    def run_pass(self) -> float | None:
        """Begins what is due. Returns the seconds until more is, or None if only news can bring any."""
        sending, now, waits = dict(self._sending), self._ctx.clock(), []
        load = Counter(sending.values())
        for waiting in deliveries.waiting_deliveries(self._ctx):
            if waiting.subscription_id in sending or load[waiting.notifier] >= _SUBSCRIBERS_AT_ONCE_PER_NOTIFIER:
                continue
            if waiting.next_try_at > now:
                waits.append(waiting.next_try_at - now)
                continue
            sending[waiting.subscription_id] = self._sending[waiting.subscription_id] = waiting.notifier
            load[waiting.notifier] += 1
            in_background("delivery", partial(self._deliver, waiting))
        return min(waits, default=None)

    def _run(self) -> None:
        changed = self._ctx.outbox_changed
        while not self._closing.is_set():
            try:
                wait_seconds = self.run_pass()
            except Exception:
                logger.exception("Could not look for notifications to send, and will try again")
                wait_seconds = _PAUSE_AFTER_FAULT_SECONDS
            changed.wait(wait_seconds)
            changed.clear()
        # A moment for what is on its way, so that an orderly restart rarely repeats a message.
        while self._sending and changed.wait(_CLOSING_SECONDS):
            changed.clear()

    def _deliver(self, waiting: Waiting) -> None:
        try:
            self._record(waiting, self._send(waiting))
        except Exception:
            logger.exception("Could not send the notification %s, and will try again", waiting.id)
            self._closing.wait(_PAUSE_AFTER_FAULT_SECONDS)
        finally:
            del self._sending[waiting.subscription_id]
            self._ctx.outbox_changed.set()

    def _send(self, waiting: Waiting) -> str | None:
        from trainshed.notifications.sending import send

        try:
            prepared = deliveries.prepare_delivery(self._ctx, waiting.id)
        except TrainshedError as error:
            return error.message
        return None if prepared is None else send(*prepared)

    def _record(self, waiting: Waiting, error: str | None) -> None:
        """Holds on to the result while the database takes none, or the message would be sent over and over."""
        while True:
            try:
                return deliveries.record_try(self._ctx, waiting.id, error)
            except Exception:
                logger.exception("Could not record the notification %s, and will try again", waiting.id)
            if self._closing.wait(_PAUSE_AFTER_FAULT_SECONDS):
                return None
