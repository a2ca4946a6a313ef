"""What init prints."""

import os
from collections.abc import Iterator

from truewheel.report.terminal import Line
from truewheel.results.init import InitResult


def init_lines(result: InitResult) -> Iterator[Line]:
    """Yield a line for each file, with its diff, and then the steps that are left to the user."""
    for change in result.changes:
        yield [(change.action.ljust(8), "dim" if change.action == "kept" else "ok"), os.path.relpath(change.path)]
        yield from ([f"  {line}"] for line in change.diff.splitlines())
    for step in result.next_steps:
        yield [("next    ", "hint"), step]
