"""What this machine cannot give a job is refused at submission."""

import os

import pytest

from tests.containers.images import layer, write_archive
from trainshed.backends.local.engines import find_engine
from trainshed.spec.errors import InvalidInput


def test_another_user_needs_an_image(site):
    with pytest.raises(InvalidInput, match="Add an `image`") as refusal:
        site.submit("true", user=str(os.geteuid() + 1))
    assert refusal.value.field == "user"
    assert site.lines(site.run("id -u", user=str(os.geteuid()))) == [str(os.geteuid())]


def test_an_image_needs_an_engine(site, tmp_path):
    member = site.colleague()
    member.client.images.add("own", archive=write_archive(tmp_path / "image.tar", [layer({"/a": b""})]).path)
    with pytest.raises(InvalidInput, match="setting `container_engine`") as refusal:
        member.submit("true", image="own")
    assert (refusal.value.code, refusal.value.field) == ("cannot_run_containers", "image")


def test_an_engine_that_is_missing_or_does_not_answer_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install podman" in find_engine("auto").fix
    (tmp_path / "docker").write_text("#!/bin/sh\necho permission denied on docker.sock >&2; exit 1\n")
    (tmp_path / "docker").chmod(0o755)
    assert "permission denied on docker.sock" in find_engine("auto").cause
    assert "There is no podman" in find_engine("podman").cause
