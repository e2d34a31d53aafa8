"""A member's evaluations, confined, graded by a registered judge that a test can make misbehave."""

import itertools
import json
import secrets
import shlex
import threading
from collections import Counter
from contextlib import suppress

import pytest

from tests.engine.jobs import chat, write_lines
from tests.harness import Site, eventually, stored_files
from trainshed.spec.errors import Conflict, InvalidInput

pytestmark = [pytest.mark.engine, pytest.mark.slow]

KEY = "sk-0123456789-never-shown"
AT_ONCE = {"Retry-After": "0"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, engine_python, program):
    program("bwrap")
    site = Site(tmp_path_factory.mktemp("judging")).start("--cpus=4", "--gpus=0")
    site.member = site.colleague()
    yield site
    site.close()


class Bench:
    def __init__(self, site, judge, folder):
        self.site, self.member, self.folder, self.name = site, site.member, folder, f"judge-{secrets.token_hex(3)}"
        site.client.judges.create(self.name, url=judge.url, model="big", api_key=KEY, concurrency=3)

    def spec(self, answers, baseline=None, **judging):
        spec = {"kind": "evaluation", "judge": {"model": self.name, **judging}, "resources": {"cpu": 1}}
        for field, texts in (("predictions", answers), ("baseline_predictions", baseline)):
            if texts:
                lines = ({"prompt": f"q{n}", "prediction": t, "references": [f"r{n}"]} for n, t in enumerate(texts))
                (self.folder / field).write_text("\n".join(map(json.dumps, lines)))
                spec[field] = str(self.folder / field)
        return spec

    def submit(self, *arguments, **judging):
        return self.member.client.jobs.create(self.spec(*arguments, **judging))

    def report(self, job):
        assert self.member.finish(job).status == "succeeded", self.member.lines(job)
        return self.member.client.jobs.report(job.id).model_dump()


@pytest.fixture
def bench(server, judge, tmp_path):
    yield Bench(server, judge, tmp_path)
    server.stop_jobs()


def misbehave(call):
    """As the answer that it is to grade says."""
    return {
        "prose": "A fine answer, on the whole.",
        "ninety": "[[90]]",
        "down": (500, AT_ONCE, {"error": {"message": "Oops"}}),
    }.get(call.texts["answer"], f"Because. [[{call.texts['answer']}]]")


def test_failures_are_retried_counted_and_kept_out_of_the_mean(bench, judge):
    judge.respond = misbehave
    job = bench.submit(["prose", "ninety", "down", *["2", "4"] * 15])
    report = bench.report(job)

    assert report["metrics"]["judge_score"]["value"] == 3
    assert report["verdict"] is None
    assert report["judge"]["failures"] == {"HTTP 500": 4, "no grade in the reply": 3, "a grade outside the scale": 3}
    assert any(warning.startswith("3 of the 33 samples have no judge score") for warning in report["warnings"])
    assert Counter(call.texts["answer"] for call in judge.calls) == {
        "prose": 3,
        "ninety": 3,
        "down": 4,
        "2": 15,
        "4": 15,
    }
    assert {call.authorization for call in judge.calls} == {f"Bearer {KEY}"}
    assert not [path for path, data in stored_files(bench.site.home.jobs).items() if KEY.encode() in data]


def test_a_retry_can_succeed_and_too_many_failures_make_the_report_invalid(bench, judge):
    judge.respond = lambda call: next(replies)
    replies = itertools.chain(["Fine.", "[[90]]", (500, AT_ONCE, {})], itertools.repeat("[[4]]"))
    report = bench.report(bench.submit(["any"]))
    assert (report["metrics"]["judge_score"]["value"], report["verdict"]) == (4, None)
    assert sum(report["judge"]["failures"].values()) == 3

    judge.respond = misbehave
    report = bench.report(bench.submit(["4", "prose", "ninety", "down"], ["1"] * 4))
    assert report["verdict"] == "invalid"
    assert "3 of the 4 samples have no judge score" in report["summary"]


def test_a_judge_that_goes_down_is_not_asked_about_every_case(bench, judge):
    judge.respond = misbehave
    report = bench.report(bench.submit(["down"] * 100))
    assert (report["verdict"], report["judge"]["ungraded"]) == ("invalid", 100)
    assert len(judge.calls) < 100

    judge.calls.clear()
    judge.respond = lambda call: (429, {"Retry-After": "3600"}, {})
    report = bench.report(bench.submit(["any"] * 20))
    assert report["judge"]["failures"]["HTTP 429"] == len(judge.calls) <= 3


def test_pairs_are_judged_in_both_orders(bench, judge):
    judge.respond = lambda call: "[[A]]" if call.texts["answer_b"] != "good" else "[[B]] <is better>"
    model, baseline = ["good"] * 16 + ["one", "same", "bad"], ["bad"] * 16 + ["other", "same", "good"]
    report = bench.report(bench.submit(model, baseline, template="pairwise"))

    assert report["metrics"]["win_rate"]["value"] == pytest.approx(100 * 17 / 19)
    assert (report["verdict"], report["judge"]["order_disagreements"]) == ("better", 1)
    asked = {(call.texts["prompt"], call.texts["answer_a"], call.texts["answer_b"]) for call in judge.calls}
    assert len(asked) == len(judge.calls) == 36
    assert asked == {(prompt, b, a) for prompt, a, b in asked}
    page = b"".join(bench.member.client.reports.file(report["job"], "report.html")).decode()
    assert "[[B]] &lt;is better&gt;" in page and "changed with the order on 1 of the pairs" in page


def test_calls_run_together_within_the_limit_of_all_jobs_and_wait_when_told(bench, judge):
    arrived, told, lock = threading.Barrier(3), [], threading.Lock()
    running = peak = 0

    def respond(call):
        nonlocal running, peak
        with lock:
            running, peak = running + 1, max(peak, running + 1)
            is_early = len(told) < 3 and not told.append(call)
        if is_early:
            arrived.wait(60)
        with lock:
            running -= 1
        return (429, {"Retry-After": "2"}, {}) if is_early else "[[7]]"

    judge.respond = respond
    jobs = [bench.submit([word] * 6, template="Is {answer} like {reference}?", scale=[0, 10]) for word in "ab"]
    assert [bench.report(job)["metrics"]["judge_score"]["value"] for job in jobs] == [7, 7]
    assert peak == 3
    assert len(judge.calls) == 15
    assert min(call.time for call in judge.calls if call not in told) >= max(call.time for call in told) + 2
    assert set(judge.calls[0].texts) == {"answer", "reference"}


def test_neither_a_killed_server_nor_a_restarted_job_pays_twice(bench, judge):
    site, allowed, go_on = bench.site, {"1"}, threading.Event()
    answered = []

    def respond(call):
        if call.texts["answer"] not in allowed:
            go_on.wait(120)
            return 500, AT_ONCE, {}
        answered.append(call.texts["prompt"])
        return misbehave(call)

    judge.respond = respond
    job = bench.submit(["1"] * 5 + ["3"] * 5 + ["5"] * 5)
    eventually(lambda: len(judge.calls) == 8)
    with pytest.raises(Conflict, match=f"job {job.id} uses it"):
        site.client.judges.delete(bench.name)
    port = site.address.url.rpartition(":")[2]
    site.kill()
    allowed.add("3")
    site.cli("server", "start", f"--port={port}", "--cpus=4", "--gpus=0")
    eventually(lambda: len(judge.calls) == 16)
    bench.member.client.jobs.stop(job.id)
    bench.member.finish(job)
    allowed.add("5")
    go_on.set()
    bench.member.client.jobs.resume(job.id)

    assert bench.report(job)["metrics"]["judge_score"]["value"] == 3
    assert sorted(answered) == sorted(f"q{n}" for n in range(15))


def test_a_job_gets_no_more_from_the_judge_than_its_rows_allow(bench, judge):
    checked = threading.Event()
    judge.respond_to_trial = lambda call: checked.wait(120) and "[[5]]"
    job = bench.submit(["a", "b"])
    eventually(lambda: any("Checking the judge" in line for line in bench.member.lines(job)))
    cases = "".join(json.dumps({"prompt": f"mine {n}", "answer": "", "model": "other"}) + "\n" for n in range(50))
    # The FIFO holds the job up where it would write cases of its own.
    script = f"mkdir ../output/judge; cd $_; mkfifo cases-1.part; printf %s {shlex.quote(cases)} > cases-1.jsonl"
    shell = bench.site.cli("job", "shell", job.id, "--", "bash", "-c", f"{script}; env", env=bench.member.env)
    assert KEY not in shell.stdout and "TRAINSHED_TOKEN" not in shell.stdout
    checked.set()

    told = bench.site.home.jobs / job.id / "attempts/1/generated/judgments.jsonl"
    eventually(lambda: told.exists() and "more than the 2 grades" in told.read_text())
    assert sorted(call.texts["prompt"] for call in judge.calls) == ["mine 0", "mine 1"]
    assert all(call.body["model"] == "big" and "Grade how helpful" in call.prompt for call in judge.calls)


def test_an_unreachable_judge_is_the_cause_and_no_model_has_run(bench, judge, tiny_model):
    site = bench.site
    judge.respond_to_trial = lambda call: (503, AT_ONCE, {})
    (site.cwd / "rows.csv").write_text("prompt,completion\na,b\n")
    site.client.datasets.add("rows", site.cwd / "rows.csv")
    spec = {"kind": "evaluation", "model": str(tiny_model), "dataset": "rows", "judge": bench.name}
    job = site.finish(site.client.jobs.create(spec))

    explanation = site.client.jobs.explain(job.id)
    assert (job.status, explanation.cause) == ("failed", "judge_unreachable")
    assert f"The judge '{bench.name}' cannot be reached at {judge.url} (HTTP 503)" in explanation.summary
    assert not any("Running the model" in line for line in site.lines(job))


def test_a_model_of_the_hub_judges_inside_the_job_and_its_nonsense_is_no_grade(bench, tiny_model):
    bench.member.client.models.add("umpire", tiny_model)
    job = bench.member.client.jobs.create(bench.spec(["short", "long " * 600]) | {"judge": "umpire"})
    report = bench.report(job)
    assert (report["verdict"], report["judge"]["name"], report["judge"]["ungraded"]) == ("invalid", "umpire@1", 2)
    short, long = (each.details["judge"]["model"] for each in bench.member.client.reports.all_samples(job.id))
    assert short["reply"].startswith("[[") and short["failures"][:2] == ["no grade in the reply"] * 2
    assert long == {"grade": None, "reply": None, "failures": ["too long for the judge"]}


def test_what_cannot_be_judged_is_refused_at_submission(bench, judge):
    site, spec = bench.site, bench.spec(["a"])
    site.client.judges.create("theirs", url="http://127.0.0.1:1/v1", model="big", tenants=["default"])
    (bare := bench.folder / "bare.jsonl").write_text('{"prediction": "a"}\n')
    for changes, words in (
        ({"judge": "theirs"}, "Nor is there a judge of that name"),
        ({"judge": None, "mode": "judge"}, "judge: is required"),
        ({"judge": {"model": bench.name, "template": "Grade {anwser}"}}, r"judge.template: .* Use \{answer\}"),
        ({"judge": {"model": bench.name, "template": "pairwise"}}, "there is no baseline"),
        ({"judge": {"model": bench.name, "scale": [5, 1]}}, "judge.scale"),
        ({"judge": "/etc"}, "not mounted"),
        ({"judge": judge.url}, "judge.model"),
        ({"judge": {"model": bench.name, "url": judge.url}}, "judge.url: unknown key"),
        ({"predictions": str(bare)}, "line 1 has none"),
        ({"predictions": str(bare), "judge": {"model": bench.name, "template": "{answer} {reference}"}}, "reference"),
    ):
        with pytest.raises(InvalidInput, match=words):
            bench.member.client.jobs.create(spec | changes)


def test_held_out_rows_outlive_their_dataset_and_a_late_upload_still_reaches_the_card(bench, judge, tiny_model):
    site, client, storage = bench.site, bench.site.client, bench.folder / "storage"
    client.datasets.add("items", write_lines(bench.folder / "items.jsonl", [chat(f"{n}?", "a") for n in range(30)]))
    spec = {"kind": "finetune", "model": str(tiny_model), "dataset": "items", "overrides": {"max_steps": 1}}
    tuned = site.finish(client.jobs.create(spec | {"resources": {"cpu": 1}}))
    client.models.save(tuned.id, "final", name="tuned")
    client.datasets.delete("items")
    storage.mkdir()
    client.storages.create("logs", path=str(storage), tenants=["default"])

    def take_the_storage_away(call):
        with suppress(FileNotFoundError):
            storage.rename(bench.folder / "away")
        return "[[4]]"

    judge.respond = take_the_storage_away
    spec = {"kind": "evaluation", "finetune_job": tuned.id, "judge": {"model": bench.name}, "max_new_tokens": 2}
    job = site.finish(client.jobs.create(spec | {"resources": {"cpu": 1}, "log_path": "storage://logs/"}))
    assert job.end_reason == "upload_failed", job.message

    (bench.folder / "away").rename(storage)
    assert client.outputs.retry_upload(job.id).status == "succeeded"
    assert client.models.get("tuned").origin.evaluation["metrics"]["judge_score"]["value"] == 4
