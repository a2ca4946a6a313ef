"""Why a library is in the wheel, and what leaving it out would save."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from truewheel.errors import problem
from truewheel.report.repair import row, rows
from truewheel.report.terminal import Line, count
from truewheel.results import Library, ShowResult
from truewheel.util.text import human_size

# What a repair adds to a bundled library's name, ours or another tool's.
_MARK = re.compile(r"-[0-9a-f]{8,64}(?=\.|$)")
_NOT_BUNDLED = {
    "system": "the system provides it",
    "external": "external: users' machines must provide it",
    "provided": "another distribution provides it",
    "interpreter": "Python provides it",
    "absent": "optional, and not found",
    "missing": "NOT FOUND",
}


def why_lines(result: ShowResult, pattern: str) -> Iterator[Line]:
    """`pattern` is a glob, or any part of a name. A bundled library also answers to its original name."""
    outside = {need: None for library in result.libraries for need in library.needs if need.kind in _NOT_BUNDLED}
    names = _matching({*(library.name for library in result.libraries), *(need.name for need in outside)}, pattern)
    if not names:
        cause = f"is neither among the binaries of {result.path.name} nor needed by them"
        raise problem("no-such-library", pattern, cause, "`truewheel show` lists them.")
    for library in (library for library in result.libraries if library.name in names):
        yield [(library.name, "bold"), (f"  {library.location}", "dim")]
        yield from _answers(result, library)
    for need in (need for need in outside if need.name in names):
        users = sorted((user for user in result.libraries if need in user.needs), key=lambda user: len(user.chain))
        yield [(need.name, "bold"), (f"  {_NOT_BUNDLED[need.kind]}", "error" if need.kind == "missing" else "dim")]
        yield row("because", " → ".join((*users[0].chain, need.name)))
        yield row("needed by", ", ".join(user.name for user in users))


def _matching(names: set[str], pattern: str) -> set[str]:
    wanted = pattern.lower()
    spellings = [(name, text) for name in names for text in (name.lower(), _MARK.sub("", name.lower()))]
    exact = {name for name, text in spellings if fnmatchcase(text, wanted)}
    return exact or {name for name, text in spellings if wanted in text}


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
