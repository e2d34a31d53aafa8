"""Joins this terminal, or this command's pipes, to a shell."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator

from trainshed.client.shells import Shell
from trainshed.spec.terminal import Screen, Stream

_RESIZE_POLL_SECONDS = 0.2


def own_screen() -> Screen | None:
    """None on Windows, where the shell then gets whole lines through a pipe."""
    if sys.platform == "win32":
        return None
    rows, columns = _size()
    term = os.environ.get("TERM", "")
    return Screen(rows=rows, columns=columns, term=term if re.fullmatch(r"[A-Za-z0-9._+-]{1,64}", term) else "xterm")


def attach(shell: Shell, screen: Screen | None) -> None:
    """Returns when the shell has ended."""
    ended = threading.Event()
    with _raw_input() if screen else contextlib.nullcontext():
        threading.Thread(target=_pass_input, args=(shell,), daemon=True).start()
        if screen:
            threading.Thread(target=_pass_sizes, args=(shell, screen, ended), daemon=True).start()
        try:
            for stream, data in shell.read():
                file = sys.stderr.buffer if stream is Stream.ERRORS else sys.stdout.buffer
                file.write(data)
                file.flush()
        finally:
            ended.set()


def _pass_input(shell: Shell) -> None:
    # By the descriptor: a thread that waits in sys.stdin would hold its lock when Python exits.
    with contextlib.suppress(OSError):
        while sys.stdin and (data := os.read(sys.stdin.fileno(), 2**16)):
            shell.write(data)
    shell.end_input()


def _pass_sizes(shell: Shell, screen: Screen, ended: threading.Event) -> None:
    sent = (screen.rows, screen.columns)
    while not ended.wait(_RESIZE_POLL_SECONDS):
        if (size := _size()) != sent:
            shell.resize(*(sent := size))


def _size() -> tuple[int, int]:
    with contextlib.suppress(OSError):
        columns, rows = os.get_terminal_size()
        return min(rows or 24, 10_000), min(columns or 80, 10_000)
    return 24, 80


@contextlib.contextmanager
def _raw_input() -> Iterator[None]:
    """Every key goes to the shell, Ctrl-C too."""
    import signal
    import termios
    import tty

    before = termios.tcgetattr(0)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the terminal is put back
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
