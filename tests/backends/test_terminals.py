"""A shell in a running replica, whichever way that runs."""

import asyncio
import contextlib
from dataclasses import replace

import psutil
import pytest

from tests.harness import eventually, until_exists
from trainshed.backends.protocol import Ending
from trainshed.backends.terminal import Printed, Terminal
from trainshed.spec.errors import Conflict, InvalidInput
from trainshed.spec.terminal import Screen, ShellRequest, Size

SITUATION = """
    grep -E '^(Uid|Gid|Cap[IPEA]|NoNewPrivs|Seccomp:|SigIgn|SigBlk)' /proc/self/status; ls /proc/self/fd /; pwd
    stat -Lc %i /proc/self/ns/{mnt,pid,ipc,user,cgroup} /tmp; env | grep -v ^_= | sha256sum; cat /proc/self/cgroup
"""


class Shell:
    def __init__(self, loop, run, script, screen=None):
        self.wait, self.printed, self.errors = loop.run, b"", b""
        request = ShellRequest(command=script if isinstance(script, list) else ["bash", "-c", script], screen=screen)
        connection = eventually(lambda: run.backend.open_terminal(run.key, "worker-0"))
        self.terminal = self.wait(Terminal.start(connection, request))

    def until(self, text=None):
        """Without a text, reads to the end and returns the exit code."""
        while text is None or text not in self.printed:
            if not isinstance(item := self.wait(self.terminal.read()), Printed):
                assert text is None, self.printed
                return item
            self.printed += b"" if item.is_error else item.data
            self.errors += item.data if item.is_error else b""
        return self

    def type(self, data):
        self.wait(self.terminal.write(data))
        return self

    def close(self):
        self.terminal.close()
        self.wait(asyncio.sleep(0))


@pytest.fixture
def shell():
    with asyncio.Runner() as loop, contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(contextlib.closing(Shell(loop, *arguments)))


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", str(seconds)]]


def test_a_shell_is_where_the_job_is_and_ends_with_it(rig, any_inputs, shell, tmp_path):
    inputs = replace(any_inputs, secrets={"TOKEN": "a secret value"})
    run = rig.start(f"{SITUATION}\necho up; {until_exists('go')}", inputs, grace_period="1h")
    same = shell(run, f"{SITUATION}\necho up; cat >&2; exit 9").type(b"\0\xff" * 40_000).type(b"")
    assert (same.until(), same.errors) == (9, b"\0\xff" * 40_000)
    assert same.printed.decode() == run.until("up\n").log

    with pytest.raises(InvalidInput, match="Command not found: 'nope'"):
        shell(run, ["nope"])

    screen = shell(run, ["bash", "--norc"], Screen(rows=11, columns=77, term="vt100"))
    screen.type(b"stty size; echo $TERM/$(tty)\n").until(b"11 77").until(b"vt100//dev/pts/")
    screen.wait(screen.terminal.resize(Size(rows=22, columns=88)))
    mark = 10**6 + tmp_path.stat().st_ino
    screen.type(b"stty size; sleep %d\n" % mark).until(b"22 88")
    eventually(lambda: sleepers(mark))  # bash can lose a Ctrl-C that comes as it starts a program
    screen.type(b"\x03").type(b"echo code $?\n").until(b"code 130")

    stubborn = f"trap '' HUP TERM; (setsid sleep {mark} &); echo ready; sleep {mark}"
    left = shell(run, stubborn).until(b"ready")
    eventually(lambda: len(sleepers(mark)) == 2)
    left.close()
    eventually(lambda: not sleepers(mark))

    lasting = shell(run, stubborn).until(b"ready")
    (run.folder.work / "go").touch()
    assert (run.finish().exit_code, run.finish().leftovers, sleepers(mark)) == (0, 0, [])
    with pytest.raises(Conflict, match="replica is ending"):
        lasting.until()
    assert run.backend.open_terminal(run.key, "worker-0") is None


def test_a_shell_counts_against_the_memory_limit(rig, any_inputs, shell):
    run = rig.start("sleep 1000", any_inputs, memory_bytes=100 * 2**20)
    shell(run, ["python", "-c", "import time; held = b'x' * (200 * 2**20); time.sleep(1000)"])
    assert run.finish().ending is Ending.OUT_OF_MEMORY


def test_a_shell_that_is_not_read_does_not_hold_up_a_stop(rig, any_inputs, shell):
    run = rig.start("sleep 1000", any_inputs, grace_period="1h")
    shell(run, "trap '' TERM; cat /dev/zero").until(b"\0")
    assert run.stop().ending is Ending.INTERRUPTED


def test_a_confined_job_cannot_look_into_the_process_behind_a_shell(request, shell, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "canary")
    rig = request.getfixturevalue("rig")
    looking = shell(
        rig.start("sleep 1000", rig.confined()), "cat /proc/$PPID/{environ,maps,status}; ls -l /proc/$PPID/fd/"
    )
    looking.until()
    assert b"canary" not in looking.printed and b"socket:" not in looking.printed and b"[heap]" not in looking.printed
    assert b"CapPrm:\t0000000000000000" in looking.printed
