import os
import shutil
from collections import Counter

import pytest
from hypothesis import settings

from tests.harness import ROOT, Site
from trainshed.backends.local.sandbox import try_sandbox

pytest_plugins = ["tests.cluster.fixtures", "tests.containers.fixtures", "tests.engine.fixtures", "tests.minio"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests must never reach a developer's own server. The engine's environment is shared on purpose.
for name in [name for name in os.environ if name.startswith("TRAINSHED_") and name != "TRAINSHED_ENGINE_DIR"]:
    del os.environ[name]
os.environ["TRAINSHED_RETRY_BACKOFF"] = "0.05s"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Each worker has one processor's share. Beyond it, the threads of numpy and torch spin as they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["TRAINSHED_CONTAINER_ENGINE"] = (
    os.environ.get("TEST_ENGINE", "podman") if "TEST_CONTAINERS" in os.environ else "none"
)


@pytest.fixture(scope="session", autouse=True)
def _no_stored_login(tmp_path_factory):
    """A developer's `trainshed login` must be neither used nor replaced."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the folder ../shared is missing")
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds a system program. CI has installed them all, so there a missing one is a failure."""

    def find(name):
        path = shutil.which(name)
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        if path is None:
            give_up(f"the program {name} is not installed")
        if name == "bwrap" and (problem := try_sandbox()):
            give_up(f"bwrap does not work here: {problem.cause} See `trainshed doctor`.")
        return path

    return find


@pytest.fixture(scope="session")
def _common_site(tmp_path_factory):
    # The GPUs are declared, not present: jobs can be given them but not use them.
    site = Site(tmp_path_factory.mktemp("common")).start("--cpus=16", "--gpus=4", "--memory=64Gi")
    yield site
    site.close()


@pytest.fixture
def site(_common_site, tmp_path):
    """A running server that other tests use too, and an empty project folder."""
    yield from _common_site.lend(tmp_path)


@pytest.fixture
def own_site(tmp_path):
    """A new home with no server yet."""
    site = Site(tmp_path / "own")
    yield site
    site.close()


def pytest_collection_modifyitems(config, items):
    for marker in ("containers", "cluster", "gpu"):
        if not os.environ.get(f"TEST_{marker.upper()}"):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


def pytest_terminal_summary(terminalreporter):
    """One line for each thing that was missing, however many tests needed it."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.items():
        terminalreporter.write_line(f"{reason} ({count} tests)")
