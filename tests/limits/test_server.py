"""The limits that only a running server can show, at their edges."""

import hashlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from sqlalchemy import event
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from tests.controller.rig import Platform
from tests.harness import Site, eventually, python
from tests.limits.page import FIGURES
from trainshed.spec.errors import Conflict, InvalidInput, TooLarge

JOB = {"kind": "training", "command": "true"}
UPLOAD_BYTES = 2**16


@pytest.fixture(scope="module")
def _small_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("limits"))
    site.env |= {"TRAINSHED_MAX_JOBS_PER_USER": "3", "TRAINSHED_MAX_UPLOAD_SIZE": "64Ki", "HF_HUB_OFFLINE": "1"}
    yield site.start("--cpus=1")
    site.close()


@pytest.fixture
def site(_small_site):
    yield _small_site
    _small_site.stop_jobs()


@pytest.fixture
def http(site):
    with site.http() as http:
        yield http


@pytest.fixture
def connection(site):
    address = urlsplit(site.address.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        yield connection


def answer(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    return reply.status, json.load(reply)


def test_address_and_headers(connection):
    (limit,) = FIGURES["Address and headers"]
    path = "/api/v1/whoami"
    for size, status in ((limit, 401), (limit, 401), (limit + 1, 431)):
        connection.sendall(f"GET {path} HTTP/1.1\r\nx: {'x' * (size - len(path) - 1)}\r\n\r\n".encode())
        given, reply = answer(connection)
        assert given == status
    assert "64 KiB" in reply["error"]["message"]


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\ncookie: "])
def test_a_head_is_refused_before_it_ends(connection, start):
    connection.sendall(start + b"x" * 2**18)
    assert answer(connection)[0] == 431


def test_what_is_not_http_gets_the_usual_form_of_error(connection):
    connection.sendall(b"GET /a b HTTP/1.1\r\n\r\n")
    status, reply = answer(connection)
    assert (status, set(reply["error"])) == (400, {"code", "message", "field"})


def test_a_json_body_and_an_upload(http):
    (limit,) = FIGURES["JSON body, or job file"]
    for as_sent in (bytes, lambda content: iter([content])):
        for more, status in ((0, 200), (1, 413)):
            body, content = json.dumps(JOB).encode().ljust(limit + more), bytes(UPLOAD_BYTES + more)
            assert http.post("/jobs/check", content=as_sent(body)).status_code == status
            path = f"/blobs/sha256:{hashlib.sha256(content).hexdigest()}"
            assert http.put(path, content=as_sent(content)).status_code == status
            assert http.get(path).is_success == (not more)


@pytest.mark.parametrize(
    ("target", "limit"), [("POST /api/v1/jobs", "1 MiB"), (f"PUT /api/v1/blobs/sha256:{'0' * 64}", "64 KiB")]
)
def test_a_large_body_is_refused_unsent_and_is_not_read_to_its_end(site, connection, target, limit):
    head = f"{target} HTTP/1.1\r\nauthorization: Bearer {site.address.token}\r\ncontent-length: {2**40}\r\n\r\n"
    connection.sendall(head.encode())
    status, reply = answer(connection)
    assert (status, limit in reply["error"]["message"]) == (413, True)
    with pytest.raises(ConnectionError):
        for _ in range(256):
            connection.sendall(bytes(2**20))
    assert not list(site.home.blobs.rglob("*.draft"))


def test_the_sdk_and_the_cli_show_a_refusal_that_comes_while_they_send(site):
    with pytest.raises(TooLarge, match="1 MiB"):
        site.submit("true", env={f"V{index}": "x" * 100_000 for index in range(12)})
    with pytest.raises(InvalidInput):
        site.client.jobs.find("x" * 70_000)
    with open(site.cwd / "large", "wb") as file:
        file.truncate(2 * FIGURES["Unread rest of a refused body"][0])
    assert "max_upload_size" in site.cli("run", "--snapshot", "--", "true", code=2).stderr
    with pytest.raises(TooLarge, match="max_upload_size"):
        site.client.datasets.add("large", site.cwd / "large")


def test_page_sizes_and_texts_in_every_query(http):
    in_jobs, elsewhere = FIGURES["Search text, in jobs; in a log or a dataset"]
    (page_size,) = FIGURES["Page size (`limit`, `lines`)"]
    bounds = {
        (path.removeprefix("/api/v1"), each["name"]): each["schema"].get("maximum") or each["schema"].get("maxLength")
        for path, methods in http.get("/openapi.json").json()["paths"].items()
        for each in methods.get("get", {}).get("parameters", ())
    }
    assert {bound for (_, name), bound in bounds.items() if name in ("limit", "lines")} == {page_size}
    assert bounds["/jobs/{job_id}/logs/search", "text"] == bounds["/datasets/{dataset}/records", "search"] == elsewhere
    (key_length,) = FIGURES["`Idempotency-Key`"]
    for more, is_taken in ((0, True), (1, False)):
        assert http.get("/jobs", params={"limit": page_size + more}).is_success == is_taken
        assert http.get("/jobs", params={"search": "x" * (in_jobs + more)}).is_success == is_taken
        key = {"Idempotency-Key": "x" * (key_length + more)}
        assert http.post("/jobs", json=JOB, headers=key).is_success == is_taken


def test_every_way_into_the_queue_counts_a_users_unfinished_jobs(site, http):
    stopped = site.client.jobs.stop(site.submit("sleep 1000").id, force=True)
    site.finish(stopped)
    service = {"model": "any/model"}
    first = http.post("/jobs", json=JOB | {"command": "sleep 1000"}, headers={"Idempotency-Key": "first"}).json()
    serving = http.post("/inference", json=service).json()["job"]
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda _: http.post("/jobs", json=JOB).status_code, range(8))
        assert sorted(statuses) == [201] + [409] * 7

    ways = {"/jobs": JOB, "/jobs/check": JOB, "/inference": {"model": "another/model"}}
    for path, body in (ways | {f"/jobs/{stopped.id}/{way}": {} for way in ("resume", "resubmit")}).items():
        error = http.post(path, json=body).json()["error"]
        assert (error["code"], "`max_jobs_per_user` is 3" in error["message"]) == ("too_many_jobs", True), path
    assert site.status(stopped) == "stopped"

    # These make no new job.
    again = http.post("/jobs", json=JOB | {"command": "sleep 1000"}, headers={"Idempotency-Key": "first"})
    assert again.json()["id"] == first["id"]
    assert http.post("/inference", json=service).json()["job"]["id"] == serving["id"]
    colleague = site.colleague(role="admin", tenant="default")
    site.client.jobs.stop(colleague.submit("true").id)

    site.client.jobs.stop(serving["id"])
    assert site.client.jobs.resume(stopped.id).status == "queued"
    with pytest.raises(Conflict, match="admin has 3"):
        site.submit("true")


def test_the_count_of_a_users_jobs_reads_only_the_index_of_the_unfinished(tmp_path):
    platform, counts = Platform(tmp_path), []
    with platform.running():

        @event.listens_for(platform.ctx.db.engine, "before_cursor_execute")
        def note(connection, cursor, statement, values, *_):
            if "count(*)" in statement and "jobs.owner_id =" in statement:
                counts.append((statement, values))

        platform.submit("true")
        with platform.ctx.db.engine.connect() as connection:
            (step,) = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {counts[0][0]}", counts[0][1])
    assert "COVERING INDEX ix_jobs_owner_id_status (owner_id=? AND status=?)" in step.detail


def test_resubmitting_cannot_grow_a_spec_without_end(site, http):
    half = {f"V{index}": "x" * 100_000 for index in range(6)}
    job = site.submit("true", env=half)
    reply = http.post(f"/jobs/{job.id}/resubmit", json={"changes": {f"env.{k}B": v for k, v in half.items()}})
    assert (reply.status_code, reply.json()["error"]["field"]) == (413, "changes")


def test_what_a_job_writes_beyond_a_limit_is_marked(site):
    rows = ("Log line", "Log line in a page or a search", "Metric series of one replica", "Name of a series")
    line, shown, series, name = (FIGURES[row][0] for row in rows)
    script = f"""
import json, os
print("a" * {shown}, "b" * {shown + 1}, "c" * {line}, "d" * {3 * line}, sep="\\n")
names = ["x" * {name + 1}, "x" * {name}, *(f"s{{index}}" for index in range({series}))]
print(json.dumps(dict.fromkeys(["step", *names], 1)), file=open(os.environ["TRAINSHED_METRICS_FILE"], "a"))
#"""
    job = site.run(python(script.ljust(FIGURES["Command, argument or variable"][0], "#")))
    assert job.status == "succeeded"
    lines = site.lines(job)
    assert lines[:3] == ["a" * shown, "b" * (shown + 1), "c" * line]
    assert len(lines) > 4
    assert "".join(lines[3:]) == "d" * 3 * line
    assert site.client.logs.preview(job.id).lines[:2] == ["a" * shown, "b" * shown + "…"]
    metrics = site.client.jobs.metrics(job.id)
    assert {each.name for each in metrics.series} == {"x" * name, *(f"s{index}" for index in range(series - 1))}
    assert [
        str(limit) in text.replace(",", "") for limit, text in zip((name, series), metrics.warnings, strict=True)
    ] == [True] * 2


def test_a_websocket_message(site):
    (limit,) = FIGURES["WebSocket message"]
    job = site.submit("sleep 1000")
    eventually(lambda: site.status(job) == "running")
    url = f"{site.address.url.replace('http', 'ws')}/api/v1/jobs/{job.id}/shell"
    options = {"additional_headers": {"Authorization": f"Bearer {site.address.token}"}, "proxy": None}
    with connect(url, **options) as shell:
        shell.send(json.dumps({"command": ["cat"]}).ljust(limit))
        assert json.loads(shell.recv(60))["error"] is None
        with pytest.raises(ConnectionClosedError) as closed:
            shell.send(bytes(limit + 1))
            list(shell)
    assert closed.value.rcvd.code == 1009


def test_jobs_in_a_comparison(http):
    limit = FIGURES["Jobs in a comparison; in a TensorBoard"][0]
    two = [http.post("/jobs", json=JOB).json()["id"] for _ in range(2)]
    for number, status in ((limit, 200), (limit + 1, 422)):
        assert http.get("/jobs/compare", params={"job": (two * limit)[:number]}).status_code == status
