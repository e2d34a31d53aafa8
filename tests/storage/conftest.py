from contextlib import closing

import pytest

from tests.harness import Site
from tests.storage.relay import Relay


@pytest.fixture(scope="session")
def _storage_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("storage"))
    site.env["TRAINSHED_UPLOAD_INTERVAL"] = "0.2s"
    yield site.start("--cpus=64")
    site.close()


@pytest.fixture
def site(_storage_site, tmp_path):
    """As elsewhere, but it looks at outputs five times a second."""
    yield from _storage_site.lend(tmp_path)


@pytest.fixture
def relay(minio):
    with closing(Relay(minio)) as relay:
        yield relay


@pytest.fixture
def s3(site, bucket, relay):
    """The address of `bucket`, which the default tenant reaches through `relay`."""
    bucket.register(site, endpoint=relay.endpoint)
    yield f"s3://{bucket.name}"
    relay.behave()


@pytest.fixture
def host(site, tmp_path):
    """A writable host storage of the default tenant's: its address, and its folder."""
    name, folder = tmp_path.name.replace("_", "-"), tmp_path / "storage"
    folder.mkdir()
    site.client.storages.create(name, path=str(folder), tenants=["default"])
    return f"storage://{name}", folder
