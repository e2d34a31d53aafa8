"""What belongs to one browser tab: its tenant, its drafts and its downloads."""

import re

from playwright.sync_api import expect

from tests.console.fixtures import ready


def test_a_tab_keeps_its_tenant_and_back_returns_to_a_project_and_to_a_draft(site, console):
    first, second = (site.colleague().tenant for _ in range(2))
    page = console.open(site, f"/projects?tenant={first}")
    expect(page.get_by_role("main")).to_have_count(1)
    other = page.context.new_page()
    other.goto(f"/projects?tenant={second}")
    other.route_web_socket(re.compile("socket.io"), lambda _: None)  # its address must not wait for a connection
    other.goto("/projects")
    expect(other).to_have_url(f"/projects?tenant={second}")
    expect(other.get_by_role("button", name=f"Tenant: {second}")).to_be_visible()
    other.goto("/projects?tenant=模型")
    expect(other.get_by_role("button", name="Tenant: default")).to_be_visible()
    other.close()
    page.get_by_role("link", name="Training", exact=True).click()
    expect(page).to_have_url(f"/training?tenant={first}")

    ready(page).get_by_role("button", name="Project: All").click()
    expect(page.get_by_role("menu")).to_be_focused()
    page.keyboard.press("ArrowUp")
    expect(page.get_by_role("menuitem", name="default")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"/training?project=default&tenant={first}")
    page.go_back()
    expect(page.get_by_role("button", name="Project: All")).to_be_visible()

    page.get_by_role("link", name="New training job").click()
    page.wait_for_url("**/new/training?*")
    ready(page).get_by_label("Command", exact=True).fill("echo half done")
    page.get_by_role("link", name="Datasets").click()
    expect(page.get_by_text("No datasets yet")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Command", exact=True)).to_have_value("echo half done")


def test_a_download_that_was_prepared_before_a_revocation_is_refused(site, console):
    member = site.colleague()
    user, job = member.client.whoami().user, member.run("echo private")
    page = console.open(member, f"/jobs/{job.id}?tab=logs")
    expect(page.get_by_role("log")).to_contain_text("private")
    page.evaluate("() => { window.held = []; shed.download = (path) => held.push(path); }")
    for number, name in enumerate(("Download", "Download all"), 1):
        page.get_by_role("button", name=name, exact=True).click()
        page.wait_for_function("(number) => held.length === number", arg=number)
    before, after = page.evaluate("() => held")
    assert "private" in page.request.get(before).text()
    page.close()  # or it would notice first, and sign out
    site.client.users.disable(user)
    assert page.context.request.get(after).status == 401
