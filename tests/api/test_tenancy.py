"""Walks every route of the OpenAPI description with every role, so that a new route cannot miss its checks."""

import hashlib
import importlib
import pkgutil
import re
from types import SimpleNamespace

import pytest
from starlette.routing import WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.containers.images import layer, write_archive
from tests.harness import Site
from trainshed import api

#: Everything of the first tenant's has this in its name.
MARK = "hidden"
ROWS = b"prompt,completion\na,b\n"
DIGEST = f"sha256:{hashlib.sha256(ROWS).hexdigest()}"
#: These name something in the caller's own tenant, and make it if it is not there.
MAKES_ITS_OWN = {"PUT /blobs/{digest}", "PUT /secrets/{secret}"}
ANYONE = {
    "POST /images/offered",
    "POST /login",
    "POST /login/link",
    "POST /tokens",
    "DELETE /tokens/{token_id}",
    "PUT /users/{user}/password",
}
ANYONE |= {"POST /jobs/{job_id}/tensorboard"}
MEMBERS = {
    "POST /inference",
    "POST /datasets/preview",
    "POST /algorithms",
    *("POST /topics", "POST /topics/{topic}/subscriptions", "POST /topics/{topic}/test"),
    "POST /images",
    *("POST /models", "POST /models/check", "POST /jobs/{job_id}/models"),
    *MAKES_ITS_OWN,
    *("POST /datasets", "POST /jobs", "POST /jobs/check", "POST /jobs/{job_id}/resubmit", "DELETE /secrets/{secret}"),
}
MANAGERS = {
    "POST /jobs/{job_id}/openai/chat/completions",
    "DELETE /algorithms/{algorithm}",
    *("DELETE /topics/{topic}", "DELETE /topics/{topic}/subscriptions/{subscription}"),
    *("PATCH /images/{image}", "DELETE /images/{image}"),
    *("PATCH /datasets/{dataset}", "DELETE /datasets/{dataset}"),
    *("PATCH /models/{model}", "DELETE /models/{model}"),
    *(f"POST /jobs/{{job_id}}/{action}" for action in ("resume", "release", "restore", "purge")),
    "DELETE /jobs/{job_id}/checkpoint",
    "POST /jobs/{job_id}/stacks",
    *("POST /jobs/{job_id}/stop", "POST /jobs/{job_id}/priority", "POST /jobs/{job_id}/retry-upload", "GET /audit"),
    *("POST /projects", "DELETE /projects/{project}", "POST /users", "PATCH /users/{user}"),
}
BODIES = {
    "POST /jobs": {"kind": "training", "command": "true"},
    "POST /jobs/check": {"kind": "training", "command": "true"},
    "POST /projects": {"name": "new"},
    "POST /tenants": {"name": "new"},
    "POST /users": {"name": "new"},
    "PATCH /users/{user}": {"role": "viewer"},
    "PUT /users/{user}/password": {"password": "a long enough password"},
    "PUT /secrets/{secret}": {"value": "a value"},
}


@pytest.fixture(scope="module")
def world(tmp_path_factory, program):
    """A tenant that has one of everything, a member's, and the only node."""
    program("bwrap")
    folder = tmp_path_factory.mktemp("tenancy")
    site = Site(folder).start("--cpus=1")
    admin, owner = site.client, site.colleague(tenant=MARK, name=f"{MARK}-user")
    (folder / "env" / "bin").mkdir(parents=True)
    (folder / "env" / "bin" / "python").touch()
    paths = {admin.environments: {"path": str(folder / "env")}, admin.storages: {"path": str(site.cwd)}}
    for catalog in (admin.pools, admin.queues, admin.flavors, admin.environments, admin.storages):
        catalog.create(MARK, tenants=[MARK], **paths.get(catalog, {}))
    admin.nodes.update("local", pool=MARK)
    admin.policies.update(MARK, queue=MARK)
    site.colleague(tenant=MARK, role="manager").client.projects.create(MARK)
    (folder / "rows.csv").write_bytes(ROWS)
    owner.client.datasets.add(MARK, folder / "rows.csv")
    admin.registries.create(MARK, tenants=[MARK], address="127.0.0.1:1")
    owner.client.images.add(MARK, archive=write_archive(folder / "image.tar", [layer({"/a": b""})]).path)
    admin.judges.create(MARK, tenants=[MARK], url="http://127.0.0.1:1/v1", model=MARK)
    admin.notifiers.create(MARK, tenants=[MARK], url="json://127.0.0.1:1")
    owner.client.topics.create(MARK)
    (folder / "model").mkdir()
    (folder / "model" / "model.pt").touch()
    owner.client.models.add(MARK, folder / "model", share="tenant")
    owner.client.secrets.set(MARK, "a value")
    owner.client.algorithms.create(MARK, {"kind": "training", "command": "true"})
    job = owner.run("echo output | tee $TRAINSHED_OUTPUT_DIR/model_1.pt", name=MARK)
    names = dict.fromkeys(("dataset", "name", "project", "secret", "tenant"), MARK)
    names |= {
        "algorithm": MARK,
        "topic": MARK,
        "subscription": owner.client.topics.subscribe(MARK, MARK).id,
        "model": f"{MARK}:{MARK}",
        "file": "model.pt",
        "job_id": job.id,
        "report_file": "report.html",
        "matrix": "last",
        "image": f"{MARK}::{MARK}:latest",
        "digest": DIGEST,
        "user": f"{MARK}-user",
        "token_id": owner.client.tokens.create(MARK).id,
    }
    with site.http() as http:
        paths = http.get("/openapi.json").json()["paths"]
    routes = {f"{m.upper()} {p.removeprefix('/api/v1')}": about for p, ms in paths.items() for m, about in ms.items()}
    yield SimpleNamespace(site=site, owner=owner, names=names, routes=routes)
    site.close()


def call(world, user, route, /, **query):
    """A route with a new kind of parameter fails here until `world` has such an object."""
    method, path = route.split()
    names = world.names | ({"name": "local"} if path.startswith("/nodes") else {})
    with world.site.http(Authorization=f"Bearer {user.token}") as http:
        body = None if method == "GET" else BODIES.get(route, {})
        return http.request(method, re.sub(r"\{(\w+)\}", lambda name: names[name[1]], path), params=query, json=body)


def test_the_owner_does_find_all_that_is_hidden_from_others(world):
    replies = {route: call(world, world.owner, route) for route in world.routes if re.match(r"GET .*\{", route)}
    assert len(replies) > 15
    assert {route: reply.json()["error"]["code"] for route, reply in replies.items() if not reply.is_success} == {
        **{f"GET /jobs/{{job_id}}/report{part}": "no_report" for part in ("", "/samples", "/files/{report_file}")},
        **{f"GET /jobs/{{job_id}}/confusion/{{matrix}}{part}": "no_confusion_matrix" for part in ("", "/image")},
        "GET /jobs/{job_id}/inference": "not_an_inference_job",
        "GET /jobs/{job_id}/openai/models": "not_an_inference_job",
    }


@pytest.mark.parametrize("role", ["viewer", "member", "manager"])
def test_another_tenants_object_answers_404_on_every_route(world, role):
    stranger = world.site.colleague(role=role)
    replies = {route: call(world, stranger, route) for route in world.routes.keys() - MAKES_ITS_OWN if "{" in route}
    assert {route: reply.status_code for route, reply in replies.items() if reply.status_code != 404} == {}
    assert replies["GET /jobs/{job_id}/report"].json()["error"]["code"] == "unknown_job"


@pytest.mark.parametrize("role", ["viewer", "member", "manager"])
def test_no_list_and_no_filter_shows_another_tenants_things(world, role):
    stranger = world.site.colleague(role=role)
    filters = {"project": MARK, "tenant": MARK, "user": f"{MARK}-user", "job": MARK, "cursor": world.names["job_id"]}
    for route, about in world.routes.items():
        if re.fullmatch(r"GET [^{]*", route):
            assert MARK not in call(world, stranger, route).text, route
            for name in filters.keys() & {parameter["name"] for parameter in about.get("parameters", ())}:
                reply = call(world, stranger, route, **{name: filters[name]})
                assert reply.is_client_error or reply.json()["items"] == [], (route, name)
    with world.site.http(Authorization=f"Bearer {stranger.token}", **{"Trainshed-Tenant": MARK}) as http:
        assert http.get("/jobs").status_code == 404


@pytest.mark.parametrize(
    ("role", "allowed"), [("viewer", ANYONE), ("member", ANYONE | MEMBERS), ("manager", ANYONE | MEMBERS | MANAGERS)]
)
def test_within_a_tenant_a_role_may_change_only_what_it_is_meant_to(world, role, allowed):
    colleague = world.site.colleague(tenant=MARK, role=role)
    changing = {route for route in world.routes if not route.startswith("GET")} | {"GET /audit", "GET /server/backups"}
    assert allowed <= changing
    replies = {route: call(world, colleague, route).status_code for route in changing - allowed}
    # Someone else's personal secret is not there at all.
    assert {route: status for route, status in replies.items() if status != 403} in (
        {},
        {"DELETE /secrets/{secret}": 404},
    )


def test_an_administrator_sees_and_stops_any_tenants_job(world):
    job = world.owner.submit("sleep 1000")
    assert job.id in {each.id for each in world.site.client.jobs.list().items}
    world.site.client.jobs.stop(job.id)
    assert world.owner.finish(job).status == "stopped"
    assert ("admin", "job.stop", job.id) in [
        (e.user, e.action, e.subject) for e in world.site.client.audit.list().items
    ]


def test_every_websocket_route_demands_a_token_and_hides_other_tenants(world):
    """They are not in the OpenAPI description, so they are looked for in the modules of routes."""
    modules = (importlib.import_module(f"{api.__name__}.{each.name}") for each in pkgutil.iter_modules(api.__path__))
    routes = (route for module in modules if hasattr(module, "router") for route in module.router.routes)
    paths = [route.path.format(**world.names) for route in routes if isinstance(route, WebSocketRoute)]
    assert paths

    def status(path, token):
        url = f"{world.site.address.url.replace('http', 'ws')}/api/v1{path}"
        with pytest.raises(InvalidStatus) as refusal:
            connect(url, additional_headers={"Authorization": f"Bearer {token}"}, proxy=None)
        return refusal.value.response.status_code

    strangers = [world.site.colleague(role=role).token for role in ("viewer", "member", "manager")]
    for path in paths:
        assert [status(path, token) for token in ("unknown", *strangers)] == [401, 404, 404, 404]
        assert status(path, world.owner.token) == 409  # the job has ended
