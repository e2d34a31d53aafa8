import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from trainshed import Client
from trainshed.api.addresses import client_address
from trainshed.client.login import log_in, log_out
from trainshed.client.stored_login import login_file, read_login, write_login
from trainshed.client.target import choose_target
from trainshed.services.throttle import SLOTS, LoginThrottle
from trainshed.spec.errors import InvalidInput, RateLimited, TrainshedError, Unauthorized

PASSWORD = "correct horse"


@pytest.fixture
def member(shed):
    client = shed.user("member")
    client.users.set_password("member", PASSWORD)
    return client


def test_a_login_is_stored_privately_used_and_revoked(shed, member):
    log_in(f"{shed.url}/api/v1/", user="member", password=PASSWORD)
    token = read_login().token
    assert stat.S_IMODE(login_file().stat().st_mode) == 0o600
    assert PASSWORD not in login_file().read_text()
    with Client() as client:
        assert (client.url, client.whoami().user) == (shed.url, "member")
    assert log_out() == shed.url
    assert (shed.works(token), read_login(), log_out()) == (False, None, None)


def test_a_login_expires_and_can_still_be_forgotten(shed):
    log_in(shed.url, token=shed.owner_token)
    assert read_login().token != shed.owner_token
    shed.now += 30 * 86400
    with Client() as client, pytest.raises(Unauthorized, match="trainshed login"):
        client.whoami()
    assert (log_out(), shed.works(shed.owner_token)) == (shed.url, True)


def test_a_logout_that_cannot_revoke_says_so(shed):
    log_in(shed.url, token=shed.owner_token)
    write_login(read_login().model_copy(update={"url": f"{shed.url}/moved"}))
    with pytest.raises(TrainshedError, match="was not revoked"):
        log_out()
    assert read_login() is None


def test_a_stored_token_goes_to_its_own_server_only(shed, monkeypatch, tmp_path):
    log_in(shed.url, token=shed.owner_token)
    token = read_login().token
    assert choose_target(f"{shed.url}/", None, None, None).token == token
    for other in (f"{shed.url}/other", shed.url.replace("http", "https"), "http://127.0.0.1"):
        assert choose_target(other, None, None, None).token is None

    monkeypatch.setenv("TRAINSHED_HOME", str(tmp_path))
    local = choose_target(None, None, None, None)
    assert (local.url, local.token, local.home.path) == (None, None, tmp_path)
    monkeypatch.setenv("TRAINSHED_URL", f"{shed.url}/other")
    named = choose_target(None, None, None, None)
    assert (named.url, named.token) == (f"{shed.url}/other", None)


def test_a_damaged_login_file_is_explained_and_replaced(shed):
    login_file().parent.mkdir(parents=True)
    login_file().write_text("{")
    with pytest.raises(InvalidInput, match="is damaged"):
        Client()
    assert log_in(shed.url, token=shed.owner_token).id == read_login().token_id


def test_a_refusal_does_not_tell_whether_a_user_exists(shed, member):
    replies = [shed.log_in(user=user, password="wrong horse") for user in ("member", "admin", "nobody")]
    assert {(reply.status_code, reply.text) for reply in replies} == {(401, replies[0].text)}
    for body in ({}, {"user": "member"}, {"user": "a\0", "password": "x"}, {"user": "member", "token": "x"}):
        assert shed.log_in(**body).status_code == 422


def test_failures_lock_a_name_for_a_while_even_when_made_at_once(shed, member):
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda n: shed.log_in(f"192.0.2.{n}", user="member", password="wrong"), range(12))
        assert sorted(reply.status_code for reply in replies) == [401] * 10 + [429] * 2
    shed.now += 100
    refusal = shed.log_in(user="member", password=PASSWORD)
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "500")
    assert refusal.json()["error"]["code"] == "rate_limited"
    assert member.whoami().user == "member"
    assert len(shed.admin.audit.list(action="login").items) == 10
    shed.now += 500
    assert shed.log_in(user="member", password=PASSWORD).status_code == 200


def test_failures_lock_the_address_behind_a_proxy_and_successes_do_not(shed):
    for attempt in range(30):
        assert shed.log_in("192.0.2.1", token=shed.owner_token).status_code == 200
        assert shed.log_in(f"198.51.100.{attempt}, 192.0.2.1", token="wrong").status_code == 401
    assert shed.log_in("192.0.2.1", token=shed.owner_token).status_code == 429
    assert shed.log_in("192.0.2.2", token=shed.owner_token).status_code == 200


def test_a_flood_of_names_neither_grows_the_counts_nor_clears_one():
    throttle = LoginThrottle()
    for _ in range(10):
        throttle.attempt(0, user="target", address=None)
    for number in range(2 * SLOTS):
        throttle._users.recent(f"flood{number}", 1)
    assert len(throttle._users._slots) <= SLOTS
    with pytest.raises(RateLimited):
        throttle.attempt(2, user="target", address=None)


def test_an_ipv6_network_counts_as_one_address():
    throttle = LoginThrottle()
    for number in range(30):
        throttle.attempt(0, user=None, address=f"2001:db8::{number}")
    throttle.attempt(0, user=None, address="2001:db8:0:1::1")
    with pytest.raises(RateLimited):
        throttle.attempt(0, user=None, address="2001:db8::ffff")


@pytest.mark.parametrize(
    ("peer", "forwarded", "expected"),
    [
        ("192.0.2.1", ["198.51.100.1"], "192.0.2.1"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["198.51.100.1, 192.0.2.1", "10.0.0.2"], "192.0.2.1"),
        ("::ffff:10.0.0.1", ["192.0.2.1:5000"], "192.0.2.1"),
        ("10.0.0.1", ["[2001:db8::1]:5000"], "2001:db8::1"),
        ("10.0.0.1", ["192.0.2.1, junk"], "10.0.0.1"),
    ],
)
def test_only_trusted_proxies_are_believed(peer, forwarded, expected):
    assert client_address(peer, forwarded, ["10.0.0.0/8"]) == expected
