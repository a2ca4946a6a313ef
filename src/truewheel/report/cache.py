"""What cache prints."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from truewheel.report.terminal import Line, count
from truewheel.results.cache import CacheEntry, CacheResult
from truewheel.util.text import human_size


def cache_lines(result: CacheResult) -> Iterator[Line]:
    """Yield a line for each entry, with its size and its last use in local time, and then the totals."""
    names = [f"{entry.kind}/{entry.path.name}" for entry in result.entries]
    width = max(map(len, names), default=0)
    for name, entry in zip(names, result.entries, strict=True):
        used = datetime.fromisoformat(entry.last_used).astimezone()
        status = "" if entry.status == "idle" else f"  {entry.status}"
        yield [f"{name:{width}}  {human_size(entry.size):>9}  ", (f"used {used:%Y-%m-%d %H:%M}", "dim"), status]
    if pruned := [entry for entry in result.entries if entry.status == "pruned"]:
        yield [("Pruned", "ok"), f" {_total(pruned)} from {result.folder}"]
    elif not result.entries:
        yield [f"No entries to show in {result.folder}"]
    else:
        yield [f"{_total(result.entries)} in {result.folder}"]


def _total(entries: Sequence[CacheEntry]) -> str:
    return f"{count(len(entries), 'entry', 'entries')} ({human_size(sum(entry.size for entry in entries))})"
