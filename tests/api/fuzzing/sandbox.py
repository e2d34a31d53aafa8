"""Where the fuzzer and its server run: no network but a loopback, one folder to write to, and no privileges."""

import os
import secrets
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest

import trainshed
from tests.databases import SERVER_URL
from tests.harness import ROOT

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd", "/etc/group", "/etc/ld.so.cache")
#: With these, a name is never asked of a name server.
_NAMES = {"nsswitch.conf": "hosts: files\n", "hosts": "127.0.0.1 localhost\n"}


def confined(bwrap, folder):
    """The start of a command line, and its whole environment. No process outlives that command."""
    software = (*_SYSTEM, sys.prefix, sys.base_prefix, ROOT / "tests", Path(trainshed.__file__).parent)
    argv = [bwrap, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    argv += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    argv += [word for path in software for word in ("--ro-bind-try", path, path)]
    for name, content in _NAMES.items():
        (folder / name).write_text(content)
        argv += ["--ro-bind", folder / name, f"/etc/{name}"]
    env = {
        "PATH": os.defpath,
        "PYTHONPATH": str(ROOT),
        "PYTHONHASHSEED": "0",
        "HOME": str(folder),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "TRAINSHED_ENGINE_DIR": str(folder / "no-engine"),
        "TRAINSHED_CONTAINER_ENGINE": "none",
        "TRAINSHED_ALLOW_UNCONFINED": "true",  # there can be no sandbox within this one
    }
    if SERVER_URL:
        argv += ["--ro-bind", _postgresql_socket(folder), "/postgresql/.s.PGSQL.5432"]
        env |= {"TEST_POSTGRESQL_URL": f"postgresql://{_plain_role()}@", "PGHOST": "/postgresql"}
    return [*argv, "--bind", folder, folder, "--chdir", folder, "--remount-ro", "/"], env


def require_confinement(folder):
    """From within, by looking and not by trying."""
    assert [name for name, about in psutil.net_if_stats().items() if about.isup] == ["lo"]
    assert "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text()
    assert Path("/etc/nsswitch.conf").read_text() == _NAMES["nsswitch.conf"]
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    writable = {path for _, path, _, options, *_ in mounts if "rw" in options.split(",")}
    assert {path for path in writable if not path.startswith("/dev")} == {"/tmp", str(folder)}


def attempts_to_leave():
    """The kernel counts what was addressed to anywhere but the loopback."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def _postgresql_socket(folder):
    if "TEST_POSTGRESQL_CONTROL" not in os.environ:
        pytest.skip("only the PostgreSQL of tests/with_postgresql.sh has a socket that the sandbox can be given")
    path = Path(os.environ["TEST_POSTGRESQL_CONTROL"]).with_name(f".s.PGSQL.{urlsplit(SERVER_URL).port}")
    os.link(path, folder / "postgresql")  # its own folder may be another user's, whom the sandbox does not know
    return folder / "postgresql"


def _plain_role():
    """Its name and password. A superuser could have PostgreSQL, which is outside, run a program."""
    name, password = f"fuzz_{secrets.token_hex(6)}", secrets.token_hex(16)
    with psycopg.connect(f"{SERVER_URL}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN CREATEDB PASSWORD '{password}'")
    return f"{name}:{password}"
