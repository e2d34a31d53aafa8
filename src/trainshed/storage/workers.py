"""Threads for work that may block for long.

Each transfer has threads of its own, so that none waits for another's. A call into a storage cannot be interrupted,
so whoever gives up leaves its threads behind, to end when their present call does.
"""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from trainshed.storage.snapshots import Cancelled

T = TypeVar("T")

_GLANCE_SECONDS = 0.1


def in_background(name: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def run_each(work: Callable[[T], object], tasks: Iterable[T], workers: int, give_up: Callable[[], bool]) -> None:
    """Raises the first failure; or Cancelled, as soon as `give_up`, which is asked ten times a second, says so."""
    waiting, lock, over = iter(tasks), threading.Lock(), threading.Event()
    failures: list[Exception] = []

    def serve() -> None:
        try:
            while not over.is_set():
                with lock:
                    task = next(waiting, None)
                if task is None:
                    return
                work(task)
        except Exception as error:
            failures.append(error)

    try:
        for thread in [in_background("transfer", serve) for _ in range(workers)]:
            while thread.is_alive() and not failures:
                if give_up():
                    raise Cancelled
                thread.join(_GLANCE_SECONDS)
    finally:
        over.set()
    if failures:
        raise failures[0]


def call(work: Callable[[], T], give_up: Callable[[], bool]) -> T:
    results: list[T] = []
    run_each(lambda task: results.append(task()), [work], 1, give_up)
    return results[0]
