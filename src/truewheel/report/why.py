"""Why a library is in the wheel, and what leaving it out would save."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from truewheel.errors import problem
from truewheel.report.repair import row
from truewheel.report.terminal import Line, count
from truewheel.results.show import Library, ShowResult
from truewheel.util.text import human_size

# What a repair adds to a bundled library's name, ours or another tool's.
_HASH_SUFFIX = re.compile(r"-[0-9a-f]{8,64}(?=\.|$)")
_NOT_BUNDLED = {
    "system": "the system provides it",
    "external": "external: users' machines must provide it",
    "provided": "another distribution provides it",
    "interpreter": "Python provides it",
    "absent": "optional, and not found",
    "missing": "NOT FOUND",
}


def why_lines(result: ShowResult, pattern: str) -> Iterator[Line]:
    """Yield why each library that matches `pattern` is needed, and what it costs.

    `pattern` is a glob, or any part of a name. A bundled library also answers to its original name.
    """
    outside = {need: None for library in result.libraries for need in library.needs if need.kind in _NOT_BUNDLED}
    names = _matching({*(library.name for library in result.libraries), *(need.name for need in outside)}, pattern)
    if not names:
        cause = f"is neither among the binaries of {result.path.name} nor needed by them"
        raise problem("no-such-library", pattern, cause, "Run `truewheel show` without `--why` to list them.")
    for library in result.libraries:
        if library.name in names:
            yield [(library.name, "bold"), (f"  {library.location}", "dim")]
            yield from _answers(result, library)
    for need in outside:
        if need.name not in names:
            continue
        users = sorted((user for user in result.libraries if need in user.needs), key=lambda user: len(user.chain))
        yield [(need.name, "bold"), (f"  {_NOT_BUNDLED[need.kind]}", "error" if need.kind == "missing" else "dim")]
        yield row("because", " → ".join((*users[0].chain, need.name)))
        yield row("needed by", ", ".join(user.name for user in users))


def _matching(names: set[str], pattern: str) -> set[str]:
    wanted = pattern.lower()
    spellings = [(name, spelling) for name in names for spelling in (name.lower(), _HASH_SUFFIX.sub("", name.lower()))]
    exact = {name for name, spelling in spellings if fnmatchcase(spelling, wanted)}
    return exact or {name for name, spelling in spellings if wanted in spelling}


def _answers(result: ShowResult, library: Library) -> Iterator[Line]:
    if len(library.chain) > 1:
        yield row("because", " → ".join(library.chain))
    else:
        yield row("because", "it is an entry point: nothing here loads it first")
    users = [other.name for other in result.libraries if any(need.location == library.location for need in other.needs)]
    if users:
        yield row("needed by", ", ".join(users))
    others = ""
    if library.saving.files > 1:
        others = f" and {count(library.saving.files - 1, 'library', 'libraries')} that only it brings in"
    yield row("without", f"the wheel would shrink by {human_size(library.saving.compressed or 0)}: this file{others}")
    yield row("", f"({human_size(library.saving.size)} once installed)")
    if library.owner:
        yield row("owner", f"{library.owner} ({library.license or 'licence not stated'})")
