"""Tests run on SQLite, or each on a new database of the PostgreSQL server that TEST_POSTGRESQL_URL names."""

import os
import secrets
import subprocess
from pathlib import Path
from subprocess import PIPE

import psycopg
import pytest

SERVER_URL = os.environ.get("TEST_POSTGRESQL_URL")


def new_database_url(server_url=SERVER_URL):
    """None for SQLite."""
    if not server_url:
        return None
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}"


class OwnPostgreSQL:
    """A server that a test may stop."""

    def __init__(self):
        report = 'echo "$TEST_POSTGRESQL_URL"; echo "$TEST_POSTGRESQL_CONTROL"; cat'
        script = Path(__file__).with_name("with_postgresql.sh")
        self._holder = subprocess.Popen([script, "sh", "-c", report], stdin=PIPE, stdout=PIPE, text=True)
        self.url, self._control = (self._holder.stdout.readline().strip() for _ in range(2))
        if not self._control:
            self.close()
            (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed")

    def control(self, verb):
        subprocess.run([self._control, verb], check=True, stdin=subprocess.DEVNULL)

    def close(self):
        self._holder.stdin.close()
        self._holder.wait()
        self._holder.stdout.close()
