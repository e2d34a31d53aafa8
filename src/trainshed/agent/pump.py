"""The supervisor's one place of waiting. It keeps output flowing meanwhile."""

import contextlib
import os
import selectors
import signal
import time
from collections.abc import Callable

Sink = Callable[[bytes], None]

_MAX_PIPE_BYTES = 2**20


class Pump:
    def __init__(self) -> None:
        """From now on, a child's exit and any signal that has a handler end a wait."""
        self._selector = selectors.DefaultSelector()
        self._sinks: dict[int, Sink] = {}
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.watch(reader, lambda: os.read(reader, 2**16))

    def watch(self, descriptor: int, on_readable: Callable[[], object]) -> None:
        """Something to read there ends a wait too."""
        self._selector.register(descriptor, selectors.EVENT_READ, on_readable)

    def forget(self, descriptor: int) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)

    def pipe(self, sink: Sink) -> int:
        """The writing end of a new pipe, for the caller to hand on and close."""
        reader, writer = os.pipe()
        self._sinks[reader] = sink
        self._selector.register(reader, selectors.EVENT_READ, None)
        return writer

    def wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._read(max(until - time.monotonic(), 0)) and time.monotonic() < until:
            pass

    def drain(self) -> None:
        """Takes what is left in the pipes, and closes them."""
        for reader, sink in list(self._sinks.items()):
            # One read that cannot block: a process outside the job may have been handed the other end.
            os.set_blocking(reader, False)
            with contextlib.suppress(BlockingIOError):
                sink(os.read(reader, _MAX_PIPE_BYTES))
            self._close(reader)

    def _read(self, timeout_seconds: float) -> bool:
        """Returns whether there was output, and nothing else to attend to."""
        ready = self._selector.select(timeout_seconds)
        for key, _ in ready:
            if key.data is not None:
                key.data()
            elif data := os.read(key.fd, 2**16):
                self._sinks[key.fd](data)
            else:
                self._close(key.fd)
        return bool(ready) and all(key.data is None for key, _ in ready)

    def _close(self, reader: int) -> None:
        self._selector.unregister(reader)
        del self._sinks[reader]
        os.close(reader)
