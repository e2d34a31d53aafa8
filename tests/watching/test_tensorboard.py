"""The real TensorBoard, behind the server."""

import shutil
import sys

import httpx
import psutil
import pytest

from tests.harness import eventually, is_alive, until_exists
from tests.watching.writers import write_simple
from trainshed.boards import passes
from trainshed.boards.process import BoardProcess, require_tensorboard
from trainshed.spec.errors import Conflict, NotFound, Unavailable


class Browser:
    def __init__(self, link):
        self._http = httpx.Client(base_url=link.partition("?")[0], trust_env=False, timeout=60)
        self.entrance = self._http.get(link)
        self.get = self._http.get

    def scalars(self):
        return {
            (run, tag): [point[1:] for point in self._points(run, tag)]
            for run, tags in self.get("data/plugin/scalars/tags").json().items()
            for tag in tags
        }

    def _points(self, run, tag):
        return self.get("data/plugin/scalars/scalars", params={"run": run, "tag": tag}).json()


def boards(site):
    children = psutil.Process(site.address.pid).children()
    return [child for child in children if is_alive(child.pid) and "trainshed.boards.program" in child.cmdline()]


@pytest.mark.slow
def test_it_shows_several_jobs_live_to_those_who_may_see_them_and_to_nobody_else(site, program, tmp_path):
    program("bwrap")
    owner, stranger = site.colleague(), site.colleague()
    viewer = site.colleague(role="viewer", tenant=owner.tenant)
    (site.cwd / "run").mkdir()
    shutil.copy(write_simple(tmp_path / "real", loss=[2, 1]), site.cwd / "run/recorded")
    private = write_simple(tmp_path / "private", private=[1])
    # The second event file is real when it is found, and a link by the time that TensorBoard starts.
    script = "mkdir a b; cp recorded a/x.tfevents; cp recorded b/x.tfevents"
    written = owner.run(script, code=str(site.cwd / "run"), name="a/b <i>")
    work = site.home.jobs / written.id / "user-job-dir/run/b"
    shutil.rmtree(work)
    work.symlink_to(private.parent)
    private.rename(private.with_name("x.tfevents"))
    live = owner.submit(f"echo step 1 acc=0.5; {until_exists('go')}; echo step 2 acc=1", name="ls")
    eventually(lambda: owner.client.jobs.metrics(live.id).series)

    link = site.cli("job", "tensorboard", written.id, live.id, env=viewer.env).stdout.strip()
    assert "set-cookie" not in httpx.head(link, trust_env=False, timeout=60).headers
    browser, base = Browser(link), link.partition("?")[0]
    cookie = browser.entrance.headers["set-cookie"]
    assert cookie.split("; ")[1:] == ["HttpOnly", f"Path={httpx.URL(base).path}", "SameSite=lax"]
    assert httpx.URL(base).port != httpx.URL(site.address.url).port
    assert [browser.get(httpx.URL(base).join(path)).status_code for path in ("/sign-in", "/api/v1/whoami")] == [404] * 2
    elsewhere = httpx.get(
        site.address.url + httpx.URL(base).path, headers={"Cookie": cookie}, trust_env=False, timeout=60
    )
    assert elsewhere.headers["location"].startswith("/sign-in")
    page = browser.get("")
    assert "<title>TensorBoard</title>" in page.text
    assert f"default-src *:*{httpx.URL(base).path} " in page.headers["content-security-policy"]
    assert "sandbox" in browser.get("data/runs").headers["content-security-policy"]
    expected = {
        (f"a_b _i_ ({written.id})/run/a", "loss"): [[1, 2], [2, 1]],
        (f"ls ({live.id})/worker-0", "acc"): [[1, 0.5]],
    }
    eventually(lambda: browser.scalars() == expected)
    (site.home.jobs / live.id / "user-job-dir/go").touch()
    eventually(lambda: browser.scalars()[f"ls ({live.id})/worker-0", "acc"] == [[1, 0.5], [2, 1]])

    (process,) = boards(site)
    assert (process.net_connections("inet"), process.children()) == ([], [])
    second = Browser(owner.client.jobs.tensorboard(live.id, written.id).url)
    assert (second.get("data/runs").status_code, boards(site)) == (200, [process])

    assert Browser(link).entrance.status_code == 404
    for headers in ({}, {"Authorization": f"Bearer {stranger.token}"}, {"Cookie": "trainshed_tensorboard=guess"}):
        assert httpx.get(f"{base}data/runs", headers=headers, trust_env=False, timeout=60).status_code == 404
    with site.http(Authorization="", Cookie=cookie.partition(";")[0]) as http:
        assert http.get("/jobs").status_code == 401
    with pytest.raises(NotFound, match="no job"):
        stranger.client.jobs.tensorboard(stranger.submit("true").id, written.id)
    site.client.users.disable(viewer.client.whoami().user)
    assert (browser.get("data/runs").status_code, second.get("data/runs").status_code) == (404, 200)

    process.kill()
    eventually(lambda: second.get("data/runs").status_code == 404)


@pytest.mark.slow
def test_there_are_only_so_many_and_none_outlives_its_use_or_the_server(own_site):
    own_site.env["TRAINSHED_MAX_TENSORBOARDS"] = "1"
    site = own_site.start()
    one, two, empty = (site.run(command) for command in ("echo step 1 loss=1", "echo step 1 loss=2", "true"))

    def start(job):
        site.client.jobs.tensorboard(job.id)
        (process,) = boards(site)
        return process.pid

    def is_gone(pid):
        return not is_alive(pid) and not any(site.home.tensorboards.iterdir())

    first = start(one)
    assert "nothing to show" in site.cli("job", "tensorboard", empty.id, code=2).stderr
    assert is_alive(first)
    second = start(two)
    assert first != second
    with pytest.raises(Conflict, match="max_tensorboards"):
        site.colleague(tenant="default").client.jobs.tensorboard(one.id)
    site.kill()
    eventually(lambda: is_gone(second))

    site.start()
    third = start(one)
    site.cli("server", "stop")
    assert is_gone(third)

    site.env["TRAINSHED_TENSORBOARD_IDLE_TIMEOUT"] = "1s"
    site.start().client.jobs.tensorboard(one.id)
    eventually(lambda: not any(site.home.tensorboards.iterdir()))
    assert boards(site) == []


def test_a_link_expires(monkeypatch):
    monkeypatch.setattr(passes, "TICKET_SECONDS", 0)
    issued = passes.Passes()
    assert issued.redeem(issued.issue_ticket("token")) is None


def test_a_missing_or_broken_tensorboard_is_named(tmp_path, monkeypatch):
    (tmp_path / "tensorboard.py").write_text("raise ImportError('a broken installation')")
    (tmp_path / "board").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    process = BoardProcess(tmp_path / "board", "/prefix")
    with pytest.raises(Unavailable, match="did not start: ImportError: a broken installation"):
        process.wait_until_ready()
    process.close()

    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(Unavailable, match=r'pip install ".\[tensorboard\]"'):
        require_tensorboard()
