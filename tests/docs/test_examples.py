"""Follows the manual's pages against real servers."""

import inspect
from contextlib import closing, contextmanager, nullcontext

import pytest

from tests.docs import scenes
from tests.docs.pages import PAGES
from tests.docs.running import Reader
from tests.engine.hub import running_hub
from tests.harness import Site

pytestmark = pytest.mark.slow

MACHINE = ("--cpus=32", "--gpus=4", "--memory=64Gi")
#: In this order, since they build on one fine-tune.
TUNING = ("quick-start", "fine-tuning", "evaluation", "judges", "models", "comparing", "coming-from")
STARTING_A_SERVER = ("README", "server")
CHANGING_THE_SERVER = ("administration", "backup", "resources", "troubleshooting")


def scene_of(name):
    return getattr(scenes, name.replace("-", "_"), None)


def fixtures_of(scene):
    return list(inspect.signature(scene).parameters)[1:] if scene else []


def follow(name, site, folder, request):
    reader, scene = Reader(PAGES[name], site, folder / name), scene_of(name)
    with contextmanager(scene)(reader, *map(request.getfixturevalue, fixtures_of(scene))) if scene else nullcontext():
        reader.follow()
    site.stop_jobs()


@pytest.fixture(scope="module")
def docs_site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("docs")).start(*MACHINE)) as site:
        yield site


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.engine] * ("engine_python" in fixtures_of(scene_of(name))))
        for name, page in PAGES.items()
        if name not in TUNING and any("skip" not in each.marks and "of" not in each.marks for each in page.blocks)
    ],
)
def test_a_page(name, tmp_path, request):
    site = request.getfixturevalue("own_site" if name in STARTING_A_SERVER + CHANGING_THE_SERVER else "docs_site")
    follow(name, site.start(*MACHINE) if name in CHANGING_THE_SERVER else site, tmp_path, request)


@pytest.mark.engine
@pytest.mark.timeout(900)
def test_the_pages_about_tuning(own_site, tiny_model, tmp_path, request, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))  # the scenes' jobs inherit it too
    with running_hub(tiny_model) as hub:
        own_site.env |= hub.env | {"HF_HOME": str(tmp_path / "hub")}
        own_site.start("--cpus=1", "--gpus=0")  # on a busy machine, two threads spin as they wait for each other
        for name in TUNING:
            follow(name, own_site, tmp_path, request)
