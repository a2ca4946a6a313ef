"""What was rehearsed, uploaded and skipped."""

from collections.abc import Iterator

from truewheel.report.terminal import Line, count
from truewheel.results.publish import PublishResult

_LABELS = {"uploaded": ("uploaded", "ok"), "skipped": ("already there", "dim"), "pending": ("would upload", "warning")}
_WIDTH = 14


def publish_lines(result: PublishResult, verbosity: int) -> Iterator[Line]:
    """Yield a line for each rehearsal and each file, then a summary. Under `-q`, yield nothing."""
    if verbosity < 0:
        return
    for rehearsal in result.rehearsed:
        outcome = ("verified", "ok") if rehearsal.ok else ("not verified: it cannot run here", "warning")
        yield ["rehearsed".ljust(_WIDTH), f"{rehearsal.wheel.name}  ", outcome]
    for file in result.files:
        label, style = _LABELS[file.status]
        yield [(label.ljust(_WIDTH), style), file.path.name]
    if any(file.status == "pending" for file in result.files):
        yield [f"Dry run: nothing was sent to {result.repository}"]
    else:
        yield [f"{result.repository} has {count(len(result.files), 'file')} of this release."]
