"""How the engine changes a library's function."""

import functools
from collections.abc import Callable
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a function or a method by one that is given the usual one as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        usual = getattr(owner, name)
        setattr(
            owner, name, functools.wraps(usual)(lambda *arguments, **options: wrapper(usual, *arguments, **options))
        )

    return replace
