import stat

import pytest
from sqlalchemy import select

from trainshed.db.people import ProjectRow, SecretRow, UserRow
from trainshed.services.secrets import check_secrets, reveal_secrets
from trainshed.spec.errors import Forbidden, InvalidInput, NotFound, Unavailable
from trainshed.spec.secret import MAX_SECRET_BYTES

VALUE = "hf_s3cr3t"


def scope(session, user, project="default"):
    owner = session.scalar(select(UserRow).where(UserRow.name == user))
    query = select(ProjectRow.id).where(ProjectRow.tenant_id == owner.tenant_id, ProjectRow.name == project)
    return {"owner_id": owner.id, "project_id": session.scalar(query)}


def reveal(shed, user, *names, project="default"):
    with shed.ctx.db.read() as session:
        return reveal_secrets(shed.ctx, session, **scope(session, user, project), names=iter(names))


def test_a_value_is_in_no_answer_and_no_file(shed):
    member = shed.user("member")
    replies = [member.secrets.set("hf", VALUE), member.secrets.list(), shed.admin.audit.list()]
    assert not any(VALUE in reply.model_dump_json() for reply in replies)
    assert VALUE.encode() not in shed.stored_bytes()
    assert stat.S_IMODE(shed.ctx.home.secret_key_file.stat().st_mode) == 0o600
    assert reveal(shed, "member", "hf") == {"hf": VALUE}


def test_a_personal_secret_wins_and_is_nobody_elses(shed):
    member, manager = shed.user("member"), shed.user("manager", "manager")
    manager.projects.create("vision")
    member.secrets.set("hf", "mine\n密")
    manager.secrets.set("hf", "ours", project="default")
    assert (reveal(shed, "member", "hf"), reveal(shed, "manager", "hf")) == ({"hf": "mine\n密"}, {"hf": "ours"})
    assert [secret.project for secret in member.secrets.list().items] == [None, "default"]
    assert [secret.project for secret in manager.secrets.list().items] == ["default"]
    with pytest.raises(NotFound):
        manager.secrets.delete("hf")

    with shed.ctx.db.read() as session:
        check_secrets(session, **scope(session, "member", "vision"), names=["hf"])
        with pytest.raises(InvalidInput, match="`trainshed secret set hf`") as refusal:
            check_secrets(session, **scope(session, "manager", "vision"), names=["hf"])
    assert refusal.value.field == "secrets"
    member.secrets.delete("hf")
    assert reveal(shed, "member", "hf") == {"hf": "ours"}


def test_a_shared_secret_is_changed_by_whoever_set_it_or_a_manager(shed):
    member, peer, manager = shed.user("member"), shed.user("peer"), shed.user("manager", "manager")
    member.secrets.set("hf", "first", project="default")
    for attempt in (
        lambda: peer.secrets.set("hf", "peer's", project="default"),
        lambda: peer.secrets.delete("hf", project="default"),
        lambda: shed.user("viewer", "viewer").secrets.set("own", "value"),
    ):
        with pytest.raises(Forbidden):
            attempt()
    for client, value in ((manager, "second"), (member, "third")):
        client.secrets.set("hf", value, project="default")
        assert reveal(shed, "peer", "hf") == {"hf": value}
    manager.secrets.delete("hf", project="default")
    assert peer.secrets.list(project="default").items == []


def test_a_refused_value_is_not_repeated(shed):
    for content in (
        '{"value": "s3cr3t\\u0000"}',
        '{"value": "s3cr3t\\ud800"}',
        '{"value": ["s3cr3t"]}',
        '{"valeu": "s3cr3t\\u0000"}',
        '{"value": "s3cr3t',
        '"s3cr3t"',
        '{"value": ""}',
        f'{{"value": "s3cr3t{"é" * (MAX_SECRET_BYTES // 2)}"}}',
    ):
        reply = shed.request("PUT", "/secrets/hf", shed.owner_token, content=content)
        assert (reply.status_code, "s3cr3t" in reply.text) == (422, False), content[:40]
    assert shed.admin.secrets.list().items == []
    shed.admin.secrets.set("hf", "x" * MAX_SECRET_BYTES)


def test_a_lost_key_is_explained_and_replaced_only_on_request(shed):
    secrets, file = shed.admin.secrets, shed.ctx.home.secret_key_file
    secrets.set("old", VALUE)
    backup = file.read_text()
    for lose in (file.unlink, lambda: file.write_text("junk")):
        lose()
        for attempt in (lambda: reveal(shed, "admin", "old"), lambda: secrets.set("new", VALUE)):
            with pytest.raises(Unavailable, match=r"secrets\.key .* restore it from a backup"):
                attempt()
        assert reveal(shed, "admin") == {}
    file.write_text(backup)
    assert reveal(shed, "admin", "old") == {"old": VALUE}

    file.write_text("")
    secrets.set("new", VALUE)
    assert reveal(shed, "admin", "new") == {"new": VALUE}
    with pytest.raises(Unavailable, match="Set it again: trainshed secret set old"):
        reveal(shed, "admin", "old")


def test_a_stored_value_opens_only_in_its_own_row(shed):
    shed.admin.secrets.set("hf", VALUE)
    shed.user("member").secrets.set("hf", "other")
    with shed.ctx.db.write() as session:
        admins, members = session.scalars(select(SecretRow).order_by(SecretRow.id))
        members.encrypted = admins.encrypted
    with pytest.raises(Unavailable, match="Set it again"):
        reveal(shed, "member", "hf")
