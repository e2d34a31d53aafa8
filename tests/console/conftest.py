import pytest

from tests.console.fixtures import _chromium, console  # noqa: F401


def pytest_itemcollected(item):
    if "console" in item.fixturenames:
        item.add_marker(pytest.mark.browser)
        item.add_marker(pytest.mark.slow)
