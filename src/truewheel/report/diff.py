"""What changed between two releases, topic by topic, with the verdict last."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from truewheel.report.terminal import Line, count
from truewheel.results.diff import Delta, DiffResult, Topic, WheelPair
from truewheel.util.text import abbreviate, human_size

_HEADINGS: dict[Topic, str] = {
    "platform": "Platforms",
    "python": "Pythons",
    "floor": "Oldest systems",
    "fallback": "Native code",
    "sdist": "Source",
    "cpu": "CPU level",
    "fault": "New faults",
    "library": "Libraries",
    "external": "Libraries from outside the wheel",
    "package": "Packages in the SBOM",
    "extension": "Extension modules",
    "module": "Python modules",
    "symbol": "Exported symbols",
    "script": "Commands",
    "requirement": "Requirements",
    "licence": "Licences",
}
_ROWS_SHOWN = 12
_NAMES_SHOWN = 6
_PAIRS_SHOWN = 3
_PARTS_SHOWN = 5
_SMALLEST_PART_SHOWN = 0.005  # Of the wheel.
_LABEL_WIDTH = 9


def diff_lines(result: DiffResult, verbosity: int) -> Iterator[Line]:
    """Yield the changes, the sizes and the verdict. Under `-q`, only the changes that break; under `-v`, every name."""
    yield [(f"{result.old} → {result.new}", "bold")]
    for heading, rows in sections([change for change in result.changes if change.breaks or verbosity >= 0]):
        yield from _heading(heading)
        yield from _row_lines(rows, verbosity)
    if result.pairs and verbosity >= 0:
        yield from _heading("Size")
        yield from _size_lines(result.pairs, verbosity)
    if result.not_examined and verbosity >= 0:
        items = result.not_examined if verbosity > 0 else result.not_examined[:_ROWS_SHOWN]
        yield from _heading("Not examined")
        yield from ([f"  {item.what}: {item.why}"] for item in items)
        yield from _more(len(result.not_examined) - len(items))
    yield []
    yield [(verdict(result), "ok" if result.ok else "error")]


def verdict(result: DiffResult) -> str:
    """Say in one sentence whether anyone is left without a working wheel."""
    if breaking := sum(change.breaks for change in result.changes):
        verb = "leaves" if breaking == 1 else "leave"
        return f"{count(breaking, 'change')}, marked !, {verb} users without a working wheel."
    other = " other" if _has_accepted(result) else ""
    caveat = " in what was examined" if result.not_examined else ""
    return f"No{other} change was found{caveat} that leaves users without a working wheel."


def sections(changes: Sequence[Delta]) -> Iterator[tuple[str, list[list[Delta]]]]:
    """Yield each topic's heading and rows. A row has the changes that differ only in name."""
    for topic, own in groupby(changes, key=lambda change: change.topic):
        rows: dict[tuple[object, ...], list[Delta]] = {}
        for change in own:
            is_listed = change.action in ("added", "removed") and topic not in ("fault", "requirement")
            values = () if is_listed else (change.old, change.new, topic == "requirement" and change.name)
            rows.setdefault((change.action, change.where, change.breaks, change.items, *values), []).append(change)
        yield _HEADINGS[topic], list(rows.values())


def _has_accepted(result: DiffResult) -> bool:
    losses = {("platform", "removed"), ("python", "removed"), ("python", "raised"), ("floor", "raised")}
    return any((change.topic, change.action) in losses for change in result.changes)


def _heading(text: str) -> list[Line]:
    return [[], [(text, "bold")]]


def _row_lines(rows: Sequence[Sequence[Delta]], verbosity: int) -> Iterator[Line]:
    shown = [row for index, row in enumerate(rows) if index < _ROWS_SHOWN or row[0].breaks or verbosity > 0]
    for row in shown:
        first = row[0]
        where = f"  ({_listed(first.where, verbosity, 2)})" if first.where else ""
        label = (
            f"{'!' if first.breaks else ' '} {first.action.ljust(_LABEL_WIDTH)}",
            "error" if first.breaks else "dim",
        )
        yield [label, description(row, verbosity), (where, "dim")]
    yield from _more(len(rows) - len(shown))


def description(row: Sequence[Delta], verbosity: int) -> str:
    """Say what a row is about. Unless `verbosity` is positive, long lists of names are cut short."""
    first = row[0]
    most = len(row) if first.breaks else _NAMES_SHOWN
    names = _listed([change.name for change in row], verbosity, most)
    if first.items:
        return f"{names}: {count(len(first.items), 'symbol')}: {_listed(first.items, verbosity, 3)}"
    if first.topic == "fault":
        return f"{names}: {first.new}"
    if first.action in ("added", "removed"):
        return _listed([_with_value(change) for change in row], verbosity, most)
    if not first.old and not first.new:
        return names
    return f"{names}: {first.old or 'none'} → {first.new or 'none'}"


def _with_value(change: Delta) -> str:
    name, separator, marker = change.name.partition("; ")
    return f"{name} {change.old or change.new}".rstrip() + separator + marker


def by_growth(pairs: Sequence[WheelPair]) -> list[WheelPair]:
    """Sort pairs of wheels by how much their size changed, the most first."""
    return sorted(pairs, key=lambda pair: -abs(pair.new_size - pair.old_size))


def size_summary(pair: WheelPair) -> str:
    """Give both sizes of a pair, and the change in per cent."""
    percent = 100 * (pair.new_size - pair.old_size) / pair.old_size
    return f"{human_size(pair.old_size)} → {human_size(pair.new_size)}  {percent:+.{0 if abs(percent) >= 10 else 1}f}%"


def signed_size(growth: int) -> str:
    """Write a change in size, such as "-1.5 MB"."""
    return ("-" if growth < 0 else "+") + human_size(abs(growth))


def _size_lines(pairs: Sequence[WheelPair], verbosity: int) -> Iterator[Line]:
    """Yield the pairs that changed most, each with the parts that account for that."""
    ordered = by_growth(pairs)
    shown = ordered if verbosity > 0 else ordered[:_PAIRS_SHOWN]
    for pair in shown:
        yield [f"  {size_summary(pair)}", (f"  {pair.label}", "dim")]
        for part in pair.sizes[:_PARTS_SHOWN]:
            growth = part.new - part.old
            if abs(growth) >= _SMALLEST_PART_SHOWN * max(pair.old_size, pair.new_size):
                yield [f"  {signed_size(growth):>11}  {part.name}"]
    yield from _more(len(ordered) - len(shown))


def _listed(names: Sequence[str], verbosity: int, most: int) -> str:
    return ", ".join(names) if verbosity > 0 else abbreviate(names, most)


def _more(number: int) -> list[Line]:
    return [[(f"  and {number:,} more; -v lists them", "dim")]] if number else []
