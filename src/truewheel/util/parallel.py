"""Runs jobs on all cores, in order, with a bound on the bytes in flight."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# A job is the number of bytes it works on, and the work.
Job = tuple[int, Callable[[], T]]

_BYTES_IN_FLIGHT = 128 << 20
_JOBS_IN_FLIGHT = 1024
# Handing less than this to a thread costs more than doing it at once.
_WORTH_A_THREAD = 32 << 10


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_in_order(
    jobs: Iterable[Job[T]], threads: int, bytes_in_flight: int = _BYTES_IN_FLIGHT
) -> Generator[T, None, None]:
    """Yield each job's result, in the jobs' order whatever the number of threads."""
    pool = ThreadPoolExecutor(threads)
    # Each job's size, and its future or, if it was run on the spot, its result in a tuple.
    waiting: deque[tuple[int, Future[T] | tuple[T]]] = deque()
    in_flight = 0
    try:
        for weight, work in jobs:
            while waiting and (in_flight + weight > bytes_in_flight or len(waiting) >= _JOBS_IN_FLIGHT):
                in_flight -= waiting[0][0]
                yield _result(waiting.popleft()[1])
            waiting.append((weight, pool.submit(work) if weight >= _WORTH_A_THREAD else (work(),)))
            in_flight += weight
        while waiting:
            yield _result(waiting.popleft()[1])
    finally:
        # Not waiting is what lets Ctrl-C end the program at once.
        pool.shutdown(wait=False, cancel_futures=True)


def _result(outcome: Future[T] | tuple[T]) -> T:
    return outcome[0] if isinstance(outcome, tuple) else outcome.result()
