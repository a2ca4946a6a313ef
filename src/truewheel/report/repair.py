"""The few lines that end a repair."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.report.terminal import Line, count
from truewheel.results import Backport, Reason
from truewheel.util.text import abbreviate, human_size

if TYPE_CHECKING:
    from truewheel.results.merge import MergeResult
    from truewheel.results.repair import RepairResult

_LABEL_WIDTH = 10


def repair_lines(result: RepairResult, verbosity: int) -> Iterator[Line]:
    """Yield what was bundled, the tag and the output. Under `-q`, yield only the output's path."""
    if verbosity < 0:
        yield [str(result.output)]
        return
    is_dry = result.size is None
    yield [(result.source.name, "bold")]
    if result.bundled:
        size = human_size(sum(library.size for library in result.bundled))
        summary = f"{count(len(result.bundled), 'library', 'libraries')}, {size}"
        if is_dry or verbosity:
            yield row("bundle" if is_dry else "bundled", summary)
            yield from (row("", f"{library.source} → {library.member}") for library in result.bundled)
        else:
            yield row("bundled", f"{summary}: {abbreviate([library.name for library in result.bundled])}")
    else:
        yield row("bundle" if is_dry else "bundled", "nothing")
    if is_dry or verbosity:
        yield from rows("edit" if is_dry else "edited", result.edited)
    if result.external:
        yield row("external", f"{', '.join(result.external)} (users must have these)")
    yield from rows("provided", [f"{library.name} by {library.location}" for library in result.provided])
    if result.backport:
        yield from backport_rows(result.backport, verbosity)
    yield row("tag", ", ".join(result.tags))
    yield from reason_rows(result.reasons, limit=None if verbosity else 1)
    if result.size is None:
        yield row("output", f"{result.output} (dry run: not written)")
    else:
        yield row("wrote", f"{result.output} ({human_size(result.size)})")
        yield from debug_rows(result.debug_files, verbosity)
        if result.backport:
            command = f"truewheel verify --oldest {shlex.quote(str(result.output))}"
            yield row("next", f"load it on an old glibc: {command}")


def debug_rows(files: Sequence[Path], verbosity: int) -> Iterator[Line]:
    """Yield where the debug files were kept. Under `-v`, name each."""
    if verbosity > 0:
        yield from rows("symbols", [str(file) for file in files])
    elif files:
        # Each but MinGW's plain ones lies two folders down, as `.build-id/ab/…` or `name.pdb/GUID/…`.
        first = files[0]
        is_nested = first.suffix.lower() == ".pdb" or first.parent.parent.name == ".build-id"
        yield row("symbols", f"{count(len(files), 'file')} in {first.parents[2 if is_nested else 0]}")


def backport_rows(backport: Backport, verbosity: int) -> Iterator[Line]:
    """Yield what a backport changes, and each difference in behaviour."""

    def listed(names: Sequence[str]) -> str:
        return ", ".join(names) if verbosity > 0 else abbreviate(names)

    files = f", by changing {count(len(backport.files), 'file')}" if backport.files else ""
    yield row("backport", f"to glibc {backport.glibc}{files}")
    if backport.rebound:
        yield row("", f"{count(len(backport.rebound), 'symbol')} rebound: {listed(backport.rebound)}")
    if backport.shimmed:
        yield row("", f"{count(len(backport.shimmed), 'symbol')} from a bundled shim: {listed(backport.shimmed)}")
    if backport.features:
        yield row("", f"rewritten: {', '.join(backport.features)}")
    if backport.private_libraries:
        yield row("", f"in place of the system's: {', '.join(backport.private_libraries)}")
    yield from rows("differs", [f"{', '.join(one.symbols)}: {one.effect}" for one in backport.differences])


def reason_rows(reasons: Sequence[Reason], limit: int | None) -> Iterator[Line]:
    """Return the rows that explain a tag: the first `limit` reasons, or all of them for None."""
    texts = [f"{' → '.join(reason.chain)} needs {reason.needs}" for reason in reasons[:limit]]
    if len(reasons) > len(texts):
        texts[-1] += f" (and {len(reasons) - len(texts)} more; -v lists them)"
    return rows("because", texts)


def row(label: str, text: str) -> Line:
    """Return an indented line with `label` in a column before `text`."""
    return ["  ", (label.ljust(_LABEL_WIDTH), "dim"), text]


def rows(label: str, texts: Sequence[str]) -> Iterator[Line]:
    """Return a row for each of `texts`, with `label` on the first only."""
    return (row("" if index else label, text) for index, text in enumerate(texts))


def merge_lines(result: MergeResult, verbosity: int) -> Iterator[Line]:
    """Yield the merged wheel's path and, except under `-q`, what was joined."""
    if verbosity < 0:
        yield [str(result.output)]
        return
    yield [("merged", "ok"), f" {result.output}"]
    yield [f"  joined    {', '.join(result.joined) if verbosity else abbreviate(result.joined) or 'nothing'}"]
