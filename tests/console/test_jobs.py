"""The dashboard, the lists of jobs and a job's page, used as a person would."""

import json
import re
import tarfile
import time

import psutil
from playwright.sync_api import expect

from tests.console.fixtures import act, answer, downloaded, press, ready, screenshot
from tests.harness import eventually, is_alive, python, until_exists

MARKUP = "<img src=x onerror=alert(1)> 模型"
TRAINER = """
import json, math, os, pathlib, sys, zipfile
rate, output = float(sys.argv[1].partition("=")[2]), pathlib.Path(os.environ["TRAINSHED_OUTPUT_DIR"])
with open(os.environ["TRAINSHED_METRICS_FILE"], "a") as file:
    for step in range(1, 5001):
        loss = math.exp(-step * rate) + math.sin(step * step) / 20 + 0.1
        point = {"step": step, "total_steps": 5000, "loss": loss, "lr": rate * (1 - step / 5000)}
        if step % 1000 == 0:
            point |= {"eval_loss": 0.2 + abs(step - 4000) * rate / 5, "eval_accuracy": step / 60}
            with zipfile.ZipFile(output / f"model_{step}.pt", "w") as saved:
                saved.writestr("data.pkl", b"x" * step)
        file.write(json.dumps(point) + "\\n")
(output / "notes").mkdir()
(output / "notes" / "a b#.html").write_text("<script>alert(1)</script>")
print("".join(f"line {number}\\n" for number in range(1, 100_001)), end="")
print("\\x1b[31m<img src=x onerror=alert(1)>\\x1b[0m")
print("".join(f"\\r{number} done" for number in range(50_000)), end="")
"""


def wait_for_chart(page, condition):
    """`lines` are the points of each line of the first chart."""
    lines = "document.querySelector('.chart')?.chart?.getOption()?.series?.map((each) => each.data)"
    page.wait_for_function(f"() => {{ const lines = {lines}; return lines?.length && {condition}; }}")


def test_a_job_waits_is_explained_moved_up_entered_stopped_released_and_restored(site, console, program):
    program("bwrap")
    member = site.colleague()
    page = console.open(member, "/")
    expect(page.get_by_role("link", name="Run your own code")).to_be_visible()
    screenshot(page, "dashboard-empty")
    blocker = site.submit("sleep 1000", name="hidden", resources={"gpu": 4}, priority="high")
    eventually(lambda: site.status(blocker) == "running")
    page.get_by_role("link", name="Run your own code").click()
    command = (
        f"echo step 1/4 loss=2; {until_exists('go')}; echo step 2/4 loss=1; {until_exists('on')}; echo 'on'; sleep 1000"
    )
    for label, value in {"Name": MARKUP, "Command": command, "GPUs": "1"}.items():
        ready(page).get_by_label(label, exact=True).fill(value)
    expect(page.get_by_text("Needs 1 GPU")).to_be_visible()
    press(page, "Submit")
    page.wait_for_url(re.compile("/jobs/"))
    (job,) = member.client.jobs.list().items

    status, why = page.get_by_role("group", name="Status"), page.get_by_role("region", name="Explanation")
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    expect(why).to_contain_text(member.client.jobs.explain(job.id).summary)
    expect(why).not_to_contain_text("hidden")
    press(page, "Scheduling", "tab")
    expect(page.get_by_role("row", name="local")).to_contain_text("GPU")
    screenshot(page, "job-waiting")
    press(page, "Change priority")
    page.get_by_role("dialog").locator(".q-select").click()
    page.get_by_role("option", name="High").click()
    answer(page, "Change")
    eventually(lambda: member.client.jobs.get(job.id).priority == "high")

    press(page, "Terminal", "tab")
    expect(page.get_by_text("It opens here when the job starts.")).to_be_visible()
    stop = page.get_by_role("button", name="Stop", exact=True).element_handle()
    site.client.jobs.stop(blocker.id)
    expect(page.get_by_text("Connected to worker-0.")).to_be_visible()
    expect(why).to_have_count(0)
    assert stop.is_visible()  # the very same button: a new one would not have the keyboard's focus
    page.keyboard.type("touch go; sleep 7654 & seq 40000; echo $((6 * 7))-$TRAINSHED_JOB_ID\n")
    expect(page.locator(".xterm-rows")).to_contain_text(f"42-{job.id}")
    expect(status).to_contain_text("Step 2 of 4")
    screenshot(page, "job-terminal")
    page.keyboard.press("Shift+Escape")
    expect(page.get_by_role("tab", name="Terminal")).to_be_focused()
    (left_behind,) = (
        each.pid for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "7654"]
    )
    press(page, "Logs", "tab")
    eventually(lambda: not is_alive(left_behind))
    expect(page.locator(".log-lines > div").last).to_have_text("step 2/4 loss=1")
    member.client.shells.run(job.id, ["touch", "on"])
    expect(page.locator(".log-lines > div").last).to_have_text("on")
    press(page, "Resources", "tab")
    wait_for_chart(page, "lines[0].length")
    screenshot(page, "job-resources")

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="TensorBoard").click()
    board = opened.value
    expect(board).to_have_title("TensorBoard")
    expect(board.get_by_text("worker-0").first).to_be_attached()
    assert board.evaluate("() => location.origin") != page.evaluate("() => location.origin")
    board.close()

    page.get_by_role("link", name="Dashboard").click()
    expect(page.get_by_role("table", name="Running")).to_contain_text(MARKUP)
    expect(page.get_by_role("group", name="Free accelerators")).to_contain_text("3 of 4")
    screenshot(page, "dashboard")
    page.get_by_role("link", name="Training", exact=True).click()
    act(ready(page), MARKUP, "Stop")
    answer(page, "Stop")
    expect(page.get_by_role("row", name=job.id)).to_contain_text("Stopped")
    act(page, MARKUP, "Release")
    answer(page, "Release")
    expect(page.get_by_text("No training jobs yet")).to_be_visible()
    page.get_by_role("link", name="Recycle bin").click()
    expect(page.get_by_role("row", name=job.id)).to_be_visible()
    screenshot(page, "recycle-bin")
    act(ready(page), MARKUP, "Restore")
    expect(page.get_by_text("The recycle bin is empty")).to_be_visible()

    page.goto(f"/jobs/{job.id}?tab=events")
    expect(page.get_by_role("table", name="Events")).to_contain_text("Restored from the recycle bin")
    screenshot(page, "job-events")
    press(page, "Resume")
    page.get_by_label("Auto stop").fill("soon")
    answer(page, "Resume")
    expect(page.locator("[data-field=timeout]")).to_contain_text("is not a duration")
    page.get_by_label("Auto stop").fill("2h")
    answer(page, "Resume")
    expect(status).to_contain_text("attempt 2")
    assert member.client.jobs.get(job.id).spec["timeout"] == "2h"


def test_what_jobs_wrote_is_charted_read_compared_and_downloaded(site, console, program):
    program("bwrap")
    member = site.colleague()
    job, other = (
        member.submit(python(TRAINER), name=name, hyperparameters={"rate": rate}, env={"NOTE": MARKUP})
        for name, rate in ((MARKUP, 0.001), ("slower", 0.0004))
    )
    failed = member.submit(python("import absent_module"), name="broken")
    hung = member.submit(python("import time\ndef stuck(): time.sleep(1000)\nstuck()"), name="hung", hang_timeout="2s")
    assert [member.finish(each).status for each in (job, other, failed)] == ["succeeded", "succeeded", "failed"]

    page = console.open(member, "/projects/default")
    page.get_by_role("searchbox").fill("BROK")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(4)
    for name in (MARKUP, "slower"):
        page.get_by_label(f"Select {name}").check()
    expect(page.get_by_text("2 selected")).to_be_visible()
    screenshot(page, "project")
    press(page, "Compare")
    wait_for_chart(page, "lines.length === 2")
    expect(page.get_by_role("row", name="hyperparameters.rate")).to_contain_text("0.0004")
    screenshot(page, "compare")

    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("region", name="Hyperparameters")).to_contain_text("0.001")
    expect(page.get_by_role("table", name="Attempts")).to_contain_text("0 to 5,000")
    screenshot(page, "job-overview")
    press(page, "Metrics", "tab")
    wait_for_chart(page, "lines.length === 2 && lines[0].length <= 600")
    screenshot(page, "job-metrics")
    box = page.locator(".chart").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 350, box["y"] + 100)
    page.mouse.up()
    wait_for_chart(page, "lines[0][0][0] > 1 && lines[0].every(([step], index) => step === lines[0][0][0] + index)")
    page.locator(".filter", has_text="Smoothing").click()
    page.get_by_role("option", name="Heavy").click()
    roughness = "(line) => line.slice(1).reduce((sum, [, value], index) => sum + Math.abs(value - line[index][1]), 0)"
    wait_for_chart(page, f"lines.length === 4 && ({roughness})(lines[1]) < ({roughness})(lines[0]) / 10")
    screenshot(page, "job-metrics-zoomed")
    page.go_back()
    page.go_back()
    wait_for_chart(page, "lines.length === 2 && lines[0][0][0] === 1")

    press(page, "Logs", "tab")
    lines = page.locator(".log-lines > div")
    expect(lines.last).to_have_text("49999 done")
    expect(lines.nth(-2)).to_have_text("<img src=x onerror=alert(1)>")
    expect(lines).to_have_count(300)
    screenshot(page, "job-logs")
    press(page, "Beginning")
    expect(lines.first).to_have_text("line 1")
    press(page, "Later")
    expect(lines.first).to_have_text("line 301")
    page.get_by_label("Search this log").fill("LINE 7777")
    expect(lines).to_have_count(11)
    page.get_by_role("button", name="Go to line 77775").click()
    expect(page.locator(".marked")).to_have_text("line 77775")
    with tarfile.open(downloaded(page, lambda: press(page, "Download all"))) as archive:
        assert archive.extractfile(f"{job.id}/attempt-1/worker-0/model.log").read().count(b"\r") == 50_000

    press(page, "Checkpoints", "tab")
    expect(page.get_by_role("row", name="Step 4,000")).to_contain_text("Best by eval_loss")
    screenshot(page, "job-checkpoints")
    page.locator(".filter", has_text="Columns").click()
    page.get_by_role("option", name="lr").click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("columnheader", name="lr")).to_have_count(0)
    header = downloaded(page, lambda: press(page, "CSV")).read_text().splitlines()[0]
    assert header.endswith('"best","eval_loss","eval_accuracy","loss"')
    act(page, "Step 1,000", "Delete")
    answer(page, "Delete")
    expect(page.locator("tbody tr")).to_have_count(4)
    act(page, "Step 4,000", "Save to hub")
    page.get_by_role("dialog").get_by_label("Name").fill("kept")
    answer(page, "Save")
    expect(page).to_have_url(re.compile("/models/kept"))
    assert member.client.models.get("kept").origin.step == 4000

    page.goto(f"/jobs/{job.id}?tab=output-files")
    page.get_by_role("link", name="output/").click()
    expect(page.get_by_role("link", name="notes/")).to_be_visible()
    screenshot(page, "job-outputs")
    page.get_by_role("link", name="notes/").click()
    assert downloaded(page, lambda: act(ready(page), "a b#.html", "Download")).read_text().startswith("<script>")

    viewer = console.open(site.colleague(role="viewer", tenant=member.tenant), "/")
    expect(viewer.get_by_role("table", name="Recent failures")).to_contain_text("absent_module")
    screenshot(viewer, "dashboard-failures")
    viewer.get_by_role("link", name="broken").click()
    expect(viewer.get_by_role("region", name="Explanation")).to_contain_text("Why it failed")
    expect(viewer.locator(".heading button")).to_have_count(0)
    screenshot(viewer, "job-failed")
    viewer.goto(f"/jobs/{hung.id}?tab=terminal")
    expect(viewer.get_by_role("region", name="Explanation").locator("pre")).to_contain_text("in stuck")
    expect(viewer.get_by_text("This terminal is not yours")).to_be_visible()
    screenshot(viewer, "job-hung")

    owner = console.open(site, f"/jobs/{hung.id}")
    expect(owner.get_by_role("button", name=f"Tenant: {member.tenant}")).to_be_visible()
    press(owner, "Show stacks")
    expect(owner.get_by_role("dialog")).to_contain_text("in stuck")
    owner.goto("/training?status=succeeded")
    ready(owner).get_by_label("Select all").check()
    press(owner, "Release")
    answer(owner, "Release")
    expect(owner.get_by_text("Moved 2 jobs to the recycle bin.")).to_be_visible()
    owner.goto(f"/jobs/{other.id}")
    # So slow to come that the page which is being left looks at its job again.
    owner.route("**/recycle-bin", lambda route: (time.sleep(2), route.continue_()), times=1)
    press(owner, "Purge")
    answer(owner, "Purge")
    expect(owner.get_by_role("table", name="Jobs").get_by_role("link")).to_have_text([MARKUP])
    act(ready(owner), MARKUP, "Resubmit")
    expect(owner.get_by_label("Value of hyperparameter 1")).to_have_value("0.001")


def test_extreme_figures_and_odd_addresses_leave_a_page_true_and_in_shape(site, console):
    point = json.dumps({"step": 999, "total_steps": 1000, "loss": 3.4e38, "n" * 150: 1})
    job = site.run(f"echo '{point}' > $TRAINSHED_METRICS_FILE; echo 'İİ a.(b tail'", resources={"gpu": 2, "cpu": 1})
    page = console.open(site, f"/jobs/{job.id}")
    expect(page.get_by_role("region", name="Resources and storage")).to_contain_text("1 CPU, 2 GPUsReplicas")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "99")
    press(page, "Metrics", "tab")
    expect(page.get_by_text("loss: last 3.4e+38")).to_be_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 1280
    press(page, "Logs", "tab")
    page.get_by_label("Search this log").fill("A.(B")
    expect(page.locator("mark")).to_have_text("a.(b")
    page.goto(f"/jobs/{job.id}?tab=events&cursor={'9' * 5000}")
    expect(page.get_by_role("table", name="Events")).to_contain_text("Succeeded")
    console.allow("status of 422")
    page.goto(f"/chat?job={job.id}")
    expect(page.get_by_role("link", name="Go to the dashboard")).to_be_visible()
