"""From a CSV file to two answers side by side, in the browser alone, with the real engine."""

import re
from contextlib import contextmanager, suppress

import psutil
import pytest
from playwright.sync_api import expect

from tests.console.fixtures import answer, choose, from_menu, press, ready, screenshot
from tests.harness import Site, eventually

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1200)]

COLOURS = {"grass": "green", "snow": "white", "coal": "<i>black"}
LOSSES = "document.querySelector('.chart')?.chart?.getOption()?.series?.[0]?.data"
ENGINE_SECONDS = 400


@pytest.fixture
def member(tmp_path, tiny_model, program):
    program("bwrap")
    site = Site(tmp_path).start("--cpus=1", "--gpus=0")
    member = site.colleague(name="dana", tenant="research")
    member.server = psutil.Process(site.address.pid)
    member.client.models.add("tiny", tiny_model)
    yield member
    site.close()


@contextmanager
def paused(server, job_id):
    """A tiny model could finish between two looks at the page."""
    held = []
    for process in server.children(recursive=True):
        with suppress(psutil.Error):
            if "engine" in " ".join(process.cmdline()) and process.environ().get("TRAINSHED_JOB_ID") == job_id:
                process.suspend()
                held.append(process)
    try:
        assert held
        yield
    finally:
        for process in held:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def shown_job(page, member):
    page.wait_for_url(re.compile(r"/jobs/|job="))
    return member.client.jobs.get(re.search(r"(/jobs/|[?&]job=)(\w+)", page.url)[2])


def test_a_csv_file_becomes_a_tuned_model_with_a_report_and_two_answers(member, console, tmp_path):
    rows = [f"{number} {thing},{colour}" for number in range(60) for thing, colour in COLOURS.items()]
    (tmp_path / "colours.csv").write_text("\n".join(["thing,colour", *rows]))
    page = console.open(member, "/new/dataset")
    page.locator("input[type=file]").set_input_files(tmp_path / "colours.csv")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("180 records")
    press(page, "Add dataset")
    page.get_by_role("link", name="Fine-tune on this").click()

    page.wait_for_url(re.compile("/new/finetune"))
    ready(page).locator("[data-field=model] .q-field__control").click()
    page.get_by_role("option", name="tiny@1").click()
    for label, value in {"Name": "colours", "Epochs": "3", "Learning rate": "1e-2", "Batch size": "4"}.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("checkbox", name="Evaluate automatically").click()
    press(page, "Submit")
    page.wait_for_url(re.compile("/jobs/"), timeout=ENGINE_SECONDS * 1000)
    job = shown_job(page, member)

    press(page, "Metrics", "tab")

    def has_loss():
        assert not member.client.jobs.get(job.id).ended, member.lines(job)
        return member.client.jobs.metrics(job.id, names="loss").series

    eventually(has_loss, ENGINE_SECONDS)
    with paused(member.server, job.id):
        early = page.wait_for_function(f"() => {LOSSES}?.length && {LOSSES}").json_value()
    assert member.client.jobs.wait(job.id, timeout_seconds=ENGINE_SECONDS).status == "succeeded", member.lines(job)
    fallen = f"(early) => {LOSSES}.length > early.length && {LOSSES}.at(-1)[1] < early[0][1] / 4"
    page.wait_for_function(fallen, arg=early)
    screenshot(page, "tuning-metrics")

    press(page, "Checkpoints", "tab")
    last = member.client.checkpoints.get(job.id, "last")
    from_menu(page, f"Actions for Step {last.step}", "Confusion matrix")
    expect(page.get_by_role("table", name="Confusion matrix").locator("tbody th")).to_have_text(
        sorted(COLOURS.values())
    )
    screenshot(page, "tuning-matrix")
    answer(page, "Close")
    from_menu(page, f"Actions for Step {last.step}", "Save to hub")
    page.get_by_label("Name", exact=True).fill("colours")
    answer(page, "Save")
    lineage = page.get_by_role("region", name="Lineage")
    expect(lineage.get_by_role("link")).to_have_text(["tiny@1", job.id])
    assert member.client.models.get("colours").origin.step == last.step

    lineage.get_by_role("link", name=job.id).click()
    page.get_by_role("link", name="Report").click()
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Better", timeout=ENGINE_SECONDS * 1000)
    press(page, "Confusion matrix", "tab")
    expect(page.get_by_role("table", name="Labels")).to_contain_text("100.0%")
    screenshot(page, "tuning-report")

    in_the_way = member.submit("sleep 1000")
    page.get_by_role("link", name="Compare answers").click()
    page.wait_for_url(re.compile("/chat"))
    screenshot(ready(page), "chat-start")
    press(page, "Start")
    expect(page.get_by_text("The job is waiting for its turn")).to_be_visible()
    service = shown_job(page, member)
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    screenshot(page, "chat-waiting")
    member.client.jobs.stop(in_the_way.id, force=True)
    expect(page.get_by_text("The models are being loaded")).to_be_visible()
    expect(page.get_by_role("button", name="Send")).to_be_enabled(timeout=ENGINE_SECONDS * 1000)

    def ask(prompt, most_tokens):
        page.get_by_label("Most tokens").fill(most_tokens)
        page.get_by_label("Message", exact=True).fill(prompt)
        page.keyboard.press("Enter")

    page.get_by_text("Settings", exact=True).last.click()
    before, after = (page.get_by_role("article", name=f"Answer {model}") for model in ("before", "after"))
    ask("7 coal", "many")
    expect(page.locator("[data-field=max_tokens]")).to_contain_text("not a whole number")
    ask("7 coal", "20")
    expect(after.locator(".lines")).to_have_text("<i>black")
    expect(before).to_contain_text("20 tokens, cut off at the limit")
    untuned = member.client.inference.chat(service.id, "before", "7 coal", max_tokens=20, temperature=0)
    assert before.locator(".lines").text_content() == untuned.choices[0].message.content
    ask("too long " * 400, "20")
    expect(page.get_by_role("region", name="Conversation").locator(".notice")).to_contain_text("context")
    expect(page.get_by_label("Message", exact=True)).to_have_value(re.compile("^too long"))
    ask("8 snow", "20")
    expect(after).to_have_text([re.compile("^<i>black"), re.compile("token")])
    screenshot(page, "chat")
    with paused(member.server, service.id):
        ask("9 grass", "400")
        expect(after.nth(2)).to_have_attribute("aria-busy", "true")
        press(page, "Stop")
        expect(after.nth(2)).to_contain_text("Stopped")
    press(page, "End the job")
    answer(page, "End it")
    expect(page.get_by_text("The job has ended")).to_be_visible()
    screenshot(page, "chat-ended")

    in_the_way = member.submit("sleep 1000")
    press(page, "Start it again")
    expect(page.get_by_text("The job is waiting for its turn")).to_be_visible()
    again = shown_job(page, member)
    assert again.id != service.id
    member.client.jobs.stop(again.id)
    expect(after).to_have_count(3)
    page.goto("/models/colours")
    screenshot(ready(page), "model")
    from_menu(page, "More", "Export")
    choose(page, "Precision", "float32")
    screenshot(page, "model-export")
    answer(page, "Export")
    assert shown_job(page, member).spec["model"] == "colours@1"
    member.client.jobs.stop(in_the_way.id, force=True)
    ready(page).get_by_role("button", name="Open the model").click(timeout=ENGINE_SECONDS * 1000)
    expect(page.get_by_role("region", name="Export")).to_contain_text("float32")
    screenshot(page, "model-exported")
    page.get_by_role("link", name="Compare answers").click()
    page.wait_for_url(re.compile("/chat"))
    choose(ready(page), "Compared with", "tiny@1")
    press(page, "Start")
    spec = shown_job(page, member).spec
    assert (spec["kind"], spec["model"], spec["baseline"]) == ("inference", "colours-merged@1", "tiny@1")
