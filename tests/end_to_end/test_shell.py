"""`job shell`, through the CLI and the SDK."""

import fcntl
import os
import pty
import select
import struct
import termios

import psutil
import pytest

from tests.harness import eventually
from trainshed.spec.errors import Conflict, Forbidden, NotFound, Unauthorized

pytestmark = pytest.mark.slow


def running(user, command="sleep 1000", **fields):
    job = user.submit(command, **fields)
    eventually(lambda: user.status(job) == "running")
    return job


def test_a_command_gets_pipes_and_gives_its_exit_code(site):
    job = running(site, name="two-of-them", replicas=2, env={"GREETING": "hello"})
    script = "echo $GREETING $RANK; cat >&2; exit 5"
    result = site.cli("job", "shell", job.id, "--replica=worker-1", "--", "bash", "-c", script, input="训练\n", code=5)
    assert (result.stdout, result.stderr) == ("hello 1\n", "训练\n")
    assert site.cli("job", "shell", job.id, input="echo $RANK").stdout == "0\n"
    reply = site.cli("job", "shell", "--job", "two-of-them", "--json", "--", "echo", "--json").stdout
    assert '"output": "--json\\n"' in reply and '"replica": "worker-0"' in reply
    assert "Command not found: 'nope'" in site.cli("job", "shell", job.id, "--", "nope", code=2).stderr
    with pytest.raises(NotFound, match="It has worker-0, worker-1"):
        site.client.shells.run(job.id, ["true"], replica="worker-2")
    with site.client.shells.open(job.id) as shell:
        site.client.jobs.stop(job.id)
        with pytest.raises(Conflict, match="replica is ending"):
            list(shell.read())
    assert site.finish(job).status == "stopped"
    with pytest.raises(Conflict, match="is stopped"):
        site.client.shells.open(job.id)


def test_a_terminal_is_raw_follows_the_window_and_is_put_back(site):
    job, (ours, theirs), shown = running(site), pty.openpty(), bytearray()

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 2**16))
        return text in shown

    resize(12, 99)
    before = termios.tcgetattr(theirs)
    script = "trap 'stty size' WINCH; trap 'exit 42' INT; stty size; while :; do sleep 0.05; done"
    cli = site.popen("job", "shell", job.id, "--", "bash", "-c", script, stdin=theirs, stdout=theirs, stderr=theirs)
    eventually(lambda: shows(b"12 99"))
    resize(30, 120)
    eventually(lambda: shows(b"30 120"))
    os.write(ours, b"\x03")
    assert cli.wait() == 42 and termios.tcgetattr(theirs) == before


def test_a_killed_client_leaves_no_process(site):
    job = running(site)
    cli = site.popen("job", "shell", job.id, "--", "bash", "-c", "setsid sleep 1000 & echo $!; wait")
    left = psutil.Process(int(cli.stdout.readline()))
    cli.kill()
    cli.communicate()
    eventually(lambda: not left.is_running())
    assert site.status(job) == "running"


def test_only_the_owner_and_administrators_get_one_and_it_is_audited(site, program):
    program("bwrap")
    owner = site.colleague()
    owner.client.secrets.set("key", "a secret value")
    job = running(owner, secrets={"KEY": "key"})
    script = ["bash", "-c", f"echo $KEY; test -e {site.home.path}/server.json"]
    for user in (owner, site):
        result = user.client.shells.run(job.id, script)
        assert (result.output, result.exit_code) == (b"a secret value\n", 1)
    for role in ("viewer", "member", "manager"):
        with pytest.raises(Forbidden):
            site.colleague(tenant=owner.tenant, role=role).client.shells.open(job.id)
    name = owner.client.whoami().user
    entries = [entry for entry in site.client.audit.list(action="job.shell").items if entry.subject == job.id]
    assert [(entry.user, entry.detail) for entry in entries] == [("admin", "worker-0"), (name, "worker-0")]

    with owner.client.shells.open(job.id) as shell:
        site.client.users.disable(name)
        with pytest.raises(Unauthorized):
            list(shell.read())
