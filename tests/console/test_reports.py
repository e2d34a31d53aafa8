"""Reports of real evaluations of files of predictions: with many labels, and with a judge."""

import csv
import json
import random

import pytest
from playwright.sync_api import expect

from tests.console.fixtures import act, choose, downloaded, from_menu, ready, screenshot
from tests.engine.jobs import write_lines
from tests.judges.stand_in import StandInJudge

pytestmark = pytest.mark.engine

HOSTILE = "<img src=x onerror=alert(1)>"


def grade(call):
    if "answer" not in call.texts:
        return "[[B]]" if "rude" in call.texts["answer_a"] else "[[A]]"
    if "puzzling" in call.texts["answer"]:
        return "Hard to say."
    return f"{HOSTILE} It is rude. [[1]]" if "rude" in call.texts["answer"] else "Fine. [[4]]"


@pytest.fixture
def judge(site):
    judge = StandInJudge()
    judge.respond = grade
    site.client.judges.create("for-reports", url=judge.url, model="big")
    yield judge
    site.stop_jobs()
    site.client.judges.delete("for-reports")
    judge.close()


def evaluate(site, references, answers, baseline, **settings):
    for field, texts in (("predictions", answers), ("baseline_predictions", baseline)):
        if texts is None:
            continue
        pairs = enumerate(zip(references, texts, strict=True), 1)
        lines = [{"prompt": f"Question {n}", "prediction": text, "references": [right]} for n, (right, text) in pairs]
        settings[field] = str(write_lines(site.cwd / field, lines))
    return site.client.jobs.create({"kind": "evaluation", **settings})


def test_a_report_shows_its_verdict_matrix_samples_and_the_judges_reasons(site, console, judge, engine_python):
    chance, labels = random.Random(0), [HOSTILE, *(f"card_intent_number_{n}" for n in range(76))]
    right = labels * 6

    def answers(skill):
        return [each if chance.random() < skill else chance.choice([*labels, *["No idea"] * 5]) for each in right]

    labelled = evaluate(site, right, answers(0.85), answers(0.5), name="intents")
    replies = [f"That is a rude question, {n}." if n % 3 else f"Gladly, {n}." for n in range(30)]
    judged = evaluate(site, ["Gladly."] * 30, replies, ["Of course."] * 30, judge="for-reports", name="manners")
    page = console.open(site, f"/jobs/{labelled.id}/report")
    verdict = page.get_by_role("region", name="Verdict")
    assert site.finish(labelled).status == "succeeded"
    report = site.client.jobs.report(labelled.id)
    expect(verdict).to_contain_text(f"Better{report.summary}")
    accuracy = page.get_by_role("row").filter(has_text="Accuracy")
    expect(accuracy).to_contain_text(report.figure("accuracy", report.metrics["accuracy"].value))
    drawn = accuracy.locator(".interval.tone-good").evaluate("(bar) => bar.style.getPropertyValue('--low')")
    change = report.difference["accuracy"]
    assert float(drawn.removesuffix("%")) == pytest.approx(100 * change.low / change.high, abs=0.01)
    expect(page.get_by_role("group", name="Row")).to_have_count(len(report.regressions))
    screenshot(page, "report")

    page.get_by_role("tab", name="Confusion matrix").click()
    choose(page, "Answers of", "the baseline")
    cells = page.locator(".confusion-cells > div")
    expect(cells).to_have_count(sum(times > 0 for row in report.confusion["baseline"].counts for times in row))
    page.go_back()
    expect(cells).to_have_count(sum(times > 0 for row in report.confusion["model"].counts for times in row))
    screenshot(page, "report-77-labels")
    page.get_by_role("button", name="Show all 77").click()
    expect(page.get_by_role("table", name="Labels")).to_contain_text(HOSTILE)
    page.get_by_role("tab", name="Samples").click()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("cell", name="Question 26", exact=True)).to_be_visible()
    screenshot(page, "report-samples")

    def saved(label):
        return downloaded(page, lambda: from_menu(page, "Download", label)).read_text()

    assert len(json.loads(saved("Everything (JSON)"))["items"]) == len(right)
    assert len(list(csv.reader(saved("Samples (CSV)").splitlines()))) == len(right) + 1
    assert "<strong>Better</strong>" in saved("One page (HTML)")

    assert site.finish(judged).status == "succeeded"
    page.goto(f"/jobs/{judged.id}/report")
    expect(verdict).to_contain_text("Worse")
    expect(page.get_by_role("group", name="Row").first).to_contain_text(f"{HOSTILE} It is rude.")
    screenshot(page, "report-judge")
    ready(page).get_by_role("tab", name="Method").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("grades from 1 to 5")
    page.get_by_role("tab", name="Samples").click()
    act(page, "1", "Show the judge's reasons")
    expect(page.get_by_role("dialog")).to_contain_text("Fine. [[4]]")
    assert page.locator("img").count() == 0

    def show(answers, baseline, **settings):
        job = site.finish(evaluate(site, ["Gladly."] * 2, answers, baseline, **settings))
        page.goto(f"/jobs/{job.id}/report?tab=samples")
        return ready(page).get_by_role("row", name="Question 1")

    row = show(["rude", "kind"], ["kind"] * 2, judge={"model": "for-reports", "template": "pairwise"})
    expect(row.locator(".badge")).to_have_text(["won", "lost"])
    expect(show(["puzzling"] * 2, ["puzzling too"] * 2, judge="for-reports")).to_contain_text("puzzling too")
    expect(verdict).to_contain_text("Not valid")
    act(page, "1", "Show the judge's reasons")
    expect(page.get_by_role("dialog")).to_contain_text("Hard to say. (3 calls failed: no grade in the reply)")
    expect(show(["Gladly.", "No."], None).locator(".badge").first).to_have_text("right")
    assert page.locator(".table-scroll").first.evaluate("(metrics) => metrics.scrollWidth <= metrics.clientWidth")

    page.goto(f"/jobs/{site.run('false').id}/report")
    expect(page.get_by_text("There is no report")).to_be_visible()
