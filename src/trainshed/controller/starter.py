"""Stages and starts attempts on worker threads, since copying files may take long."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from trainshed.agent.records import REPLICA_NEWS, ring
from trainshed.backends.protocol import AttemptKey, Backend, NodeGone, NotTaken, Unreachable
from trainshed.controller.fetching import Fetch
from trainshed.diagnosis.outcome import Outcome, failed_start
from trainshed.launch.compile import compile_launch
from trainshed.launch.model import Host, LaunchContext
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.context import Context
from trainshed.services.health import sit_out
from trainshed.services.launching import launch_inputs
from trainshed.spec.errors import TrainshedError
from trainshed.spec.status import EndReason
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.staging import stage
from trainshed.storage.working_copy import record_code

logger = logging.getLogger(__name__)

_OUTAGE_PAUSE_SECONDS = 1.0


class Start:
    """One start, done or under way."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.done = False
        #: A pass has left the attempt out for it, and so may have missed a ring.
        self.is_awaited = False
        #: They fill the cache from the attempt's copies, which must stay until then.
        self.readers: list[threading.Thread] = []
        #: The outcome for replicas that turn out never to have started.
        self.failure = failed_start("Could not start: see the job's runner.log and server.log.")


class Starter:
    """Used from the controller's thread only. It remembers each attempt, so that none is started over and over."""

    def __init__(self, ctx: Context, backend: Backend, host: Host) -> None:
        self._ctx, self._backend, self._host = ctx, backend, host
        # In effect a thread for each start, or slow copies would hold up the starts behind them.
        self._pool = ThreadPoolExecutor(max_workers=100_000, thread_name_prefix="starter")
        self._starts: dict[AttemptKey, Start] = {}
        self._is_closing = False

    def get(self, key: AttemptKey) -> Start | None:
        return self._starts.get(key)

    def begin(self, attempt: ActiveAttempt) -> None:
        start = self._starts[attempt.key] = Start()
        self._pool.submit(self._run, attempt, start)

    def forget(self, key: AttemptKey) -> None:
        """For an attempt that has ended. Its scratch space may be large, so that too is removed on a worker."""
        start = self._starts.pop(key, None)
        self._pool.submit(self._remove, key, start.readers if start else [])

    def close(self) -> None:
        """What is cut short here stays `starting`, and the next server starts it."""
        self._is_closing = True
        for start in self._starts.values():
            start.cancelled.set()
        self._pool.shutdown()

    def _remove(self, key: AttemptKey, readers: list[threading.Thread]) -> None:
        for reader in readers:
            while reader.is_alive() and not self._is_closing:
                reader.join(0.2)
        self._backend.remove(key)

    def _run(self, attempt: ActiveAttempt, start: Start) -> None:
        has_started = False
        try:
            has_started = sit_out(self._ctx, lambda: self._start(attempt, start), start.cancelled)
        except Cancelled:
            pass
        except NodeGone as error:
            start.failure = Outcome(EndReason.NODE_LOST, error.message)
        except NotTaken as error:
            start.failure = Outcome(EndReason.EVICTED, error.message)
        except TrainshedError as error:
            start.failure = failed_start(f"Could not start. {error.message}")
        except Exception as error:
            logger.exception("Could not start job %s", attempt.key.job_id)
            start.failure = failed_start(f"Could not start: {error}.")
        finally:
            start.done = True
            if start.is_awaited or not has_started:  # or else its replicas will ring
                ring(self._ctx.home.doorbell, REPLICA_NEWS)

    def _start(self, attempt: ActiveAttempt, start: Start) -> bool:
        key, folder, cancelled = attempt.key, self._ctx.folder(attempt.key.job_id), start.cancelled
        inputs, wanted = launch_inputs(self._ctx, key, attempt.spec)
        inputs = Fetch(self._ctx, attempt, cancelled, start.readers).run(inputs, wanted)
        context = LaunchContext(
            key.job_id, key.number, folder, attempt.holder.placement, attempt.addresses, inputs, self._host
        )
        launch = compile_launch(attempt.spec, context)
        stage(folder, key.number, inputs.snapshot, launch.files, cancelled, getattr(attempt.spec, "code_name", ""))
        record_code(folder)
        while not cancelled.is_set():
            with suppress(Unreachable):  # an outage of the cluster is no failure of the job's
                self._backend.start(key, launch)
                return True
            cancelled.wait(_OUTAGE_PAUSE_SECONDS)
        return False
