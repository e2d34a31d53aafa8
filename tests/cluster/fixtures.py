"""Fixtures for tests of the Kubernetes back end. All but `recorded` need the mark `cluster`."""

import pytest
from ruamel.yaml import YAML

from tests.cluster.builders import ENGINE_IMAGE


@pytest.fixture(scope="session")
def cluster(shared):
    from tests.cluster.cluster import Cluster

    return Cluster(shared)


@pytest.fixture(scope="session")
def _common_kube(cluster):
    site = cluster.site(engine_image=ENGINE_IMAGE).start()
    yield site
    site.close()


@pytest.fixture
def kube(_common_kube, tmp_path):
    """A running server on the cluster that other tests use too, and an empty project folder."""
    _common_kube.cwd = tmp_path / "project"
    _common_kube.cwd.mkdir()
    yield _common_kube
    _common_kube.stop_jobs()


@pytest.fixture
def own_kube(cluster):
    """Starts a server of the test's own, with changes to its `kubernetes` settings."""
    sites = []

    def start(**changes):
        sites.append(cluster.site(**changes))
        return sites[-1].start()

    yield start
    for site in sites:
        site.close()
        cluster.clear(site.home.installation_file.read_text())


@pytest.fixture(scope="session")
def recorded(shared):
    """Objects as a real Volcano left them: of the moment `waiting` or `finished`, by kind and the start of the name."""

    def find(moment, kind, prefix=""):
        documents = YAML(typ="safe").load_all(shared / f"cluster/volcano/recorded/podgroup-{moment}.yaml")
        items = (item for document in documents for item in document.get("items", [document]))
        return [item for item in items if item["kind"] == kind and item["metadata"]["name"].startswith(prefix)]

    return find
