"""A copy of one kind of object, kept current by a watch."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from trainshed.backends.kubernetes.api import Api, Refused
from trainshed.backends.kubernetes.names import Object
from trainshed.spec.errors import TrainshedError

T = TypeVar("T")

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0
_NOT_INSTALLED_PAUSE_SECONDS = 30.0
_EXPIRED = 410


class Mirror(Generic[T]):
    def __init__(
        self,
        api: Api,
        path: str,
        query: Mapping[str, str],
        keep: Callable[[Object], T | None],
        on_change: Callable[[], None],
        *,
        is_optional: bool = False,
    ) -> None:
        """`keep` reduces an object to what matters, or to None. An optional kind need not be installed."""
        self._api, self._path, self._query, self._keep, self._on_change = api, path, query, keep, on_change
        self._is_optional = is_optional
        self._lock = threading.Lock()
        self._items: dict[str, T] = {}
        self._closing = threading.Event()
        #: Set once it has been listed, or has failed to be.
        self.has_tried = threading.Event()
        #: Why the copy may be out of date.
        self.problem: str | None = "The cluster has not answered yet."
        #: When it last became current, and how often it has changed.
        self.current_since, self.generation = 0.0, 0
        self.is_installed = False
        threading.Thread(target=self._run, name=f"watch {path}", daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def items(self) -> list[T]:
        with self._lock:
            return list(self._items.values())

    def _run(self) -> None:
        pause_seconds = _FIRST_PAUSE_SECONDS
        while not self._closing.is_set():
            began = time.monotonic()
            try:
                self._follow(self._list())
            except Refused as error:
                if error.status == 404 and self._is_optional:
                    self._replace({}, is_installed=False)
                    self._closing.wait(_NOT_INSTALLED_PAUSE_SECONDS)
                elif error.status != _EXPIRED:
                    self._fail(f"{error.message} The server's account needs the rights that the Helm chart gives it.")
            except TrainshedError as error:
                self._fail(error.message)
            except Exception as error:
                logger.exception("The watch of %s failed", self._path)
                self._fail(f"The watch of {self._path} failed: {error!r}.")
            if time.monotonic() > began + _LONGEST_PAUSE_SECONDS:
                pause_seconds = _FIRST_PAUSE_SECONDS
            self._closing.wait(pause_seconds)
            pause_seconds = min(pause_seconds * 2, _LONGEST_PAUSE_SECONDS)

    def _list(self) -> str:
        items, version = dict[str, T](), ""
        for page in self._api.list(self._path, self._query):
            version = page["metadata"]["resourceVersion"]
            kept = ((item["metadata"]["uid"], self._keep(item)) for item in page["items"] or ())
            items |= {uid: each for uid, each in kept if each is not None}
        self._replace(items, is_installed=True)
        return version

    def _follow(self, version: str) -> None:
        while not self._closing.is_set():
            began = time.monotonic()
            for kind, item in self._api.watch(self._path, self._query, version):
                if self._closing.is_set():
                    return
                version = item["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    self._change(item["metadata"]["uid"], None if kind == "DELETED" else self._keep(item))
            self._closing.wait(began + _FIRST_PAUSE_SECONDS - time.monotonic())

    def _change(self, uid: str, kept: T | None) -> None:
        with self._lock:
            if self._items.get(uid) == kept:
                return
            if kept is None:
                del self._items[uid]
            else:
                self._items[uid] = kept
            self.generation += 1
        self._on_change()

    def _replace(self, items: dict[str, T], *, is_installed: bool) -> None:
        with self._lock:
            self._items, self.is_installed = items, is_installed
            self.generation += 1
        if self.problem is not None:
            self.current_since, self.problem = time.time(), None
        self.has_tried.set()
        self._on_change()

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self.has_tried.set()
