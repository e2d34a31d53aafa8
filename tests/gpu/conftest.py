"""These need an NVIDIA card that nothing else uses, and must run in one process: `make test-gpu`."""

import pytest

from tests.harness import Site
from trainshed.backends.local.gpus import read_driver


@pytest.fixture(scope="session")
def gpu_site(tmp_path_factory):
    """A server with one real card. Its flavor `slice` lets several jobs share that."""
    if not read_driver().cards:
        pytest.skip("there is no NVIDIA card")
    site = Site(tmp_path_factory.mktemp("gpu")).start("--gpus=1")
    site.client.flavors.create("slice", cpu=1, gpu=1, gpu_compute_percent=10, gpu_memory_percent=10)
    yield site
    site.close()


@pytest.fixture
def site(gpu_site):
    yield gpu_site
    gpu_site.stop_jobs()


@pytest.fixture(scope="session")
def torch_environment(gpu_site, engine_python):
    gpu_site.client.environments.create("torch", path=str(engine_python.parents[1]))
    return "torch"
