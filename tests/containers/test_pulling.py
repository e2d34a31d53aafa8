"""Pulls from a real registry that demands a password."""

import base64
import contextlib
import json
import socket
import threading
from dataclasses import replace

import psutil
import pytest

from tests.harness import eventually
from trainshed.backends.protocol import Ending
from trainshed.launch.model import Image

pytestmark = [pytest.mark.containers, pytest.mark.slow]


@pytest.fixture
def remote(registry, image_address):
    return Image(image_address, credentials=registry.credentials, insecure=True)


@pytest.fixture
def gate(registry):
    """Stands before the registry. It leaves connections unanswered, or drops them, until it is opened."""

    class Gate:
        listener = socket.create_server(("127.0.0.1", 0))
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        state, waiting = "silent", []

    def copy(source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client = Gate.listener.accept()[0]
                if Gate.state == "silent":
                    Gate.waiting.append(client)
                elif Gate.state == "dropping":
                    client.close()
                else:
                    behind = socket.create_connection(tuple(registry.host.split(":")))
                    for ends in ((client.dup(), behind), (behind.dup(), client)):
                        threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    yield Gate
    Gate.listener.shutdown(socket.SHUT_RDWR)
    for each in (Gate.listener, *Gate.waiting):
        each.close()


def failure(rig, image):
    seen = rig.start("true", rig.confined(image=image)).finish()
    assert seen.ending is Ending.START_FAILED
    return seen.detail


def test_a_gang_pulls_and_a_copy_on_the_machine_opens_it_to_nobody(rig, remote):
    run = rig.start("echo rank $RANK", rig.confined(image=remote), replicas=2)
    assert run.output() == "rank 0\nrank 1\n"
    assert all([line.split()[0] for line in seen.progress] == ["Pulling", "Pulled"] for seen in run.observe())

    assert "refuses the credentials" in failure(rig, replace(remote, credentials=("ada", "wrong")))
    local = rig.start("true", rig.confined(image=replace(remote, credentials=None, may_use_local=True))).finish()
    assert local.exit_code == 0 and "already on this machine" in local.progress[0]


def test_the_logins_of_the_servers_user_are_not_the_jobs(request, remote, registry, tmp_path, monkeypatch):
    login = {"auth": base64.b64encode(":".join(registry.credentials).encode()).decode()}
    (tmp_path / "config.json").write_text(json.dumps({"auths": {registry.host: login}}))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "config.json"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert "`registry_secret`" in failure(request.getfixturevalue("rig"), replace(remote, credentials=None))


def test_a_failed_pull_gives_the_registrys_cause_and_the_fix(rig, remote):
    detail = failure(rig, replace(remote, address=remote.address + "0"))
    assert "manifest unknown" in detail and "Check the image's name and version" in detail
    for address in ("python:3.12", "team/python:1", "docker-archive:/tmp/image.tar", "--help"):
        assert "not a whole image address" in failure(rig, replace(remote, address=address))


def test_plain_http_is_not_used_unasked(rig, not_docker, remote):
    assert "mark the registry as insecure" in failure(rig, replace(remote, insecure=False))


def test_a_pull_shows_no_password_and_stops_when_told(rig, remote, registry, gate):
    image = replace(remote, address=remote.address.replace(registry.host, gate.host))
    run = rig.start("touch ran", rig.confined(image=image), grace_period="1h")
    eventually(lambda: gate.waiting)
    (pull,) = [each for each in psutil.Process().children(recursive=True) if "pull" in each.cmdline()]
    forms = [registry.credentials[1].encode(), base64.b64encode(":".join(registry.credentials).encode())]
    files = [path.read_bytes() for path in rig.home.path.rglob("*") if not path.is_symlink() and path.is_file()]
    assert not any(form in text for form in forms for text in (*files, repr((pull.cmdline(), pull.environ())).encode()))
    assert (run.stop().ending, run.finish().started_at) == (Ending.INTERRUPTED, None)
    assert not pull.is_running() and len(run.finish().progress) == 1


def test_a_pull_that_stalls_is_given_up(rig, remote, registry, gate):
    image = replace(remote, address=remote.address.replace(registry.host, gate.host), pull_timeout_seconds=1)
    assert "had not arrived after 1s" in failure(rig, image)


def test_a_pull_that_breaks_off_is_tried_again(rig, remote, registry, gate):
    gate.state = "dropping"
    run = rig.start(
        "true", rig.confined(image=replace(remote, address=remote.address.replace(registry.host, gate.host)))
    )
    eventually(lambda: run.observe()[0].progress[1:] or run.observe()[0].ending)
    assert "tried again" in run.observe()[0].progress[-1], run.observe()
    gate.state = "open"
    run.output()
