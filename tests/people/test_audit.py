import pytest

from trainshed.spec.errors import Forbidden, InvalidInput


def test_every_change_is_recorded_and_a_refused_one_is_not(shed):
    manager = shed.user("manager", "manager")
    manager.projects.create("vision")
    manager.projects.delete("vision")
    manager.users.create("new")
    manager.users.set_role("new", "viewer")
    manager.users.set_password("new", "correct horse")
    login = shed.log_in(user="new", password="correct horse").json()
    shed.log_in(user="new", password="wrong horse")
    manager.users.disable("new")
    manager.users.enable("new")
    token = manager.tokens.create("ci")
    manager.tokens.revoke(token.id)
    manager.secrets.set("hf", "value")
    manager.secrets.delete("hf")
    with pytest.raises(Forbidden):
        manager.users.set_role("new", "admin")

    page = manager.audit.list()
    assert [(entry.user, entry.action, entry.subject) for entry in reversed(page.items)] == [
        ("admin", "tenant.create", "red"),
        ("admin", "user.create", "manager"),
        ("manager", "project.create", "vision"),
        ("manager", "project.delete", "vision"),
        ("manager", "user.create", "new"),
        ("manager", "user.role", "new"),
        ("manager", "user.password", "new"),
        ("new", "login.succeed", "new"),
        (None, "login.fail", "new"),
        ("manager", "user.disable", "new"),
        ("manager", "user.enable", "new"),
        ("manager", "token.create", token.id),
        ("manager", "token.revoke", token.id),
        ("manager", "secret.set", "hf"),
        ("manager", "secret.delete", "hf"),
    ]
    assert not any(hidden in page.model_dump_json() for hidden in ("horse", token.token, login["token"]))


def test_managers_read_their_tenants_entries_and_administrators_all(shed):
    manager, member = shed.user("manager", "manager"), shed.user("member")
    shed.log_in(user="a password by mistake", password="wrong")
    assert {entry.tenant for entry in manager.audit.list().items} == {"red"}
    assert {entry.tenant for entry in shed.admin.audit.list().items} == {"red", "blue", None}
    assert b"by mistake" not in shed.stored_bytes()
    with pytest.raises(Forbidden):
        member.audit.list()


def test_pages_and_filters(shed):
    audit = shed.admin.audit
    shed.user("manager", "manager").projects.create("vision")
    everything = audit.list().items
    first = audit.list(limit=2)
    shed.admin.projects.create("later")
    second = audit.list(limit=2, cursor=first.next_cursor)
    assert (first.items + second.items, second.next_cursor) == (everything, None)

    assert [entry.subject for entry in audit.list(action="project").items] == ["later", "vision"]
    assert [entry.subject for entry in audit.list(action="project.create", user="manager").items] == ["vision"]
    assert audit.list(action="%").items == audit.list(user="a\0").items == []
    for cursor in ("junk", "9" * 10, "9" * 30):
        with pytest.raises(InvalidInput, match="next_cursor"):
            audit.list(cursor=cursor)
