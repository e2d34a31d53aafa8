"""Fixtures for tests of the Kubernetes back end. All but `recorded` need the mark `cluster`."""

from contextlib import ExitStack
from functools import cache

import pytest
from ruamel.yaml import YAML

from tests.cluster.builders import ENGINE_IMAGE


@pytest.fixture(scope="session")
def cluster(shared):
    from tests.cluster.cluster import Cluster

    return Cluster(shared)


@pytest.fixture(scope="session")
def _common_kube(cluster):
    with cluster.running_site(engine_image=ENGINE_IMAGE) as site:
        yield site


@pytest.fixture
def kube(_common_kube, tmp_path):
    """A running server on the cluster that other tests use too, and an empty project folder."""
    yield from _common_kube.lend(tmp_path)


@pytest.fixture
def own_kube(cluster):
    """Starts a server of the test's own, with changes to its `kubernetes` settings."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(cluster.running_site(**changes))


@pytest.fixture(scope="session")
def recorded(shared):
    """Objects as a real Volcano left them: of the moment `waiting` or `finished`, by kind and the start of the name."""

    @cache
    def read(moment):
        documents = YAML(typ="safe").load_all(shared / f"cluster/volcano/recorded/podgroup-{moment}.yaml")
        return [item for document in documents for item in document.get("items", [document])]

    def find(moment, kind, prefix=""):
        return [item for item in read(moment) if item["kind"] == kind and item["metadata"]["name"].startswith(prefix)]

    return find
