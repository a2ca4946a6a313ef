"""The dependency tree, the sizes and the tag."""

from collections.abc import Iterator, Mapping

from truewheel.report.repair import backport_rows, reason_rows, row
from truewheel.report.terminal import Line, count
from truewheel.results import Dependency
from truewheel.results.show import BackportReach, Library, ShowResult
from truewheel.util.text import abbreviate, human_size

_LARGEST_SHOWN = 5
_REASONS_SHOWN = 3
_KIND_LABELS = {
    "system": "system",
    "external": "external",
    "interpreter": "Python's own",
    "absent": "optional, not found",
    "missing": "NOT FOUND",
}


def show_lines(result: ShowResult, verbosity: int) -> Iterator[Line]:
    """Yield the dependency tree, the sizes and the tag. The tag is last, where a long tree leaves it on screen."""
    yield [(result.path.name, "bold")]
    if verbosity >= 0:
        if result.libraries:
            yield from [[], [("Dependencies", "bold")], *_tree(result, verbosity)]
        yield from [[], [("Size", "bold")], *_sizes(result), [], [("Tag", "bold")]]
    if result.claimed_tags:
        yield row("claims", ", ".join(result.claimed_tags))
    outside = [library for library in result.libraries if not library.in_wheel and library.location not in result.roots]
    if not result.tags:
        yield row("earns", "unknown until the errors below are fixed")
    elif not result.libraries:
        yield row("earns", "any: it holds no native code")
    else:
        bundling = f", once {count(len(outside), 'library is', 'libraries are')} bundled" if outside else ""
        yield row("earns", ", ".join(result.tags) + bundling)
    yield from reason_rows(result.reasons, limit=None if verbosity > 0 else _REASONS_SHOWN)
    if result.backport:
        yield from backport_rows(result.backport, verbosity)
    elif result.backport_reach:
        yield from _reach_rows(result.backport_reach, verbosity)


def _reach_rows(reach: BackportReach, verbosity: int) -> Iterator[Line]:
    """Yield how low a backport could go, and what blocks the next step down."""
    if reach.glibc:
        yield row("backport", f"could go down to glibc {reach.glibc}, with `--backport --support glibc={reach.glibc}`")
    if reach.blocked:
        yield row("" if reach.glibc else "backport", f"cannot go down to glibc {reach.blocked}")
        yield from reason_rows(reach.blockers, limit=None if verbosity > 0 else _REASONS_SHOWN)


def _tree(result: ShowResult, verbosity: int) -> Iterator[Line]:
    libraries = {library.location: library for library in result.libraries}
    parents = _first_users(result, libraries)
    for root in result.roots:
        yield ["  ", root, (f"  {human_size(libraries[root].size)}", "dim")]
        # A stack, not recursion: chains of libraries can be deep.
        stack = _branches(libraries[root], "  ", parents, verbosity)
        while stack:
            prefix, is_last, need = stack.pop()
            start = f"{prefix}{'└─' if is_last else '├─'} "
            if isinstance(need, str):
                yield [start, (need, "dim")]
            elif need.kind in ("wheel", "host") and need.location:
                library = libraries[need.location]
                yield [start, need.name, (f"  {human_size(library.size)}  {library.location}", "dim")]
                stack += _branches(library, prefix + ("   " if is_last else "│  "), parents, verbosity)
            else:
                label = _KIND_LABELS.get(need.kind, f"from {need.location}")
                yield [start, need.name, "  ", (label, "error" if need.kind == "missing" else "dim")]
    system = sorted({need.name for library in result.libraries for need in library.needs if need.kind == "system"})
    if system and verbosity <= 0:
        yield ["  ", (f"from the system: {', '.join(system)}", "dim")]


def _first_users(result: ShowResult, libraries: Mapping[str, Library]) -> dict[str, tuple[str, str] | None]:
    """Map each library's location to the user that it is drawn under, and the name by which that one asks for it.

    Each library is drawn once, under the user nearest to a root. A root maps to None.
    """
    parents: dict[str, tuple[str, str] | None] = dict.fromkeys(result.roots)
    queue = list(result.roots)
    for location in queue:
        for need in libraries[location].needs:
            if need.kind in ("wheel", "host") and need.location and need.location not in parents:
                parents[need.location] = (location, need.name)
                queue.append(need.location)
    return parents


def _branches(
    library: Library, prefix: str, parents: Mapping[str, tuple[str, str] | None], verbosity: int
) -> list[tuple[str, bool, Dependency | str]]:
    """Return the entries below `library` as (prefix, is last, need or text), reversed for the stack."""
    items: list[Dependency | str] = []
    elsewhere = []
    for need in library.needs:
        if need.kind in ("wheel", "host") and parents[need.location or ""] != (library.location, need.name):
            elsewhere.append(need.name)
        elif need.kind != "system" or verbosity > 0:
            items.append(need)
    if elsewhere:
        items.append(f"also {', '.join(elsewhere) if verbosity > 0 else abbreviate(elsewhere)}")
    return [(prefix, index == 0, item) for index, item in enumerate(reversed(items))]


def _sizes(result: ShowResult) -> Iterator[Line]:
    for share in result.shares:
        packed = "" if share.compressed is None else f", {human_size(share.compressed)} compressed"
        yield [
            f"  {human_size(share.size):>9}  {share.what}",
            (f"  {count(share.files, 'file')}{packed}", "dim"),
        ]
    if result.debug_size:
        percent = 100 * result.debug_size / sum(share.size for share in result.shares)
        yield [f"  {human_size(result.debug_size):>9}  of all that is debug data", (f"  {percent:.0f}%", "dim")]
    if len(result.libraries) > 1:
        yield ["  ", ("largest binaries:", "dim")]
        for library in sorted(result.libraries, key=lambda library: -library.size)[:_LARGEST_SHOWN]:
            yield [f"  {human_size(library.size):>9}  {library.name}"]
