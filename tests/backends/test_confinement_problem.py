import pytest

from tests.harness import ROOT
from trainshed.backends.local.sandbox import advice_for


def test_a_failure_is_tried_again_and_a_success_is_remembered(rig, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert "apt install bubblewrap" in rig.backend.confinement_problem()
    assert rig.backend.confinement_problem() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert rig.backend.confinement_problem() is None


def test_bubblewraps_own_complaint_is_passed_on(rig, monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: Unknown option --bind-fd' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Unknown option --bind-fd. This bubblewrap is too old" in rig.backend.confinement_problem()
    assert "Unknown option --bind-fd" in rig.start("true", rig.confined()).finish().detail


def advice(settings, name, value):
    (settings / name).parent.mkdir()
    (settings / name).write_text(f"{value}\n")
    return advice_for("setting up uid map: Permission denied", "/usr/bin/bwrap", settings)


def test_the_advice_for_ubuntu_holds_the_profile_that_is_shipped(tmp_path):
    lines = (ROOT / "deploy/apparmor/trainshed-bwrap").read_text().splitlines()
    profile = " ".join(line.strip() for line in lines if line and not line.startswith("#"))
    assert f"echo '{profile}' | sudo tee" in advice(tmp_path, "kernel/apparmor_restrict_unprivileged_userns", 1)


@pytest.mark.parametrize("name", ["kernel/unprivileged_userns_clone", "user/max_user_namespaces"])
def test_the_setting_that_forbids_user_namespaces_is_named(tmp_path, name):
    assert name.replace("/", ".") + "=" in advice(tmp_path, name, 0)
