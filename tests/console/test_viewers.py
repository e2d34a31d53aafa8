"""Pages that are for members."""

import pytest
from playwright.sync_api import expect

from trainshed.console import addresses

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_a_viewer_is_told_what_needs_a_member(site, console):
    console.allow("status of 403")
    page = console.open(site.colleague(role="viewer"))
    for path, action in (
        (addresses.NEW_DATASET, "add datasets"),
        (addresses.CHAT, "ask models"),
        (addresses.new_finetune(), "create jobs"),
    ):
        page.goto(path)
        expect(page.get_by_text(f"As a viewer you may not {action}. That needs the role member.")).to_be_visible()
