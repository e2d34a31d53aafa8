import contextlib
import fcntl
import json
import shutil
import signal
import socket
import stat

import pytest

from tests.harness import eventually, is_alive, until_exists
from trainshed.settings import USUAL_PORT

pytestmark = pytest.mark.slow


def test_start_status_and_stop(own_site):
    site = own_site
    assert site.json("server", "status", code=1)["running"] is False
    started = site.json("server", "start", "--port", "0", "--cpus", "3", "--memory", "1Gi", "--gpus", "2")
    file = site.home.path / "server.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert json.loads(file.read_text()) == {"url": started["url"], "pid": started["pid"], "token": site.address.token}
    (node,) = site.client.whoami().nodes
    assert (node.cpu, node.memory_bytes, node.gpu) == (3, 2**30, 2)
    assert "server stop" in site.cli("server", "start", "--cpus", "4", code=1).stderr
    assert "already running" in site.cli("server", "run", "--port", "0", code=1).stderr

    job = site.submit(f"echo $$; {until_exists(site.cwd / 'go')}")
    (pid,) = eventually(lambda: site.lines(job))
    site.cli("server", "stop")
    assert (file.exists(), is_alive(pid)) == (False, True)
    (site.cwd / "go").touch()
    site.cli("job", "wait", job.id)
    assert site.home.server_log.read_text() == ""


def test_the_foreground_server_ends_cleanly_on_ctrl_c(own_site):
    server = own_site.popen("server", "run", "--port", "0")
    assert "running at http://127.0.0.1:" in server.stdout.readline()
    assert own_site.run("true").status == "succeeded"
    server.send_signal(signal.SIGINT)
    assert (server.communicate(), server.returncode) == (("", ""), 0)


def test_commands_that_start_a_server_at_once_share_one(own_site):
    commands = [own_site.popen("run", "--json", "true") for _ in range(3)]
    assert [json.loads(command.communicate()[0])["status"] for command in commands] == ["succeeded"] * 3
    assert len(own_site.client.jobs.list().items) == 3


def test_a_killed_servers_address_is_not_trusted_and_its_flags_are_kept(own_site):
    old = own_site.start("--gpus=3").address
    own_site.kill()
    assert own_site.json("job", "list")["items"] == []
    assert own_site.address.pid != old.pid
    assert own_site.client.whoami().nodes[0].gpu == 3


def test_a_server_stays_findable_or_ends(own_site):
    address = own_site.start().address
    (own_site.home.path / "server.json").unlink()
    assert eventually(lambda: own_site.address) == address
    shutil.rmtree(own_site.home.path)
    eventually(lambda: not is_alive(address.pid))


def test_a_taken_port_is_named_or_passed_over(own_site):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        for command in ("run", "start"):
            assert (
                f"Port {port} on 127.0.0.1 is taken" in own_site.cli("server", command, "--port", port, code=1).stderr
            )
    assert not (own_site.home.path / "server.json").exists()

    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with contextlib.suppress(OSError):  # another server has it, which serves as well
            holder.bind(("127.0.0.1", USUAL_PORT))
            holder.listen()
        assert own_site.json("server", "start")["running"]
        assert own_site.client.whoami().user == "admin"


def test_settings_come_from_flags_then_variables_then_the_file(own_site):
    site = own_site
    (site.cwd / "server.yaml").write_text("cpus: 5\ngpus: 5\nmemory: 5Gi\nmax_code_size: 1Ki\n")
    env = {"TRAINSHED_CPUS": "6", "TRAINSHED_GPUS": "6"}
    site.cli("server", "start", "--port=0", "--config", "server.yaml", "--cpus", "7", env=env)
    (node,) = site.client.whoami().nodes
    assert (node.cpu, node.gpu, node.memory_bytes) == (7, 6, 5 * 2**30)

    (site.cwd / "weights.pt").write_bytes(bytes(2048))
    assert "weights.pt (2 KiB)" in site.cli("run", "--snapshot", "true", code=2).stderr


def test_a_wrong_setting_in_the_home_is_reported_by_the_command_that_starts_the_server(own_site):
    own_site.home.create()
    own_site.home.config_file.write_text("prot: 1\n")
    assert "Did you mean 'port'?" in own_site.cli("job", "list", code=2).stderr


def test_a_killed_servers_address_is_not_taken_for_that_of_the_next(own_site):
    own_site.start().kill()
    with open(own_site.home.path / "server.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # as the next one does, just before it removes server.json
        assert own_site.home.is_claimed()
        assert own_site.address is None
