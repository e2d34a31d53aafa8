"""What a user does on any of the pages of administration."""

from playwright.sync_api import expect

from tests.console.fixtures import answer, ready


def visit(page, section):
    page.locator(".admin-nav").get_by_role("link", name=section, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(section)
    ready(page)


def enter(page, **values):
    """By the API's names. Text is typed, a list holds the options to click, and a bool is for a checkbox."""
    for name, value in values.items():
        field = page.get_by_role("dialog").locator(f"[data-field={name}]")
        if isinstance(value, bool):
            field.get_by_role("checkbox").click()
            expect(field.get_by_role("checkbox")).to_be_checked(checked=value)
        elif isinstance(value, list):
            field.locator(".q-field__control").click()
            for option in value:
                page.get_by_role("option", name=option).click()
            page.get_by_role("dialog").get_by_role("heading").click()
            expect(page.get_by_role("listbox")).to_have_count(0)
        else:
            field.locator("input, textarea").fill(value)


def finish(page, button, **values):
    enter(page, **values)
    answer(page, button)
    expect(page.get_by_role("dialog")).to_have_count(0)


def refused(page, button, field, words):
    answer(page, button)
    expect(page.locator(f"[data-field={field}] > .field-error")).to_contain_text(words)


def copy_once(page):
    shown = page.locator(".dialog .code pre").inner_text()
    finish(page, "Done")
    return shown


def row(page, words):
    return page.get_by_role("row").filter(has_text=words)


def overhear(page):
    """All that the console sends to the pages that are opened from now on."""
    heard = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: heard.append(str(frame))))
    return heard
