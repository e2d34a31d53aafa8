"""The real API over loopback, inside the test's process, with a new home for each test and a clock that it moves."""

import socket
import threading
import time
from contextlib import ExitStack

import httpx
import pytest
import uvicorn
from argon2 import PasswordHasher, profiles

from trainshed import Client
from trainshed.api.app import create_app
from trainshed.home import Home
from trainshed.server import open_platform
from trainshed.services.accounts import set_up_owner
from trainshed.settings import Settings


class Shed:
    """It starts with the tenants `red` and `blue`."""

    def __init__(self, url, folder, stack):
        self.url = url
        self.now = time.time()
        self._stack = stack
        home = Home(folder)
        home.create()
        settings = Settings(cpus=1, gpus=0, trusted_proxies="127.0.0.1")
        self.ctx, _ = stack.enter_context(open_platform(home, settings, lambda: self.now))
        self.owner_token = set_up_owner(self.ctx)
        self.admin = self.client(self.owner_token)

    def client(self, token, **options):
        return self._stack.enter_context(Client(self.url, token, **options))

    def user(self, name, role="member", tenant="red"):
        return self.client(self.admin.users.create(name, tenant=tenant, role=role).token)

    def request(self, method, path, token=None, headers=None, **options):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        url = f"{self.url}/api/v1{path}"
        return httpx.request(method, url, headers=headers, trust_env=False, verify=False, timeout=60, **options)

    def log_in(self, address=None, **credentials):
        headers = {"X-Forwarded-For": address} if address else {}
        return self.request("POST", "/login", headers=headers, json=credentials)

    def works(self, token):
        return {200: True, 401: False}[self.request("GET", "/whoami", token).status_code]

    def stored_bytes(self):
        return b"".join(file.read_bytes() for file in self.ctx.home.path.iterdir() if file.is_file())


@pytest.fixture(scope="session")
def _api():
    app = create_app(None)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False))
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield app, f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def shed(_api, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    # The real cost is there to slow guesses down, and would do the same to these tests.
    monkeypatch.setattr("trainshed.services.credentials._HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST))
    app, url = _api
    with ExitStack() as stack:
        shed = Shed(url, tmp_path / "home", stack)
        app.state.ctx = shed.ctx
        for tenant in ("red", "blue"):
            shed.admin.tenants.create(tenant)
        yield shed
