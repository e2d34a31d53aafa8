import re
import sys

import pytest

from tests.engine.jobs import Job, refusal
from trainshed.engine import recipe
from trainshed.engine.environment import BuildError, default_root, detect_accelerator, ensure, is_built, python_path


def set_up(tmp_path, root, accelerator="cpu"):
    # -S hides every installed package, so this also shows that the standard library is enough.
    command = [sys.executable, "-S", "-m", "trainshed_engine.environment", "--root", root, "--accelerator", accelerator]
    return Job(sys.executable, tmp_path).run(command)


def test_default_root_follows_the_variables(tmp_path, monkeypatch):
    monkeypatch.delenv("TRAINSHED_ENGINE_DIR", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert default_root() == tmp_path / ".cache/trainshed/engine"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert default_root() == tmp_path / "cache/trainshed/engine"
    monkeypatch.setenv("TRAINSHED_ENGINE_DIR", "~/engine")
    assert default_root() == tmp_path / "engine"


def test_the_place_depends_on_pins_and_accelerator_but_not_on_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "PINS_FILE", tmp_path / "pins.txt")

    def place(pins, accelerator="cpu"):
        recipe.PINS_FILE.write_text(pins)
        return python_path(tmp_path, accelerator)

    assert place("a==1\n") == place("# why\na==1\n")
    assert len({place("a==1\n"), place("a==2\n"), place("a==1\n", "cuda")}) == 3
    assert not is_built(tmp_path, "cpu")


def test_every_package_is_pinned_exactly():
    pins = [line for line in recipe.PINS_FILE.read_text().splitlines() if not line.startswith("#")]
    assert "llamafactory==0.9.5" in pins
    assert [pin for pin in pins if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", pin)] == []


def test_a_python_that_is_too_new_is_refused_before_anything_is_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 14, 0))
    with pytest.raises(BuildError, match=r"this is 3\.14\. Install Trainshed with Python 3\.13"):
        ensure(tmp_path, "cpu", print)
    assert not any(tmp_path.iterdir())


def test_a_root_that_cannot_be_written_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert "set TRAINSHED_ENGINE_DIR" in refusal(set_up(tmp_path, tmp_path / "file" / "engine"))


@pytest.mark.engine
@pytest.mark.slow
def test_set_up_is_silent_once_built(engine_python, tmp_path):
    result = set_up(tmp_path, default_root(), detect_accelerator())
    assert (result.returncode, result.stdout) == (0, "")
    assert is_built(default_root(), detect_accelerator())


@pytest.mark.engine
@pytest.mark.slow
def test_the_pins_are_complete_and_agree(engine_python, tmp_path):
    complaints = Job(engine_python, tmp_path).run([engine_python, "-m", "pip", "check"]).stdout.splitlines()
    left_out_on_purpose = re.compile(r"llamafactory \S+ requires \S+, which is not installed\.")
    assert complaints
    assert [line for line in complaints if not left_out_on_purpose.fullmatch(line)] == []
