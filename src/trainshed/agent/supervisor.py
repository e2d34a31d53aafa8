"""Runs one replica: starts its command, keeps its output, stops it, and records how it ended."""

import contextlib
import math
import os
import shlex
import signal
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from trainshed.agent import stacks
from trainshed.agent.container.client import Interrupted
from trainshed.agent.container.plan import CREDENTIALS_KEY, ContainerError
from trainshed.agent.container.tree import ContainerTree
from trainshed.agent.last_words import KernelKills, take_last_words
from trainshed.agent.memory import MemoryLimit
from trainshed.agent.pump import Pump
from trainshed.agent.recorder import Recorder
from trainshed.agent.records import (
    MARKER_VARIABLE,
    REPLICA_NEWS,
    Plan,
    ReplicaFiles,
    State,
    boot_id,
    open_doorbell,
    read_record,
    ring,
    set_room_aside,
    write_last_record,
    write_record,
)
from trainshed.agent.stack_door import StackDoor
from trainshed.agent.start_errors import explain_start_error
from trainshed.agent.terminal_door import Door, TerminalDoor
from trainshed.agent.tree import ProcessTree, Tree
from trainshed.agent.view import SandboxError

_TICK_SECONDS = 0.25
#: Once a command has run for a while, if nothing needs a close watch. An exit, a signal or a ring ends it early.
_CALM_TICK_SECONDS, _CALM_AFTER_SECONDS = 1.0, 5.0
_STOPPING_TICK_SECONDS = 0.05
#: For processes that a finished command leaves behind. They get less than the grace period, as nobody asked to stop.
_LEFTOVER_GRACE_SECONDS = 5.0
#: For helpers that end by themselves just after the command, such as that of Python's multiprocessing.
_SETTLE_SECONDS = 0.5
_MAX_PROGRESS_LINES = 200


class Supervisor:
    """Lives in a process of its own, which holds the replica's lock."""

    def __init__(self, files: ReplicaFiles, secrets: Mapping[str, str]) -> None:
        self._files = files
        self._secrets = {name: value for name, value in secrets.items() if name != CREDENTIALS_KEY}
        self._credentials = secrets.get(CREDENTIALS_KEY)
        self._plan = read_record(files.plan, Plan)
        self._state = State(boot_id=boot_id())
        self._recorder = Recorder(files, self._secrets.values(), self._plan.watch)
        self._pump = Pump()
        self._doorbell = open_doorbell(files.doorbell)
        self._has_rung = False
        self._stop_reason: str | None = None
        self._terminated_at = math.inf
        self._partial_progress = b""
        self._kernel_kills = KernelKills()
        #: These are set while the command runs, and not for its set-up.
        self._door: Door | None = None
        self._memory: MemoryLimit | None = None
        self._stack_door: StackDoor | None = None

    def run(self) -> None:
        write_record(self._files.state, self._state)
        set_room_aside(self._files.state)
        signal.signal(signal.SIGTERM, self._on_terminate)
        self._pump.watch(self._doorbell, self._on_ring)
        self._recorder.note(self._plan.description)
        if self._plan.setup_argv and not self._should_stop():
            self._set_up()
        if self._state.start_error is None and not self._should_stop():
            self._run_command()
        self._finish()

    def _on_ring(self) -> None:
        self._has_rung = bool(os.read(self._doorbell, 2**16))

    def _on_terminate(self, number: int, frame: object) -> None:
        self._stop_reason = self._stop_reason or "the supervisor received SIGTERM"
        self._terminated_at = min(self._terminated_at, time.time())

    def _set_up(self) -> None:
        plan = self._plan
        self._recorder.note(f"Setting up: {shlex.join(plan.setup_argv)}")
        tree = ProcessTree(self._pump, plan.setup_sandbox, self._on_progress, self._recorder.setup_output)
        with contextlib.closing(tree):
            try:
                # Not in the working copy, where Python would import what an earlier attempt left.
                tree.start(plan.setup_argv, plan.setup_env | {MARKER_VARIABLE: plan.marker}, "/")
            except (OSError, ValueError, SandboxError) as error:
                self._fail_to_start(error, plan.setup_argv[0])
                return
            self._supervise(tree)
            if problem := tree.start_error():
                self._fail_to_start(problem, plan.setup_argv[0])
            elif tree.exit_code != 0 and not self._state.interrupted:
                unexplained = f"Set-up failed with exit code {tree.exit_code}."
                self._state.start_error = (self._state.progress or [unexplained])[-1]

    def _on_progress(self, data: bytes) -> None:
        *lines, self._partial_progress = (self._partial_progress + data).split(b"\n")
        for line in filter(None, (line.decode(errors="replace").strip() for line in lines)):
            self._report(line)

    def _report(self, line: str) -> None:
        self._recorder.note(line)
        self._state.progress[_MAX_PROGRESS_LINES - 1 :] = [line]
        self._publish()

    def _run_command(self) -> None:
        plan, tree = self._plan, self._new_tree()
        env = {**plan.env, **self._secrets, MARKER_VARIABLE: plan.marker}
        with contextlib.ExitStack() as stack:
            stack.callback(tree.close)
            if (limit_bytes := plan.memory_limit_bytes) is not None:
                has_own_shm = plan.sandbox is not None and plan.sandbox.has_own_shared_memory
                self._memory = MemoryLimit(limit_bytes, plan.cgroup_parent, tree.pids, has_own_shm=has_own_shm)
                stack.callback(self._memory.close)
            try:
                pid = tree.start(plan.argv, env, plan.cwd, self._preparation())
            except Interrupted:
                return
            except (OSError, ValueError, SandboxError, ContainerError) as error:
                self._fail_to_start(error, plan.argv[0])
                return
            self._door = self._open_door(tree)
            stack.callback(self._door.close)
            self._stack_door = StackDoor(self._files, tree, self._recorder)
            self._note_start(tree, pid)
            self._supervise(tree)
            self._state.exit_code = tree.exit_code
            if problem := tree.start_error():
                self._fail_to_start(problem, plan.argv[0])

    def _preparation(self) -> Callable[[], None] | None:
        return self._memory.enter if self._memory and self._plan.cgroup_parent else None

    def _open_door(self, tree: Tree) -> Door:
        return TerminalDoor(self._files.terminal, self._pump, tree)

    def _new_tree(self) -> Tree:
        plan, on_output = self._plan, self._recorder.job_output
        if plan.container is None or plan.sandbox is None:
            return ProcessTree(self._pump, plan.sandbox, on_output)
        return ContainerTree(
            self._pump,
            plan.container,
            plan.sandbox,
            credentials=self._credentials,
            on_output=on_output,
            report=self._report,
            should_stop=self._should_stop,
        )

    def _note_start(self, tree: Tree, pid: int) -> None:
        plan = self._plan
        self._state.started_at, self._state.ended_at = tree.started_at, None
        self._publish()  # or a power cut could leave an attempt that runs without any record
        self._recorder.command_started(tree.pids)
        how = ", confined," if plan.sandbox and plan.sandbox.confined else ""
        how = f", of the container {plan.container.name}," if plan.container else how
        self._recorder.note(f"Started process {pid}{how} in {plan.cwd}: {shlex.join(plan.argv)}")
        if self._memory is not None:
            means = self._memory.started(pid, in_container=plan.container is not None)
            self._recorder.note(f"The memory limit is enforced {means}.")

    def _fail_to_start(self, error: Exception, program: str) -> None:
        message, self._state.exit_code = explain_start_error(error, program, self._plan.cwd)
        self._state.start_error, self._state.started_at = self._recorder.masked(message), None

    def _supervise(self, tree: Tree) -> None:
        """Returns once the command and all its descendants are gone."""
        kill_at: float | None = None
        killing, calm_at = False, time.monotonic() + _CALM_AFTER_SECONDS
        while tree.poll():
            if not killing and self._is_out_of_memory(tree):
                kill_at, killing = time.monotonic(), True
            if kill_at is None:
                kill_at = self._stop_deadline(tree)
            if self._door is not None and (kill_at is not None or tree.ended_at is not None):
                self._door.close()
            if kill_at is not None and (time.monotonic() >= kill_at or self._files.kill_request.exists()):
                if not killing:
                    self._recorder.note("The grace period is over. Sending SIGKILL to every process that is left.")
                killing = True
                tree.kill()
            elif kill_at is not None:
                tree.terminate()
            is_calm = time.monotonic() > calm_at and self._memory is None and tree.ended_at is None
            tick_seconds = _CALM_TICK_SECONDS if is_calm else _TICK_SECONDS
            self._wait(tick_seconds if kill_at is None else _STOPPING_TICK_SECONDS)
        if not killing:  # the kernel may have ended them all since the last look
            self._is_out_of_memory(tree)
        self._pump.drain()
        self._state.ended_at = tree.ended_at
        # A shutdown signals every process at once. A command that then exits 0 before we react has not succeeded.
        self._state.interrupted |= self._terminated_at <= (tree.ended_at or 0)
        self._state.leftovers = 0 if self._state.interrupted else tree.told_count

    def _is_out_of_memory(self, tree: Tree) -> bool:
        """Records it too, unless the command had already succeeded."""
        if self._memory is None or (used_bytes := self._memory.exceeded()) is None:
            return False
        limit_bytes = self._plan.memory_limit_bytes
        self._recorder.note(f"Killing every process: they use {used_bytes} bytes, and the limit is {limit_bytes}.")
        if tree.exit_code != 0:
            self._state.memory_used_bytes, self._state.memory_limit_bytes = used_bytes, limit_bytes
        return True

    def _stop_deadline(self, tree: Tree) -> float | None:
        """When to send SIGKILL, if it is time to send SIGTERM."""
        grace_seconds = self._plan.grace_seconds
        if tree.ended_at is not None:
            if time.time() < tree.ended_at + _SETTLE_SECONDS:
                return None
            grace_seconds = min(grace_seconds, _LEFTOVER_GRACE_SECONDS)
            why = "the command left processes behind"
        elif self._should_stop():
            self._state.interrupted = True
            why = str(self._stop_reason)
        else:
            return None
        self._recorder.note(f"Sending SIGTERM because {why}. SIGKILL follows in {grace_seconds:g}s.")
        return time.monotonic() + grace_seconds

    def _wait(self, seconds: float) -> None:
        """For that long, or until a signal or the doorbell calls for a new look."""
        self._kernel_kills.look()
        if self._stack_door is not None and self._stack_door.work():
            seconds = stacks.TICK_SECONDS
        self._pump.wait(0 if self._recorder.collect_metrics() else min(seconds, self._recorder.rest_seconds))

    def _should_stop(self) -> bool:
        if self._stop_reason is None:
            if self._has_rung or self._files.stop_request.exists():
                self._stop_reason = "a stop was requested"
            elif self._is_superseded():
                self._stop_reason = "the job's folder is gone or names a newer attempt"
        return self._stop_reason is not None

    def _is_superseded(self) -> bool:
        try:
            return int(Path(self._plan.attempt_file).read_bytes()) > self._plan.attempt
        except FileNotFoundError:
            return True
        except (OSError, ValueError):
            return False

    def _finish(self) -> None:
        state = self._state
        self._recorder.finish()
        self._kernel_kills.look(now=True)
        state.kernel_kill_at = self._kernel_kills.last_seen_at
        state.last_words = take_last_words(self._files.last_words, self._recorder.masked)
        if state.start_error is not None:
            self._recorder.note(f"Could not start: {state.start_error}")
        elif state.started_at is None:
            state.interrupted = True
            self._recorder.note(f"The command was not started because {self._stop_reason}.")
        else:
            self._recorder.note(f"The command ended with exit code {state.exit_code}. All its processes are gone.")
        if self._recorder.lost_bytes:
            self._recorder.note(f"{self._recorder.lost_bytes} bytes of output could not be written. Is the disk full?")
        state.ended_at = state.ended_at or time.time()
        state.finished = True
        # If even the room that was set aside will not do, hold on to the result until it can be written.
        # If the folder is gone, nobody will ask.
        while not self._publish() and self._files.folder.exists():
            time.sleep(1)

    def _publish(self) -> bool:
        with contextlib.suppress(OSError):
            (write_last_record if self._state.finished else write_record)(self._files.state, self._state)
            ring(self._plan.server_doorbell, REPLICA_NEWS)
            return True
        return False
