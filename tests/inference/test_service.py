"""A member's fine-tune, served confined, and asked through the real `openai` client and the CLI."""

import json
import os
import pty
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import openai
import pytest

from tests.engine.jobs import COLOURS, chat, write_lines
from tests.harness import Site, eventually, until_exists
from tests.judges.stand_in import StandInJudge
from trainshed.engine.rubric import Rubric
from trainshed.spec.errors import Conflict, InvalidInput

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

SMALL = {"resources": {"cpu": 1}}


@pytest.fixture(scope="module")
def world(tmp_path_factory, tiny_model, program):
    program("bwrap")
    site = Site(tmp_path_factory.mktemp("inference")).start("--cpus=2", "--gpus=0")
    member = site.colleague()
    site.client.storages.create("models", path=str(tiny_model))
    rows = [chat(f"{number} {thing}", colour) for thing, colour in COLOURS.items() for number in range(40)]
    rows += [chat(Rubric.of("{answer}").prompt({"answer": str(number)}), "[[4]]") for number in range(20)]
    member.client.datasets.add("colours", write_lines(site.cwd / "colours.jsonl", rows))
    judge = StandInJudge()
    judge.respond = lambda call: "[[5]]" if call.texts["answer"] == call.texts["reference"] else "[[1]]"
    site.client.judges.create("strict", url=judge.url, model="big")
    mounts = {"mounts": [{"storage": "models", "path": "/models/tiny"}]}
    settings = {"model": "/models/tiny", "dataset": "colours", "name": "colours", **mounts, **SMALL}
    parameters = {"epochs": 2, "learning_rate": 1e-2, "batch_size": 4, "val_size": 0}
    settings["evaluate"] = {"judge": {"model": "strict", "template": "correctness"}, "max_new_tokens": 8}
    tuning = member.client.jobs.create({"kind": "finetune", "parameters": parameters, **settings})
    assert member.client.jobs.wait(tuning.id).status == "succeeded"
    spec = {"finetune_job": "colours", "hang_timeout": "60s", **mounts, **SMALL}
    job = member.client.inference.wait(member.client.inference.start(**spec).job.id).job
    url = member.client.inference.base_url(job.id)
    yield SimpleNamespace(
        site=site, member=member, spec=spec, job=job, url=url, judge=judge, api=connect(url, member.token)
    )
    site.close()
    judge.close()


def connect(url, token):
    return openai.OpenAI(
        base_url=url, api_key=token, max_retries=0, http_client=openai.DefaultHttpxClient(trust_env=False)
    )


def ask(world, model, prompt="7 grass", **options):
    options = {"temperature": 0, "max_tokens": 12} | options
    return world.api.chat.completions.create(model=model, messages=[{"role": "user", "content": prompt}], **options)


def said(*arguments, **options):
    return ask(*arguments, **options).choices[0].message.content


def compare(world, *arguments):
    return ("model", "compare", "colours", "--cpu=1", "--set=hang_timeout=60s", "--max-tokens=12", *arguments)


def test_the_tuned_model_and_its_base_answer_from_one_copy(world):
    assert [model.id for model in world.api.models.list()] == ["before", "after"]
    after, before = ask(world, "after"), ask(world, "before", max_tokens=None, max_completion_tokens=5)
    assert (after.choices[0].message.content, after.choices[0].finish_reason) == ("green", "stop")
    assert (before.choices[0].finish_reason, before.usage.completion_tokens) == ("length", 5)
    assert before.usage.total_tokens == after.usage.prompt_tokens + 5 > 10
    assert "Both models share one copy of the base." in world.member.lines(world.job)


def test_a_stream_is_the_same_answer_and_ends_with_its_usage(world):
    whole = ask(world, "before")
    *chunks, last = ask(world, "before", stream=True, stream_options={"include_usage": True})
    assert len(chunks) > 5
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "length"]
    assert (last.choices, last.usage) == ([], whole.usage)


def test_a_stop_string_ends_the_answer_and_is_left_out(world):
    whole = said(world, "before")
    stop = whole[12:24]  # over several tokens
    choice = ask(world, "before", stop=["never", stop]).choices[0]
    assert (choice.message.content, choice.finish_reason) == (whole.split(stop)[0], "stop")


def test_a_seed_fixes_an_answer_whatever_else_is_being_written(world):
    questions = [("before", 1), ("after", 1), ("before", 2), ("after", 2)]

    def sampled(question):
        return said(world, question[0], "Write a story.", temperature=2, seed=question[1], max_tokens=60)

    alone = list(map(sampled, questions))
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(sampled, questions * 3)) == alone * 3
    assert len(set(alone)) == 4
    assert said(world, "before", temperature=1) != said(world, "before", temperature=1)
    assert said(world, "before", temperature=1, top_p=0) == said(world, "before")


def test_refusals_reach_the_client_as_its_own_errors(world):
    with pytest.raises(openai.BadRequestError, match="context holds 512") as refusal:
        ask(world, "after", "word " * 600, stream=True)
    assert (refusal.value.code, refusal.value.param) == ("context_length_exceeded", "messages")
    with pytest.raises(openai.NotFoundError, match="serves 'before' and 'after'"):
        ask(world, "another")
    others = {"viewer": openai.PermissionDeniedError, "member": openai.PermissionDeniedError}
    tokens = {world.site.colleague(role, world.member.tenant).token: error for role, error in others.items()}
    tokens |= {"unknown": openai.AuthenticationError, world.site.colleague().token: openai.NotFoundError}
    for token, error in tokens.items():
        with pytest.raises(error):
            ask(SimpleNamespace(api=connect(world.url, token)), "after")


def test_no_address_in_a_message_is_fetched(world):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        address = f"http://127.0.0.1:{bait.getsockname()[1]}/cat.png"
        with pytest.raises(openai.BadRequestError, match="never fetched"):
            ask(world, "after", [{"type": "image_url", "image_url": {"url": address}}])
        ask(world, "after", address)
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_the_jobs_port_answers_nobody_without_the_secret(world):
    reached = json.loads((world.site.home.jobs / world.job.id / "attempts/1/generated/service.json").read_bytes())
    for request in (b'{"secret": "a guess", "model": "after"}\n', b"GET / HTTP/1.0\r\n"):
        with socket.create_connection((reached["host"], reached["port"])) as connection:
            connection.sendall(request)
            assert json.loads(connection.makefile().readline())["error"] == "unauthorized"
    assert reached["secret"] not in world.site.database_text()


def test_compare_reuses_the_job_and_shows_both_answers(world):
    result = world.site.json(*compare(world, "--prompt", "3 snow"), env=world.member.env)
    assert result["job"] == world.job.id
    assert [(each["model"], each["finish_reason"]) for each in result["answers"]] == [
        ("before", "length"),
        ("after", "stop"),
    ]
    shown = world.site.cli(*compare(world), input="3 snow\n", env=world.member.env).stdout.splitlines()
    assert [row.partition(" | ")[2][:5] for row in shown[:3]] == ["AFTER", "-----", "white"]


def test_a_conversation_on_a_terminal(world):
    ours, theirs = pty.openpty()
    process = world.site.popen(*compare(world), env=world.member.env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(ours, 4096)
        return seen

    read_until(b"\n> ")
    for line, expected in ((b"9 coal", b"| black"), (b"word " * 480, b"context holds"), (b"/new", b"")):
        os.write(ours, line + b"\n")
        assert expected in read_until(b"\n> ")
    os.write(ours, b"\x04")
    read_until(b"job stop")
    assert process.wait() == 0
    os.close(ours)


def test_what_cannot_be_served_is_refused_before_it_is_queued(world):
    for changes, words in (
        ({"checkpoint": 7777}, "no whole checkpoint at step 7777"),
        ({"finetune_job": world.job.id}, "is not a fine-tune"),
        ({"mounts": []}, "not mounted"),
        ({"baseline": "absent"}, "no model 'absent'"),
    ):
        with pytest.raises(InvalidInput, match=words):
            world.member.client.inference.start(**world.spec | changes)


def test_the_finetunes_own_evaluation_was_judged(world):
    jobs = world.member.client.jobs
    evaluation = jobs.find("colours").evaluation_job
    assert jobs.wait(evaluation).status == "succeeded"
    report = jobs.report(evaluation)
    assert (list(report.metrics), report.verdict) == (["judge_score"], "better")
    assert (report.baseline["judge_score"].value, len(world.judge.calls)) == (1, 2 * report.samples)


def test_a_model_of_the_hub_can_be_the_judge(world):
    client = world.member.client
    client.models.save(client.jobs.find("colours").id, name="lenient")
    lines = [{"prediction": text} for text in (*map(str, range(10)), "word " * 600)]
    spec = {"kind": "evaluation", "predictions": write_lines(world.site.cwd / "answers.jsonl", lines), **SMALL}
    job = client.jobs.create(
        spec | {"judge": {"model": "lenient", "template": "{answer}"}, "mounts": world.spec["mounts"]}
    )
    assert client.jobs.wait(job.id).status == "succeeded", world.member.lines(job)
    report = client.jobs.report(job.id)
    assert (report.judge.name, report.metrics["judge_score"].value) == ("lenient@1", 4)
    assert (report.judge.ungraded, report.judge.failures) == (1, {"too long for the judge": 1})


def test_the_service_outlives_the_server(world):
    port = world.site.address.url.rpartition(":")[2]
    world.site.kill()
    world.site.cli("server", "start", f"--port={port}", "--cpus=2", "--gpus=0")
    assert said(world, "after") == "green"


def test_a_service_waits_its_turn_stops_for_those_who_leave_and_ends_when_idle(world):
    site, inference = world.site, world.member.client.inference
    blocker = site.submit(until_exists(site.cwd / "go"))
    eventually(lambda: site.status(blocker) == "running")
    arguments = ("model", "compare", "colours", "/models/tiny", "--checkpoint=64", "--cpu=1", "--idle-timeout=10s")
    process = site.popen(*arguments, "--serve", "--json", env=world.member.env)
    job_id = process.stderr.readline().split()[1]
    assert process.stderr.readline().startswith("Waiting.")
    second = SimpleNamespace(api=connect(inference.base_url(job_id), world.member.token))
    with pytest.raises(openai.InternalServerError, match="is queued"):
        ask(second, "after")
    with pytest.raises(Conflict, match=f"Job {job_id} is queued, and reads checkpoint 64"):
        world.member.client.checkpoints.delete(world.job.spec["finetune_job"], 64)
    (site.cwd / "go").touch()
    assert json.loads(process.communicate()[0])["base_url"] == inference.base_url(job_id)

    assert said(second, "after") == "green"
    streams = [ask(second, "before", max_tokens=450, stream=True) for _ in range(6)]
    with pytest.raises(openai.APITimeoutError):
        ask(second, "before", max_tokens=450, timeout=0.5)
    for stream in streams:
        stream.close()

    job = world.member.client.jobs.wait(job_id)
    assert (job.status, job.end_reason) == ("succeeded", "completed")
    assert world.member.lines(job)[-1].endswith("It gave 1 answer.")
    series = {each.name: each.values for each in world.member.client.jobs.metrics(job_id).series}
    assert series["completion_tokens"][-1] > 2
    with pytest.raises(openai.ConflictError, match="has ended"):
        ask(second, "after")
