"""Why a library is in the wheel, and what leaving it out would save."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from truewheel.errors import problem
from truewheel.report.repair import row, rows
from truewheel.report.terminal import Line, count
from truewheel.results import Library, ShowResult
from truewheel.text import human_size


def why_lines(result: ShowResult, pattern: str) -> Iterator[Line]:
    """`pattern` is a glob, or any part of a name."""
    exact = [library for library in result.libraries if fnmatchcase(library.name.lower(), pattern.lower())]
    matches = exact or [library for library in result.libraries if pattern.lower() in library.name.lower()]
    if not matches:
        raise problem(
            "no-such-library",
            pattern,
            f"is not among the binaries of {result.path.name}",
            "`truewheel show` lists them.",
        )
    for library in matches:
        yield [(library.name, "bold"), (f"  {library.location}", "dim")]
        yield from _answers(result, library)


def _answers(result: ShowResult, library: Library) -> Iterator[Line]:
    yield row(
        "because",
        " → ".join(library.chain) if library.chain[1:] else "it is an entry point: nothing here loads it first",
    )
    users = [other.name for other in result.libraries if any(need.location == library.location for need in other.needs)]
    if users:
        yield row("needed by", ", ".join(users))
    others = f" and {count(library.saving.files - 1, 'library', 'libraries')} that only it brings in" * (
        library.saving.files > 1
    )
    yield row("without", f"the wheel would shrink by {human_size(library.saving.compressed or 0)}: this file{others}")
    yield row("", f"({human_size(library.saving.size)} once installed)")
    yield from rows("owner", [f"{library.owner} ({library.license or 'licence not stated'})"] if library.owner else [])
