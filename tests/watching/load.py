"""A job of known size, and the check that its usage shows it."""

import pytest

from tests.harness import eventually

MEBIBYTE = 2**20
#: Two children burn half a second each and end. Two more share 100 MiB. 30 MiB go over a connection to itself.
LOAD = """
import os, socket, threading, time
for _ in range(2):
    if os.fork() == 0:
        while time.process_time() < 0.5:
            pass
        os._exit(0)
    os.wait()
held = b"x" * (100 << 20)
for _ in range(2):
    if os.fork() == 0:
        time.sleep(1000)
listener = socket.create_server(("127.0.0.1", 0))
sender = socket.create_connection(listener.getsockname())
receiver = listener.accept()[0]
threading.Thread(target=sender.sendall, args=[memoryview(held)[: 30 << 20]]).start()
while receiver.recv(1 << 16):
    pass
"""


def total(usage, name):
    return sum(value * seconds for value, seconds in zip(getattr(usage, name), usage.seconds, strict=True))


def check_load(read_usage):
    eventually(lambda: total(read_usage(), "sent_bytes_per_second") > 29.9 * MEBIBYTE)
    samples = len(read_usage().times)
    usage = eventually(lambda: len((later := read_usage()).times) > samples and later)
    for way in ("sent", "received"):
        assert total(usage, f"{way}_bytes_per_second") == pytest.approx(30 * MEBIBYTE, rel=0.01)
    assert 1 <= total(usage, "cpus") < 2.5
    assert 100 * MEBIBYTE < usage.memory_bytes[-1] < 160 * MEBIBYTE
