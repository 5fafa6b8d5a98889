"""Remembering what users' code gave, but only while that code cannot have changed."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_memo: ContextVar[dict[Hashable, Any] | None] = ContextVar("memo", default=None)


@contextmanager
def one_job() -> Iterator[None]:
    """A training or a study. Between two of them, a notebook may edit any value or file."""
    outer = _memo.get()
    token = _memo.set({} if outer is None else outer)
    try:
        yield
    finally:
        _memo.reset(token)


def remembered(key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, once for each key until the outermost `one_job` ends."""
    if (memo := _memo.get()) is None:
        return compute()
    if key not in memo:
        memo[key] = compute()
    return memo[key]
