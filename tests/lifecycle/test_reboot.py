"""The machine goes down under a server and its jobs. Each boot is a process namespace with a boot id of its own."""

import json
import socket
import subprocess
import uuid
from contextlib import contextmanager

import psutil
import pytest

from tests.harness import TRAINSHED, Colleague, Site, eventually, is_alive
from trainshed.backends.local.spawning import is_supervisor

pytestmark = pytest.mark.slow

#: Takes every process id up to $1, before the server starts.
SQUAT = 'while [ "${last:-0}" -lt "$1" ]; do sleep 1000 & last=$!; done; shift; exec "$@"'


@contextmanager
def booted(site, *, taken_up_to=0):
    """The ids in this home's `server.json` mean nothing outside the namespace, so `site` must not stop this server."""
    boot_id = site.cwd / f"boot-{uuid.uuid4()}"
    boot_id.write_text(boot_id.name)
    bwrap = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--die-with-parent", "--proc", "/proc"]
    bwrap += ["--ro-bind", str(boot_id), "/proc/sys/kernel/random/boot_id"]
    server = [*TRAINSHED, "server", "run", "--port=0", "--cpus=2"]
    with subprocess.Popen([*bwrap, "sh", "-c", SQUAT, "sh", str(taken_up_to), *server], env=site.env) as machine:
        try:
            address = eventually(lambda: site.address)
            yield Colleague(address.url, address.token, "default"), psutil.Process(machine.pid)
        finally:
            everything = psutil.Process(machine.pid).children(recursive=True)
            machine.kill()
            eventually(lambda: not any(is_alive(process.pid) for process in everything))


def start_gang(user):
    script = "trap 'exit 0' TERM; echo $$; [ $TRAINSHED_ATTEMPT = 2 ] || { sleep 999 & wait; }"
    job = user.submit(script, replicas=2, retries=0)
    eventually(lambda: len(user.lines(job)) == 2 and user.status(job) == "running")
    return job


def assert_run_again(user, job):
    assert user.finish(job).status == "succeeded"
    assert [attempt.end_reason for attempt in user.client.jobs.attempts(job.id).items] == ["node_lost", "completed"]


def test_after_a_power_cut_the_job_is_queued_again_though_others_have_its_process_ids(tmp_path, program):
    program("bwrap")
    site = Site(tmp_path)
    with booted(site) as (user, _):
        job, waiting = start_gang(user), user.submit("true")
        highest = max(site.address.pid, *(int(line.split()[-1]) for line in user.lines(job)))
    assert site.address is None
    with booted(site, taken_up_to=highest) as (user, machine):
        assert_run_again(user, job)
        assert user.finish(waiting).status == "succeeded"
        squatters = [each for each in machine.children(recursive=True) if each.name() == "sleep"]
        assert [is_alive(each.pid) for each in squatters] == [True] * (highest - 2)  # 1 is bwrap and 2 the server


def test_an_orderly_shutdown_is_not_taken_for_the_jobs_fault(tmp_path, program):
    program("bwrap")
    site = Site(tmp_path)
    with booted(site) as (user, machine):
        job = start_gang(user)
        (init,) = machine.children()
        (server,) = (each for each in init.children() if "server" in each.cmdline())
        (spawner,) = (each for each in server.children() if is_supervisor(each.cmdline(), site.home.jobs))
        supervisors = spawner.children()
        commands = [command for supervisor in supervisors for command in supervisor.children()]
        states = list((site.home.jobs / job.id).rglob("state.json"))
        # An unfinished request keeps the server, and with it the machine, up while the job's processes end.
        with socket.create_connection(("127.0.0.1", int(site.address.url.rpartition(":")[2]))) as request:
            headers = f"Host: x\r\nAuthorization: Bearer {user.token}\r\nContent-Length: 9"
            request.sendall(f"PUT /api/v1/blobs/sha256:{'0' * 64} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            eventually(lambda: list(site.home.blobs.rglob("*.draft")))
            for supervisor in supervisors:  # so that the commands are the quickest to react
                supervisor.suspend()
            for process in (server, *supervisors, *commands):
                process.terminate()
            eventually(lambda: not any(is_alive(command.pid) for command in commands))
            for supervisor in supervisors:
                supervisor.resume()
            eventually(lambda: not is_alive(server.pid))
        assert [json.loads(state.read_text())["interrupted"] for state in states] == [True, True]
    with booted(site) as (user, _):
        assert_run_again(user, job)
