"""A real MinIO on loopback. `.ci/run` installs it into the user's cache folder."""

import secrets
import socket
import subprocess
from contextlib import contextmanager
from datetime import timedelta

import httpx
import pytest
from obstore.store import S3Store

from tests.harness import FETCHED, eventually

INSTALLED = FETCHED / "minio/bin/minio"


class Bucket:
    def __init__(self, minio, name):
        self.minio, self.name = minio, name
        #: What `storages.create` needs.
        self.settings = {"endpoint": minio.endpoint, "bucket": name, **minio.keys}
        self.store = S3Store(
            name,
            endpoint=minio.endpoint,
            access_key_id=minio.keys["access_key"],
            secret_access_key=minio.keys["secret_key"],
            client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
        )

    def put(self, objects):
        for key, content in objects.items():
            self.store.put(key, content.encode() if isinstance(content, str) else content)

    def contents(self, prefix=""):
        keys = [meta["path"] for page in self.store.list() for meta in page if meta["path"].startswith(prefix)]
        return {key.removeprefix(prefix): bytes(self.store.get(key).bytes()) for key in keys}

    def register(self, site, tenants=("default",), **settings):
        """As a storage with the bucket's name."""
        return site.client.storages.create(self.name, tenants=list(tenants), **self.settings | settings)


class Minio:
    def __init__(self, folder, port):
        self.data, self.port, self.endpoint = folder / "data", port, f"http://127.0.0.1:{port}"
        self.keys = {"access_key": f"id{secrets.token_hex(8)}", "secret_key": secrets.token_hex(16)}

    def bucket(self):
        name = f"bucket-{secrets.token_hex(4)}"
        (self.data / name).mkdir()  # on one drive, a folder is a bucket
        return Bucket(self, name)

    def is_ready(self):
        try:
            return httpx.get(f"{self.endpoint}/minio/health/cluster", trust_env=False).is_success
        except httpx.TransportError:
            return False


@contextmanager
def running_minio(executable, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        minio = Minio(folder, free.getsockname()[1])
    env = {"MINIO_ROOT_USER": minio.keys["access_key"], "MINIO_ROOT_PASSWORD": minio.keys["secret_key"]}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "HOME": str(folder)}
    argv = [executable, "server", "--address", f"127.0.0.1:{minio.port}", "--certs-dir", folder / "certs", minio.data]
    with open(folder / "minio.log", "wb") as log, subprocess.Popen(argv, env=env, stdout=log, stderr=log) as process:
        try:
            eventually(lambda: process.poll() is not None or minio.is_ready())
            assert process.poll() is None, (folder / "minio.log").read_text()
            minio.pid = process.pid
            yield minio
        finally:
            process.kill()


@pytest.fixture(scope="session")
def minio(program, tmp_path_factory):
    with running_minio(INSTALLED if INSTALLED.exists() else program("minio"), tmp_path_factory.mktemp("minio")) as it:
        yield it


@pytest.fixture
def bucket(minio):
    """A new, empty one."""
    return minio.bucket()
