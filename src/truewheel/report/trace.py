"""Prints what the library logs: the build tools' output under -v, and each library search under -vv."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from truewheel.report.terminal import write


def tracing() -> AbstractContextManager[None]:
    """Write each step of each library search to stderr while the block runs."""
    return _printing("truewheel.search", "search: ")


def streaming_output() -> AbstractContextManager[None]:
    """Write each line that a build tool prints to stderr while the block runs."""
    return _printing("truewheel.output", "  | ")


class _TerminalHandler(logging.Handler):
    def __init__(self, label: str) -> None:
        super().__init__()
        self._label = label

    def emit(self, record: logging.LogRecord) -> None:
        write(sys.stderr, [[(self._label, "dim"), record.getMessage().expandtabs()]])


@contextmanager
def _printing(name: str, label: str) -> Iterator[None]:
    logger, handler = logging.getLogger(name), _TerminalHandler(label)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
