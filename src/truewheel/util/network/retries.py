"""Retries requests that fail for a transient reason, and paces the wait for an index's file list."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from truewheel.util.network import TransientError

T = TypeVar("T")

_ATTEMPTS = 5
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 300.0
_POLLS, _WAIT_BETWEEN_POLLS = 13, 5


def retried(work: Callable[[], T]) -> T:
    """Call `work`, and try again with growing waits while it raises TransientError."""
    for attempt in range(_ATTEMPTS - 1):
        try:
            return work()
        except TransientError as error:
            wait = error.retry_after or _FIRST_WAIT * 2**attempt
            if wait > _LONGEST_WAIT:
                raise
        time.sleep(wait)
    return work()


def for_a_minute() -> Iterator[None]:
    """Yield every few seconds for a minute, to pace the wait for an upload to show. An index's cache may lag."""
    yield
    for _ in range(_POLLS - 1):
        time.sleep(_WAIT_BETWEEN_POLLS)
        yield
