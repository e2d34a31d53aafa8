"""`requirements:`, with real pip and an index of the test's own."""

import os
import time
from contextlib import closing

import httpx
import pytest

from tests.frameworks.package_index import PASSWORD, PackageIndex
from tests.harness import Site, eventually, stored_files
from trainshed.launch.model import Addresses
from trainshed.scheduler.model import Slot, Start
from trainshed.server import open_platform
from trainshed.services.accounts import authenticate, set_up_owner
from trainshed.services.attempts import admit
from trainshed.services.index_relay import IndexRelays
from trainshed.services.pip_settings import read_pip_settings, shareable_settings
from trainshed.services.requirements import environment_build, remove_unused_environments
from trainshed.services.submission import submit_job
from trainshed.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with closing(PackageIndex(tmp_path_factory.mktemp("index"))) as index:
        yield index


@pytest.fixture(scope="module")
def site(index, program, tmp_path_factory):
    program("bwrap")
    site = Site(folder := tmp_path_factory.mktemp("requirements"))
    (folder / "pip.conf").write_text(f"[global]\nindex-url = {index.address}\nextra-index-url =\nfind-links =\n")
    site.env = {name: value for name, value in site.env.items() if not name.startswith("PIP_")}
    site.env["PIP_CONFIG_FILE"] = str(folder / "pip.conf")
    with closing(site.start("--cpus=8")):
        yield site


def progress(user, job):
    return [event.message for event in user.events(job) if event.type == "progress"]


def test_an_environment_is_built_once_for_each_user_and_is_read_only(site, index, tmp_path):
    member, other = site.colleague(), site.colleague()
    index.add_wheel("apple")
    index.add_wheel("basket", requires=["apple"])
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python").touch()
    site.client.environments.create("usual", path=str(tmp_path))
    site.cli("policy", "set", "--tenant", member.tenant, "--project", "default", "--environment", "usual")
    command = "python -c 'import apple; print(apple.NAME)'; touch $VIRTUAL_ENV/x 2>/dev/null || echo $VIRTUAL_ENV"

    index.open.clear()
    first = member.submit(command, requirements=["basket"], replicas=2)
    eventually(lambda: "basket" in index.downloads)
    second = member.submit(command, requirements=["basket"])
    eventually(lambda: "Waiting for another job" in str(progress(member, second)))
    assert member.status(first) == member.status(second) == "starting"
    index.open.set()

    name, venv = member.lines(member.finish(second))
    assert sorted(member.lines(member.finish(first))) == sorted([name, venv] * 2)
    assert (name, index.downloads.count("basket")) == ("apple", 1)
    assert "Installing the requirements: fetching apple." in progress(member, first)

    (site.cwd / "base.txt").write_text("basket  # with its apple\n")
    (site.cwd / "requirements.txt").write_text("-r base.txt\n", encoding="utf-16")
    printed = site.cli("run", "--requirements", "requirements.txt", "--", command, env=other.env).stdout.split()
    assert other.client.jobs.list().items[0].spec["requirements"] == ["basket"]
    assert printed[0] == "apple" and printed[1] != venv


def test_an_interrupted_build_is_done_again(site, index):
    index.add_wheel("cherry")
    index.open.clear()
    job = site.submit("python -c 'import cherry'", requirements=["cherry"])
    eventually(lambda: "cherry" in index.downloads)
    site.client.jobs.stop(job.id, force=True)
    assert site.finish(job).status == "stopped"
    index.open.set()
    again = site.finish(site.client.jobs.resubmit(job.id))
    assert (again.status, "cut short" in progress(site, again)[0]) == ("succeeded", True)


def test_a_bad_requirement_is_a_failure_to_start_with_pips_cause(site, tmp_path):
    member = site.colleague()
    job = member.run("echo started", requirements=["no-such-package==3"], replicas=2)
    assert (job.end_reason, member.lines(job)) == ("start_failed", [])
    assert "No matching distribution found for no-such-package==3" in job.message
    assert "runner.log" in member.client.jobs.explain(job.id).advice[0]
    (tmp_path / "mended.txt").write_text("apple\n")
    mended = member.client.jobs.resubmit(job.id, {"requirements": str(tmp_path / "mended.txt")})
    assert member.client.jobs.stop(mended.id, force=True).spec["requirements"] == ["apple"]


def test_a_packages_build_is_confined_and_is_not_told_the_indexs_password(site, index):
    files = [str(site.home.owner_token_file), site.env["PIP_CONFIG_FILE"]]
    index.add_source("curious", f"import os; result = [os.path.exists(f) for f in {files}], dict(os.environ)")
    member = site.colleague()
    job = member.run("python -c 'from curious_result import *; print(*RESULT)'", requirements=["curious"])
    assert job.status == "succeeded", job.message
    (seen,) = member.lines(job)
    assert seen.startswith("[False, False]") and "PIP_INDEX_URL" in seen
    stored = b"".join(stored_files(site.home.jobs / job.id).values())
    assert PASSWORD not in seen + member.client.jobs.events(job.id).model_dump_json() + stored.decode(errors="replace")


def test_the_relay_demands_its_password_and_fetches_only_pages_and_their_packages(index):
    wheel = index.add_wheel("damson")
    (index.folder / "account").write_text(PASSWORD)
    with closing(IndexRelays()) as relays, httpx.Client(trust_env=False) as http:
        address = httpx.URL(relays.conceal(index.address))

        def status(path):
            return http.get(address.copy_with(raw_path=path.encode())).status_code

        assert http.get(address.copy_with(userinfo=b"build:wrong")).status_code == 401
        paths = ["/account", "/simple/%2e%2e/account", f"/packages/{wheel.name}", "/simple/none/", "/simple/damson/"]
        assert list(map(status, paths)) == [403, 403, 403, 404, 200]
        assert http.get(address.join(f"/packages/{wheel.name}")).content == wheel.read_bytes()
        assert relays.conceal("http://127.0.0.1:1/simple") == "http://127.0.0.1:1/simple"


def test_only_settings_without_a_password_are_shared(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\ntimeout = 5\nclient-cert = /key.pem\n[install]\nfind_links = /wheels\n"
    )
    env = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_TIMEOUT": "9", "https_proxy": "http://a:b@proxy"}
    variables, paths = shareable_settings(read_pip_settings(env), env, conceal=str)
    assert (variables["PIP_TIMEOUT"], variables["PIP_CONFIG_FILE"]) == ("9", os.devnull)
    assert not {"https_proxy", "PIP_CLIENT_CERT"} & set(variables)
    assert "/wheels" in map(str, paths)


def test_an_environment_is_removed_once_no_job_has_used_it_for_a_month(own_site):
    own_site.home.create()
    now, day = [time.time()], 86400
    with open_platform(own_site.home, Settings(cpus=1), lambda: now[0]) as (ctx, _):
        owner = authenticate(ctx, set_up_owner(ctx), same_machine=True)
        old, recent, held = (environment_build(ctx, owner.user_id, [name], trusted=True).folder for name in "abc")
        job = submit_job(ctx, owner, {"kind": "training", "command": "true", "requirements": ["c"]})
        admit(ctx, Start(job.id, (Slot("worker", 0, "local", 1000, None, ()),)), Addresses("127.0.0.1", 1), ())
        now[0] += 20 * day
        environment_build(ctx, owner.user_id, ["b"], trusted=True)
        now[0] += 20 * day
        remove_unused_environments(ctx)
    assert {path for path in old.parent.iterdir() if path.is_dir()} == {recent, held}
