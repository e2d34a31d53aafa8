"""An administrator registers a judge, and nobody is ever shown its key."""

import secrets

import pytest

from tests.harness import stored_files
from trainshed.services.judge_endpoint import Endpoint
from trainshed.spec.errors import Forbidden, InvalidInput, Unavailable
from trainshed.spec.judge import JudgeSpec

KEY = "sk-0123456789-never-shown"


@pytest.fixture
def name():
    return f"judge-{secrets.token_hex(3)}"


def test_the_key_reaches_the_judge_and_nothing_else(site, judge, name):
    judge.respond_to_trial = lambda call: f"\x1b[2JYou sent {call.authorization}. [[4]]"
    url = f"{judge.url}/chat/completions"
    shown = site.cli("judge", "create", name, "--url", url, "--model", "big", "--key", input=f"{KEY}\n").stdout
    site.client.judges.update(name, concurrency=2)
    shown += site.cli("judge", "test", name).stdout

    assert "You sent Bearer ***. [[4]]" in shown and "4 of 5" in shown and "\x1b" not in shown
    member = site.colleague()
    assert member.client.judges.get(name).has_key
    shown += member.client.judges.list().model_dump_json() + site.client.audit.list().model_dump_json()
    assert KEY not in shown + site.database_text()
    assert not [path for path, data in stored_files(site.home.path).items() if KEY.encode() in data]
    with pytest.raises(Forbidden):
        member.client.judges.test(name)

    assert not site.client.judges.update(name, api_key=None).has_key
    assert "You sent None." in site.client.judges.test(name).reply


def test_parameters_are_added_and_a_null_leaves_a_default_out(site, judge, name):
    judge.respond_to_trial = lambda call: " ".join(sorted(call.body))
    site.client.judges.create(name, url=judge.url, model="big", parameters={"max_tokens": None, "effort": "low"})
    trial = site.json("judge", "test", name, code=1)
    assert (trial["reply"], trial["grade"]) == ("effort messages model temperature", None)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((401, {}, {"error": {"message": f"Wrong key {KEY[:12]}..."}}), r"\(HTTP 401: it refused the key\)"),
        ((404, {}, {"error": {"message": "No model\n'big'."}}), r"\(HTTP 404: No model 'big'\)"),
        ((307, {"Location": "/v1/elsewhere"}, {}), r"\(HTTP 307\)"),
        ((200, {}, ["a web page"]), "not a chat completion"),
    ],
)
def test_a_trial_says_what_is_wrong(site, judge, name, reply, words):
    judge.respond_to_trial = lambda call: reply
    site.client.judges.create(name, url=judge.url, model="big", api_key=KEY)
    with pytest.raises(Unavailable, match=words):
        site.client.judges.test(name)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"url": f"https://me:{KEY}@judge.invalid/v1"}, "url"),
        ({"url": f"https://judge.invalid/v1?key={KEY}"}, "url"),
        ({"url": "http://127.0.0.300/v1"}, "url"),
        ({"url": "http://[:::]/v1"}, "url"),
        ({"url": "https://judge..invalid/v1"}, "url"),
        ({"api_key": f"{KEY}\n"}, "api_key"),
        ({"api_key": f"Bearer {KEY}"}, "api_key"),
        ({"api_key": [KEY]}, "api_key"),
        ({"apikey": KEY}, "apikey"),
        ({"concurrency": 0}, "concurrency"),
        ({"parameters": {"stream": True}}, "parameters.stream"),
    ],
)
def test_wrong_settings_are_refused_without_quoting_a_key(site, judge, name, changes, field):
    with pytest.raises(InvalidInput) as refusal:
        site.client.judges.create(name, **{"url": judge.url, "model": "big"} | changes)
    assert refusal.value.field == field
    assert KEY not in refusal.value.message


@pytest.mark.parametrize(
    ("url", "proxy"), [("https://judge.invalid", "socks://me:hidden@proxy.invalid"), ("https://xn--a.invalid", "")]
)
def test_a_call_that_cannot_even_be_prepared_names_the_judge_as_unreachable(monkeypatch, url, proxy):
    monkeypatch.setenv("all_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(Unavailable) as refusal:
        Endpoint(JudgeSpec(name="big", url=url, model="big"), None)
    assert (refusal.value.code, "hidden" in refusal.value.message) == ("judge_unreachable", False)
