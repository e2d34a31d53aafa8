"""The builder, with real processes and real pip, on recipes of local wheels."""

import os
import signal
import socket
import subprocess
import sys
import time
import zipfile

import pytest

from trainshed.engine.builder import BuildError, build, built_python
from trainshed.engine.recipe import PIP_INSTALL, Recipe, Step, Way

# Waits at a gate and then installs. It says nothing, since a write to its dead builder's pipe would end it.
GATED_PIP = """
import os, pathlib, sys, time
gate, *pip = sys.argv[1:]
pathlib.Path(gate + ".reached").touch()
deadline = time.monotonic() + 150
while not os.path.exists(gate) and time.monotonic() < deadline:
    time.sleep(0.02)
sys.stdout = sys.stderr = open(os.devnull, "w")
try:
    from pip._internal.cli.main import main
    sys.exit(main(pip))
finally:
    pathlib.Path(gate + ".passed").touch()
"""
BUILDER = """
import sys
from pathlib import Path
from trainshed.engine.builder import build
from trainshed.engine.recipe import Recipe, Step, Way
recipe = Recipe("tiny", (Step("installing", (Way((tuple(sys.argv[2:]),)),)),))
build(Path(sys.argv[1]), recipe, lambda line: print(line, flush=True))
"""


def make_wheel(folder, name):
    path = folder / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")
    return str(path)


def recipe_of(*ways):
    return Recipe("tiny", (Step("installing", ways),))


def install(requirement, notice=None):
    return Way(((*PIP_INSTALL, "--no-index", requirement),), notice)


def imports(python, module):
    return subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode == 0


def wait_for(path):
    while not path.exists():
        time.sleep(0.02)


@pytest.fixture
def start_builder(tmp_path):
    """Start a process that builds under tmp_path/root, and whose pip waits until tmp_path/gate exists."""
    started = []

    def start(wheel):
        pip = ["-c", GATED_PIP, tmp_path / "gate", "install", "--no-index", wheel]
        command = [sys.executable, "-c", BUILDER, tmp_path / "root", *pip]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    (tmp_path / "gate").touch()
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.slow
def test_falls_back_to_the_next_way_and_builds_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "elsewhere"))
    recipe = recipe_of(install("absent-package"), install(make_wheel(tmp_path, "wanted"), "Trying the second way."))
    first, second = [], []

    python = build(tmp_path / "a root", recipe, first.append)

    assert imports(python, "wanted")
    assert first[-3:] == [
        "Building the engine (step 2 of 2): installing",
        "Trying the second way.",
        "The engine is ready.",
    ]
    assert build(tmp_path / "a root", recipe, second.append) == python
    assert second == []


@pytest.mark.slow
def test_a_killed_build_is_redone_and_its_orphan_cannot_touch_the_new_one(tmp_path, start_builder):
    recipe = recipe_of(install(make_wheel(tmp_path, "wanted")))
    builder = start_builder(make_wheel(tmp_path, "stray"))
    wait_for(tmp_path / "gate.reached")
    builder.send_signal(signal.SIGKILL)
    builder.wait()
    assert not built_python(tmp_path / "root", recipe).exists()

    progress = []
    python = build(tmp_path / "root", recipe, progress.append)
    (tmp_path / "gate").touch()
    wait_for(tmp_path / "gate.passed")

    assert "incomplete" in progress[0]
    assert imports(python, "wanted")
    assert not imports(python, "stray")


@pytest.mark.slow
def test_a_second_builder_waits_and_then_uses_the_first_ones_work(tmp_path, start_builder):
    first = start_builder(make_wheel(tmp_path, "first"))
    wait_for(tmp_path / "gate.reached")
    second = start_builder(make_wheel(tmp_path, "second"))
    assert second.stdout.readline().startswith("Waiting for another build")
    (tmp_path / "gate").touch()

    assert (first.wait(), second.wait()) == (0, 0)
    assert second.stdout.read() == "The engine is ready.\n"
    python = built_python(tmp_path / "root", recipe_of())
    assert imports(python, "first")
    assert not imports(python, "second")


@pytest.mark.slow
def test_an_unreachable_index_is_named_and_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{not_listening.getsockname()[1]}/simple"
        recipe = recipe_of(Way(((*PIP_INSTALL, "--isolated", "--retries=1", "--index-url", index, "absent-package"),)))
        with pytest.raises(BuildError, match="while installing: the package index cannot be reached"):
            build(tmp_path, recipe, print)
    assert [path.name for path in (tmp_path / "tiny").iterdir()] == ["lock"]


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="/dev/full is missing")
def test_a_full_disk_ends_the_build_without_trying_other_ways(tmp_path):
    fill = Way((("-c", "open('/dev/full', 'wb', buffering=0).write(b'x')"),))
    with pytest.raises(BuildError, match=r"is full.*TRAINSHED_ENGINE_DIR"):
        build(tmp_path, recipe_of(fill, Way((("-c", "pass"),))), print)


def test_a_python_without_venv_is_named(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(
        f"#!/bin/sh\nexec '{sys.executable}' -c 'import runpy, sys; sys.path.clear(); "
        'runpy._run_module_as_main("venv")\'\n'
    )
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(BuildError, match=r"lacks the venv or ensurepip module.*python3-venv"):
        build(tmp_path, recipe_of(), print)
