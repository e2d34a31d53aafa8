"""A job starts, stops and ends in a sandbox or a container as it does outside."""

import psutil
import pytest

from tests.harness import eventually
from trainshed.backends.local.strays import find_strays
from trainshed.backends.protocol import Ending, Phase

SAVES = """
import os, signal, sys, time
terms = []
signal.signal(signal.SIGTERM, lambda *_: terms.append(print("term")))
print("ready")
while not os.path.exists("go"):
    time.sleep(0.01)
print("saved after", len(terms))
sys.exit(7)
"""
STUBBORN = "(env -i setsid sh -c 'trap \"\" TERM; echo ready; while :; do sleep 1; done' &); sleep 1000"


def processes_of(run):
    top = min(find_strays(str(run.files.folder)), key=lambda process: len(process.parents()))
    return top.parent(), top.parent().children(recursive=True)


def are_gone(processes):
    try:
        return all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in processes)
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("command", "code"), [("exit 1", 1), ("exit 3", 3), ("kill -SEGV $$", 139), ("nope", 127)])
def test_exit_codes_survive(rig, any_inputs, command, code):
    seen = rig.start(command, any_inputs).finish()
    assert (seen.ending, seen.exit_code) == (Ending.EXITED, code)


@pytest.mark.parametrize(
    ("name", "code", "message"), [("nope", 127, "Command not found: 'nope'"), ("/etc/passwd", 126, "not executable")]
)
def test_a_command_that_cannot_run_fails_the_start(rig, any_inputs, name, code, message):
    seen = rig.start([name], any_inputs).finish()
    assert (seen.ending, seen.exit_code, seen.started_at) == (Ending.START_FAILED, code, None)
    assert message in seen.detail


@pytest.mark.parametrize("under_a_shell", [False, True])
def test_sigterm_arrives_once_and_the_save_finishes(rig, any_inputs, under_a_shell):
    command = 'python -c "$SCRIPT"; echo next' if under_a_shell else ["python", "-c", SAVES]
    run = rig.start(command, any_inputs, env={"SCRIPT": SAVES}).until("ready")
    shells = [each for each in processes_of(run)[1] if each.name() == "bash"]
    rig.backend.stop(run.key)
    run.until("term")
    if under_a_shell:
        eventually(lambda: are_gone(shells))
    (run.folder.work / "go").touch()
    seen = run.finish()
    assert (seen.ending, seen.exit_code) == (Ending.INTERRUPTED, 143 if under_a_shell else 7)
    assert run.log == "ready\nterm\nsaved after 1\n"


def test_a_stop_right_after_the_start_is_not_missed(rig, any_inputs):
    assert rig.start("sleep 1000", any_inputs, grace_period="1h").stop().ending is Ending.INTERRUPTED


def test_what_ignores_sigterm_is_killed(rig, any_inputs):
    run = rig.start(STUBBORN, any_inputs, grace_period="0.2s").until("ready")
    _, processes = processes_of(run)
    assert run.stop().ending is Ending.INTERRUPTED
    assert are_gone(processes)


def test_no_confined_process_outlives_a_killed_supervisor(rig):
    run = rig.start(STUBBORN, rig.confined()).until("ready")
    supervisor, processes = processes_of(run)
    supervisor.kill()
    eventually(lambda: run.observe()[0].ending is Ending.ABANDONED)
    assert run.observe()[0].phase is Phase.ALIVE
    run.stop()
    eventually(lambda: are_gone(processes))
