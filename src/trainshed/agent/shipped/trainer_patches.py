"""Changes to other people's objects that last for one training."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    own = dict(vars(owner))
    setattr(owner, name, value)
    try:
        yield
    finally:
        if name in own:
            setattr(owner, name, own[name])
        else:
            delattr(owner, name)


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> AbstractContextManager[None]:
    """`wrapper` is given the usual function first. On an instance, it goes around what any subclass has made of it."""
    usual = getattr(owner, name)
    return replaced(owner, name, lambda *arguments, **options: wrapper(usual, *arguments, **options))
