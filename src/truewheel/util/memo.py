"""Lets the wheels of one command share what is worked out about this machine's libraries.

Nothing is remembered outside a `sharing` block, so a program that uses the API sees the machine afresh at each call.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

# One table for each open block. It is not a context variable, since worker threads must see it.
_tables: list[dict[Hashable, Any]] = []


@contextmanager
def sharing() -> Iterator[None]:
    """Keep the results of `remembered` until the block ends."""
    _tables.append({})
    try:
        yield
    finally:
        _tables.pop()


def remembered(key: Hashable, work: Callable[[], T]) -> T:
    """Return the result of `work`, or the earlier one for an equal `key`."""
    if not _tables:
        return work()
    table = _tables[-1]
    result: T = table[key] if key in table else table.setdefault(key, work())
    return result
