"""A colleague's jobs, submitted through the API and really confined."""

import subprocess
import sys

import pytest

from tests.harness import eventually, stored_files
from trainshed.spec.errors import Forbidden, InvalidInput, Unavailable

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sandbox")]


def test_a_members_job_cannot_read_the_servers_files_or_another_tenants_output(site):
    ours, theirs = site.colleague(), site.colleague()
    other = theirs.submit("echo private > $TRAINSHED_OUTPUT_DIR/result; echo $$; exec sleep 987")
    eventually(lambda: theirs.lines(other))
    home = site.home
    paths = [f"{site.client.jobs.get(other.id).output_dir}/result", home.path / "server.json", home.owner_token_file]
    paths += filter(lambda path: path.exists(), [home.database_file])
    probe = "".join(f"cat {path} >/dev/null 2>&1 && echo read || echo denied; " for path in paths)
    probe += "cat /proc/[0-9]*/cmdline 2>/dev/null | grep -aq 'sleep.98[7]' && echo read || echo denied"

    assert site.lines(site.run(probe)) == ["read"] * (len(paths) + 1)
    assert ours.lines(ours.run(probe)) == ["denied"] * (len(paths) + 1)
    theirs.client.jobs.stop(other.id)


def test_a_users_home_lasts_and_is_their_own(site):
    first, second = site.colleague(), site.colleague()
    first.run("echo kept > ~/note")
    assert first.lines(first.run("cat ~/note")) == ["kept"]
    assert second.run("cat ~/note").status == "failed"


def test_a_link_that_a_job_plants_is_not_followed(site):
    member, token = site.colleague(), site.home.owner_token_file
    job = member.run(f"ln -sf {token} $TRAINSHED_METRICS_FILE; ln -s {token} $TRAINSHED_CACHE_DIR/link; echo planted")
    assert member.lines(job)[-1] == "planted"
    assert member.client.jobs.metrics(job.id).model_dump() == {"series": [], "warnings": [], "confusion_matrices": []}
    assert token.read_text() == site.address.token


def test_a_colleague_on_a_laptop_gets_the_projects_environment_and_mounts(site, tmp_path):
    member, venv, data, public = site.colleague(), tmp_path / "venv", tmp_path / "data", tmp_path / "public"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    for folder in (data, public):
        folder.mkdir()
    (public / "rows").write_text("42")
    tenant = member.tenant
    site.cli("environment", "create", f"env-{tenant}", "--path", venv, "--tenant", tenant)
    site.cli("storage", "create", f"data-{tenant}", "--path", data, "--tenant", tenant)
    site.cli("storage", "create", f"public-{tenant}", "--path", public)
    defaults = ("--environment", f"env-{tenant}", "--mount", f"data-{tenant}:/data", "--mount", f"public-{tenant}:/pub")
    site.cli("policy", "set", "--tenant", tenant, "--project", "default", *defaults)
    (site.cwd / "train.py").write_text("import shutil, sys; shutil.copy('/pub/rows', '/data/copy'); print(sys.prefix)")

    result = site.cli("run", "--", "python train.py; touch /pub/new 2>/dev/null || echo read-only", env=member.env)

    assert result.stdout == f"{venv}\nread-only\n"
    assert f"Environment: env-{tenant}." in result.stderr
    assert f"Mounts: data-{tenant} at /data, public-{tenant} at /pub (read-only)." in result.stderr
    assert (data / "copy").read_text() == "42"
    with pytest.raises(InvalidInput, match="has no storage"):
        site.colleague().submit("true", mounts=[{"storage": f"data-{tenant}", "path": "/data"}])


def test_a_secret_is_in_no_view_event_log_or_file_and_a_resubmitted_job_gets_it(site):
    member, value = site.colleague(), "hf_s3cr3t-value-0123456789"
    site.cli("secret", "set", "hf-token", env=member.env, input=f"{value}\n")
    command = 'echo "token=$HF_TOKEN"; printf %s "$HF_TOKEN" | rev'
    shown = site.cli("run", "--json", "--secret", "hf-token", "--", command, env=member.env)
    first = member.client.jobs.list().items[0]
    second = member.finish(member.client.jobs.resubmit(first.id))

    seen = [shown.stdout, shown.stderr, site.client.audit.list().model_dump_json(), site.database_text()]
    for job in (first, second):
        masked, reversed_value = member.lines(job)
        assert (masked.startswith("token=*"), reversed_value[::-1]) == (True, value)
        seen += [job.model_dump_json(), member.client.jobs.events(job.id).model_dump_json()]
    assert [text for text in seen if value in text] == []
    assert [path for path, content in stored_files(site.home.path).items() if value.encode() in content] == []

    colleague = site.colleague(tenant=member.tenant)
    with pytest.raises(InvalidInput, match="secret set"):
        colleague.submit("true", secrets={"T": "hf-token"})
    with pytest.raises(Forbidden, match="your secrets"):
        colleague.client.jobs.resubmit(first.id)


def test_a_waiting_job_gains_no_right_and_loses_those_its_owner_has_lost(own_site):
    site = own_site.start()
    site.client.nodes.update("local", cordoned=True)
    promoted, disabled = (site.colleague().submit(f"test ! -e {site.home.owner_token_file}") for _ in range(2))
    site.client.users.set_role(promoted.owner, "admin")
    site.client.users.disable(disabled.owner)
    site.client.nodes.update("local", cordoned=False)
    assert (site.finish(promoted).status, site.finish(disabled).end_reason) == ("succeeded", "start_failed")


def test_an_administrator_cannot_make_a_members_code_run_unconfined_by_resubmitting_it(site):
    with pytest.raises(Forbidden, match="unconfined"):
        site.client.jobs.resubmit(site.colleague().run("true").id)


@pytest.mark.parametrize("opted_out", [False, True])
def test_without_a_sandbox_a_members_job_is_refused_unless_an_administrator_opted_out(own_site, tmp_path, opted_out):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    own_site.env |= {"PATH": f"{tmp_path}:{own_site.env['PATH']}", "TRAINSHED_ALLOW_UNCONFINED": str(opted_out)}
    member = own_site.start().colleague()
    assert own_site.run("true").status == "succeeded"
    if opted_out:
        assert member.run("true").status == "succeeded"
    else:
        with pytest.raises(Unavailable, match=r"(?s)must be confined.*uid map: Permission denied.*allow_unconfined"):
            member.submit("true")
        assert member.client.jobs.list().items == []
