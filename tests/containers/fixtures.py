"""Images, a registry and the engine, for any test. Only `podman` needs tests/containers/with_podman.sh around it."""

import itertools
import os
from contextlib import closing

import pytest

from tests.containers.images import layer, system_layer, write_archive
from tests.containers.registry import Registry
from trainshed.launch.model import Image


@pytest.fixture(scope="session")
def podman(program):
    """Mark such a test `containers` too, so that `make test-containers` runs it and plain pytest does not."""
    if not os.environ.get("TEST_CONTAINERS"):
        pytest.fail("podman is run only under tests/containers/with_podman.sh. Mark the test `containers`.")
    return program(os.environ["TRAINSHED_CONTAINER_ENGINE"])


@pytest.fixture(scope="session")
def build_image(tmp_path_factory):
    """Makes an Archive of bash and Python. `files` and `owner` are as for `layer`, the rest as for `write_archive`."""
    folder, numbers = tmp_path_factory.mktemp("images"), itertools.count()
    system = system_layer(*filter(None, [os.environ.get("TEST_IMAGE_PYTHON")]))

    def build(files=None, owner=(0, 0), **config):
        layers = [system, layer(files, owner)] if files else [system]
        return write_archive(folder / f"{next(numbers)}.tar", layers, **config)

    return build


@pytest.fixture(scope="session")
def image_archive(build_image):
    return build_image()


@pytest.fixture(scope="session")
def registry(program, tmp_path_factory):
    program("docker-registry"), program("htpasswd")
    with closing(Registry(tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture(scope="session")
def image_address(registry, image_archive):
    """Pulling it takes `registry.credentials`, and plain HTTP."""
    return registry.push(image_archive, "team/python")


@pytest.fixture(scope="session")
def image(podman, image_archive):
    """For `Launch.image` and `Inputs.image`."""
    return as_image(image_archive)


def as_image(archive):
    return Image(archive.id, archive=archive.path)
