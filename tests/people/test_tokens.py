import pytest

from trainshed.services.accounts import set_up_owner
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound


def test_a_token_is_stored_hashed_and_expires(shed):
    viewer = shed.user("viewer", "viewer")
    token = viewer.tokens.create("ci", expires_in="1h")
    assert token.token.encode() not in shed.stored_bytes()
    assert token.token not in viewer.tokens.list().model_dump_json()
    shed.now += 3599
    assert shed.works(token.token)
    shed.now += 1
    assert not shed.works(token.token)
    assert [token.name for token in viewer.tokens.list().items] == ["first"]
    for lifetime in ("0s", "never", "9999d"):
        with pytest.raises(InvalidInput, match="expires_in"):
            viewer.tokens.create("ci", expires_in=lifetime)


def test_a_token_is_revoked_by_its_user_or_a_manager(shed):
    member, peer, manager = shed.user("member"), shed.user("peer"), shed.user("manager", "manager")
    for revoker in (member, manager):
        token = member.tokens.create("ci")
        with pytest.raises(Forbidden):
            peer.tokens.revoke(token.id)
        assert shed.works(token.token)
        revoker.tokens.revoke(token.id)
        assert not shed.works(token.token)
        with pytest.raises(NotFound):
            revoker.tokens.revoke(token.id)
    with pytest.raises(Forbidden):
        peer.tokens.create("mine", user="member")


def test_a_login_by_token_ends_with_that_token(shed):
    member = shed.user("member")
    parent = member.tokens.create("laptop", expires_in="2d")
    login = shed.log_in(token=parent.token).json()
    second = shed.log_in(token=login["token"]).json()
    assert login["expires_at"] == parent.model_dump(mode="json")["expires_at"]
    member.tokens.revoke(parent.id)
    assert (shed.works(login["token"]), shed.works(second["token"])) == (False, False)


def test_the_owners_token_lasts_until_its_file_is_deleted(shed):
    (owners,) = shed.admin.tokens.list().items
    with pytest.raises(Conflict, match=r"owner\.token"):
        shed.admin.tokens.revoke(owners.id)
    shed.now += 20 * 365 * 86400
    namesake = shed.user("member").tokens.create(owners.name).token
    login = shed.log_in(token=shed.owner_token).json()["token"]
    assert set_up_owner(shed.ctx) == shed.owner_token
    assert shed.works(login)

    shed.ctx.home.owner_token_file.unlink()
    assert shed.client(set_up_owner(shed.ctx)).whoami().user == "admin"
    assert (shed.works(shed.owner_token), shed.works(login)) == (False, False)
    assert shed.client(namesake).whoami().user == "member"
