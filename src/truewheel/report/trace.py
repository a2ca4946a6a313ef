"""-vv: prints the steps that the library logs, such as each place where a library is looked for."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from truewheel.report.terminal import write


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = record.name.removeprefix("truewheel.")
        write(sys.stderr, [[(f"{label}: ", "dim"), record.getMessage()]])


@contextmanager
def tracing() -> Iterator[None]:
    """Write truewheel's log to stderr while the block runs."""
    logger, handler = logging.getLogger("truewheel"), _TerminalHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
