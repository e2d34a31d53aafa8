"""The main job as a user runs it, from an installed package: a CSV file, a fine-tune, and a verdict."""

import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.engine.jobs import COLOURS
from tests.harness import ROOT, Site
from trainshed import __version__

pytestmark = [pytest.mark.engine, pytest.mark.slow]

JOB_FILE = """
kind: finetune
name: colours
model: {model}
dataset: colours
resources: {{cpu: 1, gpu: 0}}
parameters: {{epochs: 2, learning_rate: 1e-2, batch_size: 4}}
evaluate: {evaluate}
"""


def add_colours(site, name, numbers):
    rows = [f"{number} {thing},{colour}" for thing, colour in COLOURS.items() for number in numbers]
    (site.cwd / f"{name}.csv").write_text("\n".join(["thing,colour", *rows]))
    site.cli("dataset", "add", name, f"{name}.csv", "--map", "prompt=thing", "--map", "response=colour")


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """The first installation into it brings the dependencies, which take most of the time."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, which lies beside it."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    (file,) = folder.glob("*.whl")
    return file


@pytest.fixture
def installed(request, venv, tmp_path, program):
    """A site whose `trainshed` is in an environment of its own, with nothing of the checkout on its path."""
    if request.param == "wheel":
        source = request.getfixturevalue("wheel")
    elif (ROOT / ".git").exists() and program("git"):
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--no-compile", source], check=True)
    site = Site(tmp_path, command=[venv / "bin/trainshed"])
    site.env.pop("PYTHONDONTWRITEBYTECODE", None)  # so only what is used is compiled, and once
    yield site
    site.close()
    subprocess.run([*pip, "uninstall", "--yes", "trainshed"], check=True)


def test_the_packages_hold_the_licence_and_every_file_of_the_source(wheel):
    files = (path for path in (ROOT / "src").glob("trainshed/**/*") if path.is_file() and path.suffix != ".pyc")
    wanted = {str(path.relative_to(ROOT / "src")) for path in files} | {"trainshed/py.typed"}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("trainshed/")} == wanted
        assert b"Apache License" in archive.read(f"trainshed-{__version__}.dist-info/licenses/LICENSE")
    with tarfile.open(wheel.with_name(f"trainshed-{__version__}.tar.gz")) as archive:
        assert f"trainshed-{__version__}/LICENSE" in archive.getnames()


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("installed", "evaluate"), [("wheel", "{dataset: unseen}"), ("git", "true")], indirect=["installed"]
)
def test_train_finetune_and_evaluate(installed, evaluate, tiny_model):
    site = installed
    assert site.cli("run", "--", "python", "-c", "print(6 * 7)").stdout == "42\n"
    add_colours(site, "colours", range(50))
    add_colours(site, "unseen", range(50, 60))
    (site.cwd / "job.yaml").write_text(JOB_FILE.format(model=tiny_model, evaluate=evaluate))

    shown = site.cli("run", "-f", "job.yaml").stdout

    assert "BEFORE" in shown
    assert "Verdict: better" in shown
    report = site.json("job", "report", "colours")
    assert report["baseline"]["accuracy"]["value"] == 0
    assert report["metrics"]["accuracy"]["value"] >= 80
    assert report["samples"] == (15 if evaluate == "true" else 30)
    assert site.json("job", "info", "colours")["spec"]["dataset"] == "colours@1"
    assert "VALIDATION\nStep  Loss" in site.cli("job", "metrics", "colours").stdout
    series = {each["name"]: each for each in site.json("job", "metrics", "colours")["series"]}
    assert series["eval_loss"]["steps"][0] == series["eval_steps_per_second"]["steps"][0] == 0
    assert series["eval_loss"]["values"][-1] < series["eval_loss"]["values"][0] / 2


def test_a_failed_finetune_says_why_and_queues_no_evaluation(site, tiny_model):
    add_colours(site, "colours", range(10))
    (site.cwd / "job.yaml").write_text(JOB_FILE.format(model=tiny_model, evaluate="true"))
    result = site.cli("run", "-f", "job.yaml", "--set", "overrides.lora_target=absent", code=1)
    assert "Target modules {'absent'} not found" in result.stdout.splitlines()[-1]
    assert site.json("job", "info", "colours")["evaluation_job"] is None
    assert "is failed" in site.cli("job", "report", "colours", code=1).stderr


def test_an_engine_that_cannot_be_built_fails_the_start_with_the_cause(own_site):
    site = own_site
    site.env |= {"TRAINSHED_ENGINE_DIR": str(site.cwd / "colours.csv" / "engine"), "HF_HUB_OFFLINE": "1"}
    add_colours(site, "colours", range(10))
    job = site.client.jobs.create({"kind": "finetune", "model": "a/b", "dataset": "colours"})
    assert "the engine is not built yet" in site.client.jobs.check(job.spec).finetune.left_to_job
    assert site.finish(job).end_reason == "start_failed"
    assert "TRAINSHED_ENGINE_DIR" in site.finish(job).message
