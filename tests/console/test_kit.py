"""The kit's parts, on a page made for these tests; and the console's life beside the server."""

from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.console.fixtures import OUTAGE, ready, screenshot
from tests.harness import Site, eventually, is_alive

NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("kit"))
    site.env["PYTHONPATH"] = str(Path(__file__).parent / "sample")
    yield site.start()
    site.close()


def consoles(site):
    children = psutil.Process(site.address.pid).children()
    return [child for child in children if is_alive(child.pid) and "trainshed.console.program" in child.cmdline()]


def test_parts_stay_live_show_text_as_text_and_carry_files(site, console, tmp_path):
    job = site.submit(f"for i in 1 2 4; do echo step $i loss=0.$((9-i)); done; echo '{NAME}'; sleep 999", name=NAME)
    eventually(lambda: NAME in site.lines(job) and site.client.jobs.metrics(job.id).series)
    page = console.open(site, f"/sample/{job.id}")
    expect(page.get_by_role("region", name="Facts")).to_contain_text("Running")
    page.get_by_role("img", name="Loss").locator("canvas").hover()
    tooltip = page.get_by_role("img", name="Loss").evaluate("(element) => element.chart.getOption().tooltip[0]")
    assert tooltip["renderMode"] == "richText"
    screenshot(page, "kit-overview")
    page.get_by_role("tab", name="Log").click()
    expect(page.get_by_role("tabpanel", name="Log")).to_contain_text(NAME)
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    assert (started.value.suggested_filename, NAME in started.value.path().read_text()) == ("log.html", True)

    page.get_by_role("tab", name="Jobs").click()
    page.get_by_label(f"Select {NAME}").check()
    time_shown = page.locator("td.numeric").first
    expect(time_shown).not_to_have_text(time_shown.inner_text())
    expect(page.get_by_label(f"Select {NAME}")).to_be_focused()
    screenshot(page, "kit-table")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("cell", name="Stopped")).to_be_visible()
    page.get_by_role("combobox", name="Status").click()
    page.get_by_role("option", name="Failed").click()
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    assert page.locator("img").count() == 0

    page.get_by_role("tab", name="New job").click()
    expect(page).to_have_url(f"/sample/{job.id}?tab=new-job")
    (tmp_path / "rows.csv").write_text("prompt,completion\na,b\nc,d\n")
    page.get_by_label("A dataset").set_input_files(tmp_path / "rows.csv")
    expect(page.get_by_text("2 records")).to_be_visible()
    page.get_by_label("Code").fill(str(tmp_path))
    page.keyboard.press("Enter")
    expect(page.locator("[data-field=code]")).to_contain_text("reads no files on the server")
    screenshot(page, "kit-form")

    # The same user, in another session, can neither drive this page nor upload to it.
    other = console.open(site, f"/sample/{job.id}?tab=new-job")
    page_id = page.evaluate("() => clientId")
    upload_id = page.locator(".field:has(.drop)").get_attribute("id").removeprefix("ng-")
    put = "(path) => fetch(path + '?batch=1&name=a.csv', {method: 'PUT', body: 'a'}).then((reply) => reply.status)"
    console.allow("status of 404")
    assert [tab.evaluate(put, f"/transfer/{page_id}/{upload_id}") for tab in (other, page)] == [404, 204]
    go_to_log = "(id) => { const own = clientId; clientId = id; emitEvent('shed_back', 'tab=log'); clientId = own }"
    other.evaluate(go_to_log, page_id)
    other.get_by_role("tab", name="Jobs").click()
    expect(other.get_by_role("table")).to_be_visible()
    page.get_by_label("Code").fill("")
    page.get_by_role("button", name="Check").click()
    expect(page.get_by_text("It would run.")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_a_page_outlasts_a_killed_server_with_its_input_and_a_stuck_console_leaves_the_api_alone(site, console):
    console.allow(OUTAGE)
    job = site.run("true")
    page = console.open(site, f"/sample/{job.id}?tab=new-job")
    page.get_by_role("combobox", name="Priority").click()
    page.get_by_role("option", name="high").click()
    page.wait_for_function("() => document.querySelector('[data-field=priority]').innerText.includes('high')")
    (first,), port, page_id = consoles(site), site.address.url.rpartition(":")[2], page.evaluate("() => clientId")
    site.kill()
    eventually(lambda: not is_alive(first.pid))
    page.get_by_label("Command").fill("typed meanwhile")
    site.start(f"--port={port}")
    page.wait_for_function("(old) => window.did_handshake && clientId !== old", arg=page_id)
    expect(page.get_by_label("Command")).to_have_value("typed meanwhile")
    expect(page.locator("[data-field=priority]")).to_contain_text("high")

    page.get_by_role("button", name="Block").click()
    assert site.run("true").status == "succeeded"
    page_id = page.evaluate("() => clientId")
    consoles(site)[0].kill()
    page.wait_for_function("(old) => window.did_handshake && clientId !== old", arg=page_id)
    expect(ready(page).get_by_label("Command")).to_have_value("typed meanwhile")
