import pytest

from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound


def names(page):
    return [item.name for item in page.items]


def test_only_administrators_create_tenants_and_see_them_all(shed):
    manager = shed.user("manager", "manager")
    assert names(shed.admin.tenants.list()) == ["blue", "default", "red"]
    assert names(manager.tenants.list()) == ["red"]
    assert names(manager.projects.list()) == ["default"]
    with pytest.raises(Forbidden):
        manager.tenants.create("green")
    with pytest.raises(Conflict, match="already a tenant 'red'"):
        shed.admin.tenants.create("RED")
    for name in ("", "a b", "../x", "a\0", "x" * 64):
        with pytest.raises(InvalidInput, match="name"):
            shed.admin.tenants.create(name)


def test_only_administrators_act_in_another_tenant(shed, monkeypatch):
    shed.client(shed.owner_token, tenant="blue").projects.create("vision")
    assert names(shed.user("member", tenant="blue").projects.list()) == ["default", "vision"]
    assert names(shed.admin.projects.list()) == ["default"]

    token = shed.admin.users.create("manager", tenant="red", role="manager").token
    assert shed.client(token, tenant="red").whoami().tenant == "red"
    for other in ("blue", "absent"):
        with pytest.raises(NotFound, match=f"There is no tenant '{other}'"):
            shed.client(token, tenant=other).projects.list()

    monkeypatch.setenv("TRAINSHED_TENANT", "blue")
    assert shed.client(shed.owner_token).whoami().tenant == "blue"
    with pytest.raises(InvalidInput, match="not a tenant's name"):
        shed.client(shed.owner_token, tenant="蓝").whoami()


def test_managers_create_projects_and_delete_empty_ones(shed, tmp_path):
    manager, member = shed.user("manager", "manager"), shed.user("member")
    for name in ("模型", "full"):
        manager.projects.create(name)
    with pytest.raises(Conflict, match="already"):
        manager.projects.create("full")
    for action in (member.projects.create, member.projects.delete):
        with pytest.raises(Forbidden):
            action("full")

    (tmp_path / "a.csv").write_text("prompt,response\nhello,world\n")
    member.datasets.add("greetings", tmp_path / "a.csv", project="full")
    member.secrets.set("key", "value", project="full")
    with pytest.raises(Conflict, match="still has datasets and secrets"):
        manager.projects.delete("full")
    with pytest.raises(Conflict, match="names no project"):
        manager.projects.delete("default")
    manager.projects.delete("模型")
    assert names(member.projects.list()) == ["default", "full"]


def test_another_tenants_things_do_not_exist_for_any_role(shed):
    other = shed.user("other", "manager", "blue")
    other.projects.create("vision")
    other.secrets.set("key", "value", project="vision")
    token_id = other.tokens.list().items[0].id
    requests = [
        ("DELETE", "/projects/vision", None),
        ("POST", "/users", {"name": "new", "tenant": "blue", "role": "admin"}),
        ("GET", "/users?tenant=blue", None),
        ("GET", "/users/other", None),
        ("PATCH", "/users/other", {"disabled": True}),
        ("PATCH", "/users/admin", {"disabled": True}),
        ("PUT", "/users/other/password", {"password": "long enough"}),
        ("POST", "/tokens", {"name": "ci", "user": "other"}),
        ("GET", "/tokens?user=other", None),
        ("DELETE", f"/tokens/{token_id}", None),
        ("PUT", "/secrets/key?project=vision", {"value": "mine"}),
        ("GET", "/secrets?project=vision", None),
        ("DELETE", "/secrets/key?project=vision", None),
    ]
    for role in ("viewer", "member", "manager"):
        token = shed.admin.users.create(role, tenant="red", role=role).token
        for method, path, body in requests:
            reply = shed.request(method, path, token, json=body)
            assert (reply.status_code, reply.json()["error"]["code"][:8]) == (404, "unknown_"), (role, method, path)
        assert shed.client(token).secrets.list().items == []
