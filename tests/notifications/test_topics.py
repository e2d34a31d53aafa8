"""Topics on a real server."""

import re
import secrets
import sys
from contextlib import closing

import pytest

from tests.controller.test_passes import Platform
from tests.harness import eventually, stored_files
from tests.notifications.receivers import MAIL_PASSWORD, WebReceiver
from trainshed.services import catalog, deliveries, jobs, topics
from trainshed.spec.catalog import NotifierSpec
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, RateLimited
from trainshed.spec.parse import KINDS
from trainshed.spec.topic import draw_signing_secret

pytestmark = pytest.mark.slow

SECRET = draw_signing_secret()


def new_name():
    return f"n{secrets.token_hex(4)}"


def topic_for(site, *receivers, **options):
    topic = site.client.topics.create(new_name()).name
    for receiver in receivers:
        notifier = site.client.notifiers.create(new_name(), url=f"http://{receiver.place}/", signing_secret=SECRET)
        site.client.topics.subscribe(topic, notifier.name, **options)
    return topic


def settled(user, topic, count):
    def look():
        items = user.client.topics.deliveries(topic).items
        return len(items) == count and all(each.status != "pending" for each in items) and items

    return eventually(look)


def test_an_administrator_names_the_services_and_a_member_is_told_why_a_job_failed(site, web, mail, program):
    program("bwrap")
    member, hook, post = site.colleague(), new_name(), new_name()
    said = site.cli("notifier", "create", hook, "--signed", input=f"http://{web.place}/hook-key-91c2\n").stderr
    secret = re.search(r"whsec_\S+", said)[0]
    site.client.notifiers.create(post, url=mail.url(), recipients=["*@example.com"], tenants=[member.tenant])
    member.client.topics.create("team")
    member.client.topics.subscribe("team", hook)
    site.cli("topic", "subscribe", "team", post, "ada@example.com", "--event", "JobFailed", env=member.env)
    assert site.cli("topic", "test", "team", env=member.env).stdout.count("delivered") == 2

    job = member.run([sys.executable, "-c", "import no_such_thing"], name="tuning", notify={"topic": "team"})
    settled(member, "team", 5)
    started, failed = web.events(job)
    explanation = member.client.jobs.explain(job.id)
    assert (started["event"], failed["event"], failed["job"]["exit_code"]) == ("JobStarted", "JobFailed", 1)
    assert failed["cause"] == explanation.cause
    assert "no_such_thing" in failed["summary"]
    assert all(request.is_signed_with(secret) for request in web.requests)
    _, (recipients, letter) = mail.mails
    assert (recipients, letter["Subject"]) == (["ada@example.com"], f"Job tuning ({job.id}) failed")
    assert all(part in letter.get_content() for part in ("no_such_thing", failed["link"]))

    assert failed["link"] == f"{site.address.url}/jobs/{job.id}"

    shown = [site.database_text(), repr(site.client.notifiers.list()), repr(site.client.audit.list(limit=1000))]
    shown += [repr(content) for path, content in stored_files(site.home.path).items() if path.suffix == ".log"]
    assert not any(hidden in text for hidden in (secret, MAIL_PASSWORD, "hook-key-91c2") for text in shown)


def test_each_event_is_sent_to_those_who_asked(site, web):
    topic = topic_for(site, web)
    done = site.run("true", notify={"topic": topic, "events": ["jobcompleted", "JobFailed"]})
    hung = site.submit("sleep 1000", notify=topic, hang_timeout="1s")
    eventually(lambda: len(web.events(hung)) == 2)
    with pytest.raises(Conflict, match=hung.id):
        site.client.topics.delete(topic)
    site.client.jobs.stop(hung.id)
    settled(site, topic, 4)
    assert [each["event"] for each in web.events(done)] == ["JobCompleted"]
    assert [each["event"] for each in web.events(hung)] == ["JobStarted", "JobHanged", "JobTerminated"]
    assert web.events(hung)[-1]["summary"].startswith("Stopped by admin.")
    site.client.topics.delete(topic)


def test_a_failed_upload_is_the_cause_though_the_loss_diverged_too(site, web, tmp_path):
    (folder := tmp_path / "storage").mkdir()
    storage = site.client.storages.create(new_name(), path=str(folder), tenants=["default"]).name
    script = f'echo step 1 loss=nan; touch "${{1#*=}}/model"; rm -r {folder}; touch {folder}'
    notify = {"topic": topic_for(site, web), "events": ["JobFailed"]}
    job = site.run(["sh", "-c", script, "sh"], outputs={"out": {"path": f"storage://{storage}/run"}}, notify=notify)
    (failed,) = eventually(lambda: web.events(job))
    assert failed["cause"] == site.client.jobs.explain(job.id).cause == "upload_failed"


def test_a_slow_subscriber_holds_up_neither_the_job_nor_another(site, web):
    with closing(WebReceiver()) as slow:
        slow.open.clear()
        topic = topic_for(site, slow, web)
        job = site.run("true", notify=topic)
        eventually(lambda: len(web.events(job)) == 2 and slow.requests)
        assert sorted(each.tries for each in site.client.topics.deliveries(topic).items)[:2] == [0, 0]
        slow.open.set()
        settled(site, topic, 4)
        assert [each["event"] for each in slow.events(job)] == ["JobStarted", "JobCompleted"]


def test_a_message_is_tried_again_under_one_id_and_survives_a_killed_server(own_site, web):
    site = own_site
    site.env["TRAINSHED_PUBLIC_URL"] = "https://shed.example/"
    topic, web.status = topic_for(site.start(), web), 503
    assert "HTTP 503" in site.cli("topic", "test", topic, code=1).stdout
    job = site.run("true", notify=topic)
    eventually(lambda: site.client.topics.deliveries(topic, job=job.id).items[-1].tries >= 2)
    site.kill()
    web.status = 200
    site.start()
    assert [each.status for each in settled(site, topic, 3)] == ["delivered", "delivered", "failed"]
    assert re.search(r"Test.*failed.*HTTP 503", site.cli("topic", "deliveries", topic).stdout)
    *tries, last = web.events(job)
    assert len(tries) >= 3
    assert len({(each["event"], each["id"]) for each in tries}) == 1
    assert (last["event"], last["link"]) == ("JobCompleted", f"https://shed.example/jobs/{job.id}")
    assert site.home.server_log.read_text() == ""


def test_the_pauses_grow_and_a_message_is_given_up_after_a_day(tmp_path, web):
    platform = Platform(tmp_path / "home")
    with platform.running():
        ctx, caller = platform.ctx, platform.caller
        catalog.create_entry(ctx, caller, NotifierSpec, {"name": "hook", "url": f"json://{web.place}"})
        topics.create_topic(ctx, caller, {"name": "team"})
        topics.subscribe(ctx, caller, "team", {"notifier": "hook"})
        jobs.stop_job(ctx, caller, platform.submit("true", notify="team").id)
        (waiting,), pauses = deliveries.waiting_deliveries(ctx), []
        while True:
            deliveries.record_try(ctx, waiting.id, "No.")
            if not (left := deliveries.waiting_deliveries(ctx)):
                break
            pauses.append(left[0].next_try_at - ctx.clock())
            platform.skipped_seconds += pauses[-1] if len(pauses) < 12 else 24 * 3600
        assert pauses == pytest.approx([1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600], rel=0.3, abs=1)

        def listed():
            return deliveries.list_deliveries(ctx, caller, "team", status=None, job=None, ids=[], limit=9, cursor=None)

        deliveries.remove_old_deliveries(ctx)
        assert [(each.status, each.error) for each in listed().items] == [("failed", "No.")]
        platform.skipped_seconds += 31 * 24 * 3600
        deliveries.remove_old_deliveries(ctx)
        assert listed().items == []


def test_a_member_chooses_only_within_what_an_administrator_allowed(site, mail, web):
    member, post, hook, private = site.colleague(), new_name(), new_name(), new_name()
    other = site.colleague(tenant=member.tenant)
    site.client.notifiers.create(post, url=mail.url(), recipients=["*@example.com"])
    site.client.notifiers.create(hook, url=f"json://{web.place}")
    site.client.notifiers.create(private, url=f"json://{web.place}", tenants=["default"])
    with pytest.raises(Forbidden):
        member.client.notifiers.create("mine", url=f"json://{web.place}")
    member.client.topics.create("team")
    for notifier, address, words in [
        (f"json://{web.place}", None, "not a name"),
        (private, None, "has no notifier"),
        (hook, "ada@example.com", "fixed destination"),
        (post, None, "is required"),
        (post, "ada@example.com.example.org", "not allowed"),
        (post, "+447700900123", "not allowed"),
        (post, "ada@example.org,ada@example.com", "not one e-mail address"),
        (post, "ada%example.org@example.com", "not one e-mail address"),
        (post, "ada@example.com\n", "not one e-mail address"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            member.client.topics.subscribe("team", notifier, address)

    subscription = other.client.topics.subscribe("team", post, "ada@example.com")
    assert member.client.topics.get("team").subscriptions[0].address == "***@example.com"
    with pytest.raises(Forbidden):
        member.client.topics.unsubscribe("team", subscription.id)
    with pytest.raises(Forbidden):
        member.client.topics.delete("team")
    with pytest.raises(Conflict, match="topic 'team' sends through it"):
        site.client.notifiers.delete(post)

    site.client.notifiers.update(post, recipients=["*@example.org"])
    for _ in range(5):
        assert "not allowed" in member.client.topics.test("team").items[0].error
    with pytest.raises(RateLimited):
        member.client.topics.test("team")
    assert (mail.mails, web.requests) == ([], [])
    other.client.topics.unsubscribe("team", subscription.id)
    site.client.notifiers.delete(post)


def test_notify_is_checked_at_submission(site):
    topic = site.client.topics.create(new_name()).name
    assert all("notify" in kind.model_fields for kind in KINDS.values())
    for notify, words in [
        (f"{topic}x", f"Did you mean '{topic}'"),
        ({"topic": topic, "events": ["JobDone"]}, "JobCompleted"),
        ({"topic": topic, "events": []}, "is empty"),
        ({"events": ["JobFailed"]}, "notify.topic"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            site.submit("true", notify=notify)
