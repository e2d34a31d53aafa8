"""What the console takes and refuses, seen without a browser."""

import re
import ssl
from contextlib import closing

import httpx
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.harness import eventually, is_alive
from tests.people.test_tls import write_certificates
from trainshed import Client
from trainshed.client.reach import only_files_in
from trainshed.client.target import Target
from trainshed.spec.errors import InvalidInput

pytestmark = pytest.mark.slow


def signed_in(site, user=None):
    http = httpx.Client(base_url=site.address.url, trust_env=False, timeout=90)
    assert http.get((user or site).client.sign_in_link().url).status_code == 303
    return closing(http)


def test_a_link_works_once_and_gives_a_cookie_that_opens_only_the_console(site):
    member = site.colleague()
    job = member.submit("true")
    link = site.json("ui", job.id, env=member.env)["url"]
    with httpx.Client(base_url=site.address.url, trust_env=False, timeout=90) as http:
        assert http.get(f"/jobs/{job.id}").headers["location"] == f"/sign-in?next=/jobs/{job.id}"
        entrance = http.get(link)
        assert entrance.headers["location"] == f"/jobs/{job.id}"
        assert entrance.headers["set-cookie"].endswith("; HttpOnly; SameSite=Lax")
        page = http.get("/projects")
        assert page.status_code == 200
        assert "frame-ancestors 'none'" in (policy := page.headers["content-security-policy"])
        assert "unsafe-inline" not in re.search("script-src[^;]*", policy)[0]
        (sealed,) = http.cookies.values()
        for headers in ({}, {"Authorization": f"Bearer {sealed}"}):
            assert http.get("/api/v1/whoami", headers=headers).status_code == 401
        for elsewhere in ("//localhost", "/\\localhost", "http://localhost"):
            assert http.get("/enter", params={"ticket": "used", "next": elsewhere}).headers["location"] == "/"
        http.cookies.clear()
        assert "has been used" in http.get(link).text
        assert not http.cookies


def test_other_hosts_origins_and_sessions_are_refused(site):
    url = site.address.url
    with signed_in(site) as http, signed_in(site) as other:
        page_id = re.search(r"client_id': '([\w-]+)", http.get("/projects").text)[1]
        assert http.get("/projects", headers={"Host": "rebound.example"}).status_code == 421
        assert http.get("/projects", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
        for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
            assert http.post("/sign-out", headers=origin).status_code == 403
            assert http.put(f"/transfer/{page_id}/1?batch=1&name=a", headers=origin).status_code == 403

        def handshake(origin, cookies):
            query = f"EIO=4&transport=websocket&implicit_handshake=true&client_id={page_id}&tab_id=1&document_id=1"
            headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
            address = f"ws{url.removeprefix('http')}/_nicegui_ws/socket.io/?{query}"
            try:
                with connect(address, origin=origin, additional_headers=headers, proxy=None) as socket:
                    socket.recv()
                    socket.send("40")
                    return "no such page" if socket.recv().startswith("44") else "connected"
            except InvalidStatus as refusal:
                return refusal.response.status_code

        assert handshake("http://127.0.0.1:1", http.cookies) == handshake(url, {}) == 403
        assert (handshake(url, other.cookies), handshake(url, http.cookies)) == ("no such page", "connected")


def test_the_consoles_client_is_remote_and_sends_only_uploads(site, tmp_path):
    with Client(Target(site.address.url, token=site.address.token, visitor={})) as client, only_files_in(site.cwd):
        assert (site.client.whoami().local, client.whoami().local) == (True, False)
        (tmp_path / "private.txt").write_text("private")
        (site.cwd / "includes.txt").write_text(f"-r {tmp_path}/private.txt")
        private, training = str(tmp_path / "private.txt"), {"kind": "training", "command": "true"}
        for send in (
            lambda: client.jobs.check(training | {"code": f"{site.cwd}/.."}),
            lambda: client.jobs.check(training | {"requirements": str(site.cwd / "includes.txt")}),
            lambda: client.jobs.check({"kind": "evaluation", "predictions": private}),
            lambda: client.datasets.add("private", private),
            lambda: client.models.add("private", tmp_path),
            lambda: client.images.add("private", archive=private),
        ):
            with pytest.raises(InvalidInput, match="reads no files on the server"):
                send()
        client.jobs.check(training | {"code": str(site.cwd)})


def test_under_tls_and_behind_a_proxy_it_knows_its_address_and_the_browsers_and_ends_when_idle(own_site, site):
    write_certificates(own_site.cwd)
    own_site.env |= {
        "TRAINSHED_TLS_CERT": str(own_site.cwd / "cert.pem"),
        "TRAINSHED_TLS_KEY": str(own_site.cwd / "key.pem"),
        "TRAINSHED_PUBLIC_URL": "https://shed.example/ml",
        "TRAINSHED_TRUSTED_PROXIES": "127.0.0.1",
        "TRAINSHED_CONSOLE_IDLE_TIMEOUT": "3s",
    }
    server = psutil.Process(own_site.start().address.pid)
    assert not any("trainshed.console.program" in child.cmdline() for child in server.children())
    assert own_site.json("ui")["url"].startswith("https://shed.example/ml/enter?ticket=")
    proxied = {"Origin": "https://shed.example", "X-Forwarded-For": "192.0.2.7", "Trainshed-Visitor": "0 192.0.2.8"}
    authority = ssl.create_default_context(cafile=own_site.cwd / "ca.pem")
    url = own_site.address.url.replace("127.0.0.1", "localhost")
    with httpx.Client(base_url=url, headers=proxied, verify=authority, trust_env=False, timeout=90) as http:
        assert "does not know that token" in http.post("/sign-in", data={"token": "wrong"}).text
        cookie = http.post("/ml/sign-in", data={"token": own_site.address.token}).headers["set-cookie"]
        assert "; Path=/ml;" in cookie
        assert cookie.endswith("; Secure")
        assert '"href":"/ml/datasets"' in http.get("/ml/projects").text
        (console,) = (child for child in server.children() if "trainshed.console.program" in child.cmdline())
        http.post("/api/v1/login", json={"token": "wrong"})
    logins = [entry.detail for entry in own_site.client.audit.list().items if entry.action.startswith("login.")]
    assert [detail.split()[1] for detail in logins] == ["192.0.2.7"] * 3
    with signed_in(site) as elsewhere:
        assert cookie.partition("=")[0] not in elsewhere.cookies
    eventually(lambda: not is_alive(console.pid) and not own_site.home.console.exists())
