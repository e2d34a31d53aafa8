import pytest

from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, RateLimited, Unauthorized

PASSWORD = "correct horse"


def test_a_manager_manages_the_tenants_users(shed):
    manager = shed.user("manager", "manager")
    new = manager.users.create("new")
    member = shed.client(new.token)
    assert (member.whoami().tenant, member.whoami().role) == ("red", "member")
    assert [user.name for user in manager.users.list().items] == ["manager", "new"]
    assert [user.name for user in shed.admin.users.list().items] == ["admin", "manager", "new"]
    assert new.token not in repr(new)

    for attempt in (
        member.users.list,
        lambda: member.users.get("manager"),
        lambda: member.users.create("friend", role="viewer"),
        lambda: member.users.set_role("new", "manager"),
        lambda: member.users.disable("manager"),
        lambda: member.users.set_password("manager", PASSWORD),
    ):
        with pytest.raises(Forbidden):
            attempt()
    manager.users.set_role("new", "viewer")
    assert member.whoami().role == "viewer"
    with pytest.raises(Conflict, match="is taken"):
        shed.admin.users.create("New", tenant="blue")


def test_a_manager_can_neither_make_nor_touch_an_administrator(shed):
    manager, boss = shed.user("manager", "manager"), shed.user("boss", "admin")
    for attempt in (
        lambda: manager.users.create("puppet", role="admin"),
        lambda: manager.users.set_role("manager", "admin"),
        lambda: manager.users.set_role("boss", "member"),
        lambda: manager.users.disable("boss"),
        lambda: manager.users.set_password("boss", PASSWORD),
        lambda: manager.tokens.create("mine", user="boss"),
        lambda: manager.tokens.list(user="boss"),
        lambda: manager.tokens.revoke(boss.tokens.list().items[0].id),
    ):
        with pytest.raises(Forbidden, match="administrator"):
            attempt()
    assert boss.whoami().role == "admin"


def test_what_a_manager_knew_does_not_open_a_later_administrators_account(shed):
    manager = shed.user("manager", "manager")
    token = manager.users.create("rising").token
    manager.users.set_password("rising", PASSWORD)
    shed.admin.users.set_role("rising", "admin")
    assert not shed.works(token)
    assert shed.log_in(user="rising", password=PASSWORD).status_code == 401
    assert shed.client(shed.admin.tokens.create("new", user="rising").token).whoami().role == "admin"


def test_the_owner_cannot_be_demoted_or_disabled(shed):
    for client in (shed.admin, shed.user("boss", "admin")):
        with pytest.raises(Conflict, match="owns this server"):
            client.users.set_role("admin", "manager")
        with pytest.raises(Conflict, match="owns this server"):
            client.users.disable("admin")


def test_disabling_cuts_off_every_way_in(shed):
    member = shed.user("member")
    member.users.set_password("member", PASSWORD)
    tokens = [member.tokens.create("ci").token, shed.log_in(user="member", password=PASSWORD).json()["token"]]
    assert shed.admin.users.disable("member").disabled
    with pytest.raises(Unauthorized):
        member.whoami()
    assert shed.log_in(user="member", password=PASSWORD).status_code == 401
    with pytest.raises(Conflict, match="user enable member"):
        shed.admin.tokens.create("ci", user="member")

    shed.admin.users.enable("member")
    assert not any(map(shed.works, tokens))
    assert shed.works(shed.log_in(user="member", password=PASSWORD).json()["token"])


def test_replacing_ones_password_needs_the_old_one_and_ends_other_logins(shed):
    viewer = shed.user("viewer", "viewer")
    assert viewer.users.set_password("viewer", PASSWORD).has_password
    here, elsewhere = (shed.log_in(user="viewer", password=PASSWORD).json()["token"] for _ in range(2))
    with pytest.raises(InvalidInput, match="old_password: is required"):
        viewer.users.set_password("viewer", "another one")
    with pytest.raises(Forbidden, match="old password is wrong"):
        viewer.users.set_password("viewer", "another one", old_password="a guess")

    shed.client(here).users.set_password("viewer", "caf\u00e9 au lait", old_password=PASSWORD)
    assert (shed.works(here), shed.works(elsewhere), viewer.whoami().user) == (True, False, "viewer")
    assert shed.log_in(user="viewer", password=PASSWORD).status_code == 401
    assert shed.log_in(user="viewer", password="cafe\u0301 au lait").status_code == 200
    assert b"$argon2id$" in shed.stored_bytes()
    assert b"au lait" not in shed.stored_bytes()


def test_guesses_at_the_old_password_are_limited(shed):
    member = shed.user("member")
    member.users.set_password("member", PASSWORD)
    for _ in range(9):
        shed.ctx.login_throttle.attempt(shed.now, user="member", address=None)
    with pytest.raises(Forbidden):
        member.users.set_password("member", "another one", old_password="a guess")
    with pytest.raises(RateLimited) as refusal:
        member.users.set_password("member", "another one", old_password=PASSWORD)
    assert refusal.value.retry_after_seconds == 600


def test_a_refused_password_is_not_repeated(shed):
    for password in ("hunter2", "hunter2" * 200, "hunter2\0hunter2", ["hunter2"]):
        reply = shed.request("PUT", "/users/admin/password", shed.owner_token, json={"password": password})
        assert (reply.status_code, reply.json()["error"]["field"]) == (422, "password")
        assert "hunter2" not in reply.text
