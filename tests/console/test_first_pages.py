"""Signing in, the shell, projects, and one's own password and tokens."""

import re

from playwright.sync_api import expect

from tests.console.fixtures import act, answer, ready, screenshot
from trainshed import Client

PASSWORD = "a long enough password"
MARKUP = "<img src=x onerror=alert(1)>{{ 1+1 }}"


def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_the_login(site, console):
    member = site.colleague()
    name = member.client.whoami().user
    site.client.users.set_password(name, PASSWORD)
    page = console.stranger(site.address.url)
    page.goto("/account?from=mail")
    page.get_by_label("User").fill(name)
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the password is wrong")
    screenshot(page, "sign-in")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page).to_have_url("/account?from=mail")
    ready(page)
    assert page.evaluate("() => document.cookie") == ""

    page.get_by_label("Current password").fill("not the one")
    for label in ("New password", "New password again"):
        page.get_by_label(label, exact=True).fill(f"{PASSWORD}!")
    page.keyboard.press("Enter")
    expect(page.locator("[data-field=old_password] .field-error")).not_to_be_empty()
    expect(page.get_by_label("New password again")).to_have_value(f"{PASSWORD}!")
    screenshot(page, "account")
    page.get_by_label("Current password").fill(PASSWORD)
    page.get_by_role("button", name="Change password").click()
    expect(page.get_by_text("Your password is changed.")).to_be_visible()

    page.get_by_role("button", name="New token").click()
    page.get_by_role("dialog").get_by_label("Name").fill(MARKUP)
    screenshot(page, "new-token")
    answer(page, "Create")
    token = page.locator(".code pre").inner_text()
    with Client(site.address.url, token) as client:
        assert client.whoami().user == name
    answer(page, "Done")
    expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()

    page.get_by_role("button", name=f"Account: {name}").click()
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.get_by_role("menuitem", name="Sign out").click()
    page.get_by_role("link", name="Use a token instead").click()
    assert "login" not in {each.kind for each in member.client.tokens.list().items}

    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    console.allow("status of 404")
    ready(page).goto("/account")
    act(page, MARKUP, "Revoke")
    answer(page, "Revoke")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_projects_are_made_found_paged_and_deleted(site, console):
    manager = site.colleague(role="manager")
    for number in range(30):
        manager.client.projects.create(f"study-{number:02}")
    page = console.open(site, f"/projects?tenant={manager.tenant}")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(25)
    page.get_by_role("button", name="Next").click()
    expect(rows).to_have_count(6)
    page.reload()
    expect(rows).to_have_count(6)
    page.get_by_role("searchbox").fill("study-1")
    expect(rows).to_have_count(10)
    expect(page).to_have_url(re.compile("q=study-1"))
    page.get_by_role("button", name="Account: admin").click()
    screenshot(page, "projects")
    page.keyboard.press("Escape")
    page.go_back()
    expect(rows).to_have_count(6)
    expect(page.get_by_role("searchbox")).to_have_value("")

    page.get_by_role("button", name="New project").click()
    page.get_by_role("dialog").get_by_label("Name").fill("two words")
    answer(page, "Create")
    expect(page.locator("[data-field=name]")).to_contain_text("is not a project's name")
    page.get_by_role("dialog").get_by_label("Name").fill("vision")
    page.keyboard.press("Enter")
    act(page, "study-29", "Delete")
    answer(page, "Cancel")
    act(page, "study-28", "Delete")
    screenshot(page, "confirm")
    answer(page, "Delete")
    expect(page.get_by_role("link", name="study-28")).to_have_count(0)
    assert [each.name for each in manager.client.projects.list().items][-3:] == ["study-27", "study-29", "vision"]

    page.get_by_role("button", name="Project: All").click()
    page.get_by_role("menuitem", name="vision").click()
    expect(page.get_by_role("button", name="Project: vision")).to_be_visible()
    console.allow("status of 404")
    page.goto("/nowhere")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()
    expect(page).to_have_url(f"/nowhere?tenant={manager.tenant}&project=vision")
    screenshot(page, "missing")


def test_a_revoked_users_open_page_stops_working(site, console):
    member = site.colleague()
    page = console.open(member, "/projects?tenant=default")
    expect(page.get_by_role("cell", name=member.tenant)).to_be_visible()
    expect(page.get_by_role("button", name="New project")).to_have_count(0)
    site.client.users.disable(member.client.whoami().user)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
