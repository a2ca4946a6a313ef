"""Shows how a long build is going: a bar on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from truewheel.report.terminal import progress_bar, write
from truewheel.report.trace import streaming_output
from truewheel.results import Progress

# Some CI services end a job that prints nothing for ten minutes, and a reader loses faith sooner.
_QUIET_SECONDS = 60.0


@contextmanager
def build_progress(verbosity: int) -> Iterator[Progress | None]:
    """Report each step while the block runs, and yield the callback. Under `-v`, the tools' output is shown too."""
    if verbosity > 0:
        with streaming_output(), _step_lines() as progress:
            yield progress
    elif verbosity == 0 and not sys.stderr.isatty():
        with _step_lines() as progress:
            yield progress
    else:
        with progress_bar(verbosity) as bar:
            yield bar


@contextmanager
def _step_lines() -> Iterator[Progress]:
    """Print a line when a step begins, and another for each quiet minute that it goes on."""
    lines, has_ended = _StepLines(), threading.Event()

    def keep_alive() -> None:
        while not has_ended.wait(_QUIET_SECONDS / 4):
            lines.repeat_if_quiet()

    thread = threading.Thread(target=keep_alive, daemon=True)
    thread.start()
    try:
        yield lines.update
    finally:
        has_ended.set()
        thread.join()


class _StepLines:
    def __init__(self) -> None:
        self._started = self._printed = time.monotonic()
        self._step, self._done, self._total = "", 0, 0

    def update(self, step: str, done: int, total: int) -> None:
        is_new = step != self._step
        self._step, self._done, self._total = step, done, total
        # A step is announced as 0 of 1. One that starts with a count, such as Compressing, is part of the one before.
        if is_new and (done, total) == (0, 1):
            self._print(step)

    def repeat_if_quiet(self) -> None:
        if self._step and time.monotonic() - self._printed >= _QUIET_SECONDS:
            share = f", {self._done * 100 // self._total}% done" if self._total > 1 else ""
            self._print(f"Still running: {self._step}{share}")

    def _print(self, text: str) -> None:
        self._printed = time.monotonic()
        minutes, seconds = divmod(int(self._printed - self._started), 60)
        write(sys.stderr, [[(f"[{minutes:2}:{seconds:02}] ", "dim"), text]])
