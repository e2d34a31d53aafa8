import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

JOB = {"kind": "training", "command": "true"}


@pytest.fixture
def http(site):
    with site.http() as http:
        yield http


@pytest.mark.parametrize("header", ["", "Bearer wrong", "Basic YTpi"])
def test_every_route_demands_a_credential(site, http, header):
    paths = http.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"\{\w+\}", "x", path)) for path, methods in paths.items() for method in methods]
    routes.remove(("post", "/api/v1/login"))
    assert len(routes) > 20
    for method, path in routes:
        reply = http.request(method, site.address.url + path, headers={"Authorization": header}, content=b"junk")
        assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthorized"), path
        if method == "get":
            assert http.head(site.address.url + path, headers={"Authorization": header}).status_code in (401, 405), path


def test_the_description_is_whole(http):
    reply = http.get("/openapi.json")
    schemas = reply.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text)) <= set(schemas)
    assert set(schemas["TrainingSpec"]["required"]) == {"kind"}
    assert http.get("/openapi.json").json() == reply.json()


def test_the_description_gives_bounds_and_defaults_as_a_request_may(http):
    reply = http.get("/openapi.json")
    schemas = reply.json()["components"]["schemas"]
    assert not re.search(r'"(ge|le|gt|lt)":', reply.text)
    settings = schemas["TrainingSpec"]["properties"]
    assert (settings["retries"]["minimum"], settings["retries"]["maximum"]) == (0, 1000)
    defaults = {key: each["default"] for key, each in settings.items() if "default" in each}
    assert defaults["grace_period"] == "1m"
    assert http.post("/jobs/check", json=defaults | JOB).status_code == 200
    assert {"type": "null"} in schemas["QueueChange"]["properties"]["weight"]["anyOf"]


def test_a_job_by_plain_http(site, http):
    created = http.post("/jobs", json=JOB | {"command": "python -c 'print(6 * 7)'"})
    assert created.status_code == 201
    assert {"status": "queued", "attempt": 0, "end_reason": None, "exit_code": None}.items() <= created.json().items()
    job = http.get(f"/jobs/{created.json()['id']}/wait").json()
    assert {"status": "succeeded", "attempt": 1, "end_reason": "completed", "exit_code": 0}.items() <= job.items()
    assert job["output_dir"].startswith(str(site.home.path))
    assert http.get(f"/jobs/{job['id']}/logs/raw").text == "42\n"
    assert http.post(f"/jobs/{job['id']}/stop").json() == job


def test_a_repeated_request_makes_one_job(site, http):
    def send(spec):
        return http.post("/jobs", json=spec, headers={"Idempotency-Key": str(site.cwd)})

    with ThreadPoolExecutor(8) as pool:
        assert len({reply.json()["id"] for reply in pool.map(send, [JOB] * 8)}) == 1
    other = send(JOB | {"retries": 1})
    assert (other.status_code, other.json()["error"]["code"]) == (409, "key_reused")


@pytest.mark.parametrize(
    ("content", "status", "field", "words"),
    [
        (b"{", 422, None, "not valid JSON"),
        (b"\xff\xff\xff", 422, None, "not valid JSON"),
        (b"[]", 422, None, "mapping"),
        (b"[" * 100_000, 422, None, "nested"),
        (b" " * (2**20 + 1), 413, None, "1 MiB"),
        (b'{"kind": "training", "command": "a", "command": "b"}', 422, "command", "twice"),
        (b'{"kind": "training", "command": "a", "resources": {"cpu": NaN}}', 422, "resources.cpu", "finite"),
        (b'{"kind": "training", "command": "\\ud800"}', 422, "command", "Unicode"),
        (b'{"kind": "training", "command": "a", "\\ud800": 1}', 422, None, "Unicode"),
        (b'{"kind": "training", "command": "a", "replica": 2}', 422, "replica", "'replicas'"),
        (b'{"kind": "training", "command": "a", "queue": "defualt"}', 422, "queue", "'default'"),
        (b'{"kind": "training", "command": "a", "resources": {"gpu": 5}}', 422, "resources.gpu", "at most 4"),
        (b'{"kind": "training", "command": "a", "code": "/etc"}', 422, "code", "not an upload"),
        (b'{"kind": "training", "command": "a", "in_place": "/no/such"}', 422, "in_place", "no folder"),
        (b'{"kind": "finetune", "model": "a/b", "dataset": "absent"}', 422, "dataset", "dataset add absent"),
        (b'{"kind": "evaluation", "finetune_job": "absent"}', 422, "finetune_job", "No job"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("path", ["/jobs", "/jobs/check"])
def test_a_bad_submission_is_refused_and_leaves_nothing(http, path, content, status, field, words):
    before = http.get("/jobs?limit=1").json()["items"][:1]
    reply = http.post(path, content=content)
    assert (reply.status_code, reply.json()["error"]["field"]) == (status, field)
    assert words in reply.json()["error"]["message"]
    assert [job["id"] for job in http.get("/jobs?limit=1").json()["items"]] == [job["id"] for job in before]


@pytest.mark.parametrize(
    ("path", "status", "field"),
    [
        ("/jobs/absent", 404, None),
        ("/jobs/a%00b", 404, None),
        ("/jobs/find?job=a%00b", 404, None),
        ("/jobs/absent/logs/stream", 404, None),
        ("/jobs?status=done", 422, "status"),
        ("/jobs?limit=0", 422, "limit"),
        ("/jobs?cursor=junk", 422, "cursor"),
        ("/datasets/a@b", 422, "dataset"),
        ("/blobs/..", 404, None),
        ("/blobs/sha256:xyz", 422, "digest"),
        ("/nowhere", 404, None),
    ],
)
def test_every_error_has_one_form(http, path, status, field):
    reply = http.get(path)
    assert (reply.status_code, set(reply.json()["error"])) == (status, {"code", "message", "field"})
    assert reply.json()["error"]["field"] == field


def test_a_route_that_nobody_has_used_yet_refuses_another_method(http):
    reply = http.patch("/jobs/absent/usage")
    # From some release on, FastAPI answers HEAD wherever it answers GET.
    assert (reply.status_code, reply.headers["Allow"].removesuffix(", HEAD")) == (405, "GET")
    assert set(reply.json()["error"]) == {"code", "message", "field"}


def test_pages_hold_their_place_while_jobs_are_added(http):
    made = [http.post("/jobs", json=JOB).json()["id"] for _ in range(4)]
    assert http.get("/jobs?status=&limit=&cursor=").json()["items"][0]["id"] == made[-1]
    first = http.get("/jobs?limit=2").json()
    http.post("/jobs", json=JOB)
    second = http.get("/jobs", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["items"] + second["items"]] == made[::-1]


@pytest.mark.parametrize("header", [{"Trainshed-Machine": "a laptop"}, {"X-Forwarded-For": "a laptop"}])
def test_a_remote_caller_neither_names_nor_sees_the_servers_paths(site, header):
    with site.http(**header) as remote:
        assert remote.post("/jobs", json=JOB).json()["output_dir"] is None
        assert remote.post("/jobs", json=JOB | {"in_place": "/"}).status_code == 403
        (site.cwd / "rows.csv").write_text("prompt,completion\na,b\n")
        site.client.datasets.add("for-remote", site.cwd / "rows.csv")
        refused = remote.post("/jobs", json={"kind": "finetune", "model": "/", "dataset": "for-remote"})
        assert refused.json()["error"]["code"] == "not_mounted"


def test_an_upload_must_match_its_hash(http):
    path = f"/blobs/sha256:{hashlib.sha256(b'right').hexdigest()}"
    assert http.put(path, content=b"wrong").status_code == 422
    assert http.get(path).status_code == 404
    assert http.put(path, content=b"right").json()["size_bytes"] == 5
