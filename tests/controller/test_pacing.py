import os
import selectors
import time

import pytest

from trainshed.agent.records import REPLICA_NEWS
from trainshed.controller.pacing import await_rings, rest_after

NEVER = 10**5


@pytest.fixture
def wait_after():
    reader, writer = os.pipe()

    def wait_after(rings, seconds, rest_seconds):
        os.write(writer, rings)
        return await_rings(selector, seconds, rest_seconds)

    with selectors.DefaultSelector() as selector, open(reader), open(writer):
        selector.register(reader, selectors.EVENT_READ)
        yield wait_after


def test_a_rest_delays_a_ring_and_does_not_lose_it(wait_after):
    began = time.monotonic()
    assert wait_after(b"!", None, 0.05)
    assert time.monotonic() >= began + 0.05
    assert not wait_after(b"", 0.001, 0)


def test_a_replica_or_a_deadline_ends_a_rest(wait_after):
    assert not wait_after(REPLICA_NEWS, None, NEVER)
    assert wait_after(b"!" + REPLICA_NEWS, None, NEVER)
    assert wait_after(b"!", 0.001, NEVER)


def test_only_a_costly_pass_earns_a_rest_and_never_a_long_one():
    assert [rest_after(seconds) for seconds in (0.002, 0.02, 5)] == [0, 0.08, 0.25]
