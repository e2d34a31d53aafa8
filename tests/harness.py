"""A real server in a process of its own, and ways to use it as a user would."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

from trainshed import Client
from trainshed.home import Home

ROOT = Path(__file__).parent.parent
TRAINSHED = [sys.executable, "-m", "trainshed"]


def eventually(condition, seconds=60):
    """Returns the condition's first true value. The limit only keeps a broken test from hanging."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never became true"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def until_exists(path):
    """Shell text that waits for the test's go-ahead."""
    return f"until [ -e '{path}' ]; do sleep 0.02; done"


class Site:
    """One home. Its server runs only once `start` is called, or a command has started it."""

    def __init__(self, folder, command=TRAINSHED):
        self.home = Home(folder / "home")
        self.cwd = folder / "project"
        self.cwd.mkdir(parents=True)
        self.command = command
        self.env = {**os.environ, "TRAINSHED_HOME": str(self.home.path)}
        self.client = Client(home=self.home.path)

    @property
    def address(self):
        return self.home.find_server()

    def start(self, *flags):
        self.cli("server", "start", "--port=0", *flags)
        return self

    def kill(self):
        os.kill(self.address.pid, signal.SIGKILL)
        eventually(lambda: not self.home.is_claimed())

    def close(self):
        if self.address is not None:
            jobs = self.client.jobs.list(status=["queued", "starting", "running", "stopping"], limit=1000).items
            for job in jobs:
                self.client.jobs.stop(job.id)
            for job in jobs:
                self.client.jobs.wait(job.id, timeout_seconds=10)
            self.cli("server", "stop")
        self.client.close()

    def popen(self, *arguments, cwd=None, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
        argv = [*self.command, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=cwd or self.cwd, env=self.env | (env or {}), **options)

    def cli(self, *arguments, code=0, **options):
        process = self.popen(*arguments, **options)
        out, err = process.communicate()
        assert process.returncode == code, f"exit code {process.returncode}\n{out[-3000:]}\n{err[-3000:]}"
        assert "Traceback" not in err
        assert "TRAINSHED_DEBUG" not in err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def json(self, *arguments, **options):
        return strict_json(self.cli(*arguments, "--json", **options).stdout)

    def http(self, **headers):
        headers = {"Authorization": f"Bearer {self.address.token}"} | headers
        return httpx.Client(base_url=f"{self.address.url}/api/v1", headers=headers, trust_env=False, timeout=60)

    def submit(self, command, **fields):
        return self.client.jobs.create({"kind": "training", "command": command, **fields})

    def finish(self, job):
        job = self.client.jobs.wait(job.id, timeout_seconds=170)
        assert job.ended, f"the job is still {job.status}"
        return job

    def run(self, command, **fields):
        return self.finish(self.submit(command, **fields))

    def lines(self, job, **selection):
        return list(self.client.logs.lines(job.id, **selection))

    def status(self, job):
        return self.client.jobs.get(job.id).status

    def events(self, job):
        return self.client.jobs.events(job.id).items
