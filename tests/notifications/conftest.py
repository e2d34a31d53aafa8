from contextlib import closing

import pytest

from tests.notifications.receivers import MailReceiver, WebReceiver


@pytest.fixture
def web():
    with closing(WebReceiver()) as receiver:
        yield receiver


@pytest.fixture
def mail():
    with closing(MailReceiver()) as receiver:
        yield receiver
