"""The controller. Each pass goes by what the database and the back end say, and by nothing else, so it may be lost."""

import logging
import math
import os
import selectors
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from trainshed.agent.records import REPLICA_NEWS, open_doorbell, ring
from trainshed.backends.protocol import AttemptKey, Backend, Observation, Phase, Unreachable
from trainshed.controller.admission import Admission
from trainshed.controller.assess import assess, deadline
from trainshed.controller.courier import Courier
from trainshed.controller.hang_watch import HangWatch
from trainshed.controller.housekeeping import keep_house
from trainshed.controller.indexer import keep_indexing
from trainshed.controller.judging import Judging
from trainshed.controller.pacing import await_rings, rest_after
from trainshed.controller.pruner import Pruner
from trainshed.controller.resuming import take_trainers_report
from trainshed.controller.starter import Starter
from trainshed.controller.uploader import Uploader
from trainshed.diagnosis.outcome import outside_interference
from trainshed.jobfolder.activity import Divergence, read_divergence
from trainshed.jobfolder.log_parts import log_end
from trainshed.launch.model import Host
from trainshed.scheduler.model import Node
from trainshed.services import attempts
from trainshed.services.attempts import ActiveAttempt, Update
from trainshed.services.cluster import all_queues
from trainshed.services.context import Context
from trainshed.services.health import keep_watch, timed_pass
from trainshed.services.relocation import note_nodes
from trainshed.services.views import recorded_progress
from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

#: Only what cannot ring waits for this: a killed supervisor, a GPU that others have let go, or a pass that failed.
_FALLBACK_SECONDS = 1.0
#: For a removal or a change of a queue that the cluster did not take.
_CLUSTER_TICK_SECONDS = 10.0
#: `select` refuses a wait of weeks.
_LONGEST_WAIT_SECONDS = 3600.0
_LOG_END_BYTES = 2**17


class Controller:
    def __init__(self, ctx: Context, backend: Backend, host: Host) -> None:
        self._ctx, self._backend = ctx, backend
        self._starter = Starter(ctx, backend, host)
        self._uploader = Uploader(ctx)
        self._hang_watch = HangWatch(ctx)
        self._pruner = Pruner(ctx)
        self._courier = Courier(ctx)
        self._judging = Judging(ctx)
        self._doorbell = open_doorbell(ctx.home.doorbell)
        self._thread = threading.Thread(target=self._run, name="controller", daemon=True)
        self._active = attempts.ActiveAttempts(ctx)
        self._admission = Admission(ctx, backend)
        self._is_cut_off = self._was_in_vain = False
        self._nodes: Sequence[Node] = ()
        self._closing = threading.Event()

    def start(self) -> None:
        self._ctx.vitals.controller_problem = None
        self._thread.start()
        in_background("watch", partial(keep_watch, self._ctx, self._closing))
        self._courier.start()
        in_background("indexer", partial(keep_indexing, self._ctx, self._closing))
        in_background("housekeeping", partial(keep_house, self._ctx, self._closing))

    def stand_down(self) -> None:
        """For the instant of a SIGTERM. If the machine is going down, jobs get one too, and that is not their fault."""
        self._closing.set()

    def close(self) -> None:
        """Leaves the jobs running."""
        self._closing.set()
        os.write(self._doorbell, b"!")
        if self._thread.is_alive():
            self._thread.join()
        self._hang_watch.close()
        self._starter.close()
        self._uploader.close()
        self._pruner.close()
        self._courier.close()
        self._judging.close()
        os.close(self._doorbell)

    def run_pass(self, *, rang: bool = True) -> float | None:
        """Returns the seconds until another pass is due, or None if only a ring can bring news.

        `rang` says that something other than a replica has changed, and so the scheduler is to be asked.
        """
        active = self._active.read()
        # Which starts are over is settled before looking, or one that ends meanwhile would seem to have failed.
        settled = [attempt for attempt in active if not self._is_being_started(attempt)]
        observed = self._backend.observe([attempt.key for attempt in settled])
        if self._closing.is_set():
            return None
        ended = {attempt.key for attempt in settled if self._try_advance(attempt, observed[attempt.key])}
        active = [attempt for attempt in active if attempt.key not in ended]
        self._hang_watch.attend(active)
        self._judging.attend(active)
        nodes = self._backend.nodes()
        is_retry_due = self._ctx.clock() >= (self._admission.next_round_at or math.inf)
        if rang or ended or is_retry_due or nodes != self._nodes:
            admitted = self._admission.run_round(nodes, active)
            self._was_in_vain = not (admitted or ended)
            for attempt in admitted:
                active.append(attempt)
                self._starter.begin(attempt)
            self._nodes = nodes
            if rang or self._uploader.is_busy:
                self._uploader.attend_ended_jobs()
        if self._ctx.cluster is not None:
            self._ctx.cluster.reconcile([attempt.key for attempt in active], all_queues(self._ctx))
        deadlines = (self._admission.next_round_at, *map(deadline, active))
        waits = [due - self._ctx.clock() for due in deadlines if due is not None]
        if active or any(node.busy_gpus for node in nodes):
            waits.append(_FALLBACK_SECONDS)
        if self._ctx.cluster is not None:
            waits.append(_CLUSTER_TICK_SECONDS)
        return min(max(min(waits), 0.01), _LONGEST_WAIT_SECONDS) if waits else None

    def _run(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._doorbell, selectors.EVENT_READ)
            rang = True
            while not self._closing.is_set():
                began, self._was_in_vain = time.thread_time(), False
                try:
                    with timed_pass(self._ctx):
                        wait_seconds, rang = self._pass_if_reachable(rang)
                except Exception:
                    logger.exception("A pass of the controller failed, and will be tried again")
                    wait_seconds, rang = _FALLBACK_SECONDS, True
                rest_seconds = rest_after(time.thread_time() - began) if self._was_in_vain else 0
                rang |= await_rings(selector, wait_seconds, rest_seconds)

    def _pass_if_reachable(self, rang: bool) -> tuple[float | None, bool]:
        """A cluster's outage is no failed pass, or a probe of /healthz would take this server down with it."""
        try:
            wait_seconds = self.run_pass(rang=rang)
        except Unreachable as error:
            self._note_outage(error.message)
            return _FALLBACK_SECONDS, True
        self._note_outage(None)
        return wait_seconds, False

    def _note_outage(self, problem: str | None) -> None:
        if (problem is not None) != self._is_cut_off:
            logger.warning("%s", f"{problem} No job changes meanwhile." if problem else "The cluster answers again.")
        self._is_cut_off = problem is not None

    def _is_being_started(self, attempt: ActiveAttempt) -> bool:
        if (start := self._starter.get(attempt.key)) is None:
            return False
        if attempt.stop_outcome is not None:
            start.cancelled.set()
        start.is_awaited = True  # before the look, or a start that ends in between would not ring
        return not start.done

    def _try_advance(self, attempt: ActiveAttempt, replicas: Sequence[Observation]) -> bool:
        """One attempt's trouble must not hold up the others."""
        try:
            return self._advance(attempt, replicas)
        except Exception:
            logger.exception("Could not attend to job %s, and will try again", attempt.key.job_id)
            return False

    def _advance(self, attempt: ActiveAttempt, replicas: Sequence[Observation]) -> bool:
        """Returns whether the attempt has ended, and so freed its resources."""
        key = attempt.key
        note_nodes(self._ctx, attempt, {each.replica: each.node for each in replicas if each.node})
        update = self._assess(attempt, replicas)
        if update is not None and update.ended_at is not None:
            return self._conclude(attempt, update)
        if attempt.started_at is not None:
            self._uploader.attend(attempt)
            self._pruner.attend(attempt)
            take_trainers_report(self._ctx, attempt)

        is_absent = any(replica.phase is Phase.ABSENT for replica in replicas)
        if is_absent and attempt.stop_outcome is None and (update is None or update.outcome is None):
            if attempt.started_at is not None:
                update = Update(outcome=outside_interference("The job's folder was removed while it ran."))
            elif (start := self._starter.get(key)) is None:
                self._starter.begin(attempt)  # an earlier server died between storing the intent and acting on it
            else:
                update = Update(outcome=start.failure)
        if update is not None:
            attempts.apply_update(self._ctx, key, update)
        if attempt.stop_outcome is not None or (update is not None and update.outcome is not None):
            self._backend.stop(key, force=attempt.kill_requested)
        if update is not None and update.outcome is not None:
            self._ctx.wake()  # a replica that never started will not ring
        elif update is not None:
            ring(self._ctx.home.doorbell, REPLICA_NEWS)  # a deadline has begun
        return False

    def _conclude(self, attempt: ActiveAttempt, update: Update) -> bool:
        """Every process is gone. The attempt is `stopping`, and keeps its resources, until its upload is over."""
        key, result = attempt.key, None
        if not self._pruner.finish(attempt):
            return False
        if (upload := self._uploader.attend(attempt)) is not None:
            if attempt.stop_outcome is None:
                attempts.apply_update(self._ctx, key, replace(update, ended_at=None))
            if (result := self._uploader.result_for(attempt, upload)) is None:
                return False
        # Before the end is stored, since the next attempt may then start at once, and needs copies of its own.
        folder = self._ctx.folder(key.job_id)
        with suppress(OSError):
            folder.set_aside(folder.inputs, key.number)
        take_trainers_report(self._ctx, attempt, is_over=True)
        progress = recorded_progress(self._ctx, key.job_id, key.number, key.replicas)
        attempts.apply_update(self._ctx, key, replace(update, upload=result), progress)
        self._uploader.forget(key.job_id, result)
        self._starter.forget(key)
        self._pruner.forget(key)
        return True

    def _assess(self, attempt: ActiveAttempt, replicas: Sequence[Observation]) -> Update | None:
        key, now = attempt.key, self._ctx.clock()
        try:
            return assess(attempt, replicas, partial(self._log_end, key), partial(self._divergence, key), now)
        except Exception:  # whatever a job wrote, it must be able to end
            logger.exception("Could not diagnose job %s", key.job_id)
            return assess(attempt, [replace(each, last_words=()) for each in replicas], lambda _: "", lambda: None, now)

    def _divergence(self, key: AttemptKey) -> Divergence | None:
        """The first rank reports the loss or, in a pipeline, the last."""
        names = dict.fromkeys((*key.replicas[:2], key.replicas[-1]))
        files = (self._ctx.folder(key.job_id).replica(key.number, name) for name in names)
        return next(filter(None, map(read_divergence, files)), None)

    def _log_end(self, key: AttemptKey, replica: str) -> str:
        log = self._ctx.folder(key.job_id).replica(key.number, replica).model_log
        return log_end(log, _LOG_END_BYTES).decode(errors="replace")
