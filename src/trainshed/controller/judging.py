"""Keeps a relay going for each running evaluation that has a registered judge."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from trainshed.backends.protocol import AttemptKey
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.context import Context
from trainshed.services.judge_calls import Gate
from trainshed.services.judge_relay import relay_attempt
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 5


class Judging:
    """Used from the controller's thread only. A relay may be cut short at any instant, and is then begun anew."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._gates: dict[str, Gate] = defaultdict(Gate)
        self._relays: dict[AttemptKey, threading.Event] = {}
        self._threads: dict[str, threading.Thread] = {}

    def attend(self, active: Sequence[ActiveAttempt]) -> None:
        running = {each.key: each.spec for each in active if each.started_at is not None and not each.stop_outcome}
        for key in self._relays.keys() - running.keys():
            self._relays.pop(key).set()
        for key in running.keys() - self._relays.keys():
            if isinstance(spec := running[key], EvaluationSpec) and spec.judge and spec.judge.is_registered:
                self._relays[key] = cancelled = threading.Event()
                relay = partial(relay_attempt, self._ctx, key, spec, self._gates[spec.judge.model], cancelled)
                work = partial(_keep_trying, key.job_id, relay, self._threads.get(key.job_id), cancelled)
                self._threads[key.job_id] = in_background("judge", work)
        self._threads = {job_id: thread for job_id, thread in self._threads.items() if thread.is_alive()}

    def close(self) -> None:
        self.attend(())


def _keep_trying(
    job_id: str, relay: Callable[[], None], earlier: threading.Thread | None, cancelled: threading.Event
) -> None:
    if earlier is not None:
        earlier.join()  # the last attempt's calls in flight are yet to be kept
    while not cancelled.is_set():
        try:
            relay()
            return
        except Cancelled:
            return
        except Exception:  # such as a full disk, or a lost database
            logger.exception("Could not relay to the judge of job %s, and will try again", job_id)
            cancelled.wait(_PAUSE_SECONDS)
