"""A real server in a process of its own, and ways to use it as a user would."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
from sqlalchemy import NullPool, create_engine

from tests.databases import new_database_url
from trainshed import Client
from trainshed.client.local_server import stop_server
from trainshed.db.schema import METADATA
from trainshed.home import Home

ROOT = Path(__file__).parent.parent
#: Programs and environments that are fetched once for the tests.
FETCHED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trainshed-tests")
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


def stored_files(folder):
    """Contents by path. The server may be removing an ended job's scratch space meanwhile."""
    files = {}
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                files[path] = path.read_bytes()
    return files


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def until_exists(path):
    """Shell text that waits for the test's go-ahead."""
    return f"until [ -e '{path}' ]; do sleep 0.02; done"


class User:
    """Submits and watches jobs with `self.client`."""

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


class Colleague(User):
    """Someone other than the owner, who has a token and not the home."""

    def __init__(self, url, token, tenant):
        self.client, self.token, self.tenant = Client(url, token), token, tenant
        self.env = {"TRAINSHED_URL": url, "TRAINSHED_TOKEN": token}


class Site(User):
    """One home. Its server runs only once `start` is called, or a command has started it."""

    def __init__(self, folder, command=TRAINSHED):
        self.home = Home(folder / "home")
        self.cwd = folder / "project"
        self.cwd.mkdir(parents=True)
        self.command = command
        self.env = {**os.environ, "TRAINSHED_HOME": str(self.home.path)}
        self.database_url = new_database_url()
        if self.database_url:
            self.home.create()
            self.home.config_file.write_text(f"database_url: {self.database_url}\n")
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

    def stop_jobs(self):
        jobs = self.client.jobs.list(status=["queued", "starting", "running", "stopping"], limit=1000).items
        for job in jobs:
            self.client.jobs.stop(job.id, force=True)
        for job in jobs:
            self.client.jobs.wait(job.id, timeout_seconds=10)

    def lend(self, folder):
        """For a fixture that gives this server to one test after another, each with an empty project folder."""
        self.cwd = folder / "project"
        self.cwd.mkdir()
        yield self
        self.stop_jobs()

    def close(self):
        if self.address is not None:
            self.stop_jobs()
            stop_server(self.home)
        self.client.close()

    def popen(self, *arguments, cwd=None, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
        argv = [*self.command, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=cwd or self.cwd, env=self.env | (env or {}), **options)

    def cli(self, *arguments, code=0, input=None, **options):
        process = self.popen(*arguments, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(input)
        assert process.returncode == code, f"exit code {process.returncode}\n{out[-3000:]}\n{err[-3000:]}"
        assert "Traceback" not in err
        assert "TRAINSHED_DEBUG" not in err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def json(self, *arguments, **options):
        return strict_json(self.cli(*arguments, "--json", **options).stdout)

    def http(self, **headers):
        headers = {"Authorization": f"Bearer {self.address.token}"} | headers
        return httpx.Client(base_url=f"{self.address.url}/api/v1", headers=headers, trust_env=False, timeout=60)

    def colleague(self, role="member", tenant=None, name=None):
        """In a new tenant, unless one is named."""
        tenant = tenant or f"team-{secrets.token_hex(3)}"
        if tenant not in {each.name for each in self.client.tenants.list().items}:
            self.client.tenants.create(tenant)
        user = self.client.users.create(name or f"user-{secrets.token_hex(3)}", tenant=tenant, role=role)
        return Colleague(self.address.url, user.token, tenant)

    def database_text(self):
        """Every field of every row."""
        url = self.database_url or f"sqlite:///{self.home.database_file}"
        engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
        with engine.connect() as connection:
            return repr([connection.execute(table.select()).all() for table in METADATA.sorted_tables])
