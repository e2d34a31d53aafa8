"""One message through the real Apprise, to receivers on loopback."""

import io
import logging
import socket
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qs

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.twilio import NotifyTwilio

from trainshed.notifications.destination import Destination
from trainshed.notifications.message import Message
from trainshed.notifications.sending import check_destination, send
from trainshed.spec.errors import InvalidInput
from trainshed.spec.topic import draw_signing_secret

NAME = "=?utf-8?q?a=0Ab?= <b>模型</b> @here"
CAUSE = "KeyError: <!channel> [click](http://example.com/x) __init__ :smile:\r\nBcc: x@example.com \x1b[31m"
JOB = {"id": "bcdfghjk", "name": NAME, "project": "default", "owner": "ada"}
MESSAGE = Message("msg_1", "JobFailed", datetime.now(UTC), "default", "team", CAUSE, "https://shed.example", job=JOB)
LINK = "https://shed.example/jobs/bcdfghjk"


def test_a_webhook_is_signed_and_keeps_its_address(web):
    secret = draw_signing_secret()
    url = f"http://user:p%40ss@{web.place}/in/a%20b/?Key=a%2Bb&format=html&x"
    assert send(Destination(url, secret), MESSAGE) is None
    (request,) = web.requests
    assert request.path == "/in/a%20b/?Key=a%2Bb&format=html&x"
    assert (request.headers["Authorization"], request.headers["webhook-id"]) == ("Basic dXNlcjpwQHNz", "msg_1")
    assert request.is_signed_with(secret)
    assert not request.is_signed_with(draw_signing_secret())
    assert not replace(request, body=request.body.replace(b"JobFailed", b"JobHanged")).is_signed_with(secret)
    assert {"event": "JobFailed", "summary": CAUSE, "job": JOB, "link": LINK}.items() <= request.json.items()


@pytest.mark.parametrize("name", [NAME, "=?utf-8?q?a=0Ab?= <b>"])
def test_in_a_mail_users_text_stays_text(mail, name):
    message = replace(MESSAGE, job=JOB | {"name": name})
    assert send(Destination(f"{mail.url()}&to=other@example.com", address="a.b+jobs@example.com"), message) is None
    ((recipients, got),) = mail.mails
    assert recipients == ["a.b+jobs@example.com"]
    assert got["Subject"] == f"Job {name.replace('=?', '= ?')} (bcdfghjk) failed"
    assert (got["Bcc"], got["Trainshed-Delivery"], got.get_content_type()) == (None, "msg_1", "text/plain")
    assert all(part in got.get_content() for part in ("KeyError: <!channel>", LINK, "trainshed job explain bcdfghjk"))
    assert "\x1b" not in got.get_content()


def test_an_address_that_would_be_misread_gets_nothing(mail):
    assert "not one that mail" in send(Destination(mail.url(), address="ada@mail.example.c"), MESSAGE)
    assert mail.mails == []


def test_in_an_html_mail_too(mail):
    assert send(Destination(f"{mail.url()}&format=html", address="ada@example.com"), MESSAGE) is None
    html = mail.mails[0][1].get_body(["html"]).get_content()
    assert "&lt;!channel&gt;" in html
    assert "<!" not in html


@pytest.mark.parametrize("chat", ["mattermost", "slack", "discord"])
def test_in_a_chat_nobody_is_mentioned_and_nothing_is_linked_or_fetched(web, monkeypatch, chat):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{web.place}")
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{web.place}")
    urls = {"mattermost": f"mmost://{web.place}/key", "slack": "slack://T1/B1/key", "discord": "discord://12/key"}
    send(Destination(urls[chat]), MESSAGE)
    (request,) = web.requests
    text = repr(request.json)
    assert "KeyError" in text
    assert LINK in text
    assert text.count("://") == 1
    assert not any(active in text for active in ("@here", "<!channel", "](", "<b>"))
    assert chat == "slack" or "__init__" not in text


def test_an_sms_is_short_and_keeps_the_link(web, monkeypatch):
    monkeypatch.setattr(NotifyTwilio, "notify_sms_url", f"http://{web.place}/{{sid}}")
    url = f"twilio://AC{'a' * 32}:{'b' * 32}@+15555550100"
    assert check_destination(Destination(url), ["+44*"]) == "Twilio"
    assert send(Destination(url, address="+447700900123"), replace(MESSAGE, summary="Out of memory. " * 50)) is None
    form = parse_qs(web.requests[0].body.decode())
    (text,) = form["Body"]
    assert form["To"] == ["+447700900123"]
    assert (text[:34], text[-len(LINK) :], len(text)) == ("Job bcdfghjk failed: Out of memory", LINK, 160)


def test_a_failure_is_named_without_the_address(web, mail, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log := io.StringIO())])
    hook = Destination(f"http://{web.place}/hunter2", draw_signing_secret())
    for web.status, words in [(500, "HTTP 500"), (401, "credentials"), (307, "redirects are not followed")]:
        assert words in send(hook, replace(MESSAGE, summary="error=404, timed out"))
    assert [request.path for request in web.requests] == ["/hunter2"] * 3
    assert "535: it refuses" in send(Destination(mail.url("hunter2"), address="ada@example.com"), MESSAGE)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"json://127.0.0.1:{deaf.getsockname()[1]}/hunter2"
        assert send(Destination(url), MESSAGE) == "The service refused the connection."
    web.open.clear()
    assert send(Destination(f"json://{web.place}/hunter2?rto=0.1"), MESSAGE) == "The service did not answer in time."
    assert "hunter2" not in log.getvalue()
    assert "JSON" not in log.getvalue()


@pytest.mark.parametrize(
    ("url", "signed", "recipients", "words"),
    [
        ("hunter2", False, [], "not the address of a service"),
        ("nothing://hunter2", False, [], "not the address of a service"),
        ("https://127.0.0.1/hunter2", False, [], "--signed"),
        ("json://127.0.0.1/hunter2", True, [], "begins with https://"),
        ("http://hunter2 x/", True, [], "not the address"),
        ("twilio://hunter2@x", False, [], "missing or wrong"),
        ("json://127.0.0.1/hunter2", False, ["*@example.com"], "does not send to e-mail addresses"),
        ("mailto://a:hunter2@127.0.0.1?from=a@example.com", False, ["+44*"], "does not send to phone numbers"),
        ("mailto://a:hunter2@127.0.0.1?from=a@example.com&wkd=yes", False, ["*@*"], "wkd"),
    ],
)
def test_a_wrong_address_is_refused_without_repeating_it(url, signed, recipients, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        check_destination(Destination(url, draw_signing_secret() if signed else None), recipients)
    assert "hunter2" not in refusal.value.message
