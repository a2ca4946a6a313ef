"""diff --html: one page with no script, which needs no network. Every name in it is escaped by `_text`."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources

from truewheel.report.diff import by_growth, description, sections, signed_size, size_summary, verdict
from truewheel.results.diff import Delta, DiffResult, SizeChange, WheelPair
from truewheel.util.text import abbreviate, human_size

_PAIRS_OPEN = 2
_PARTS_SHOWN = 12


def diff_page(result: DiffResult) -> str:
    """Return the whole page for `result`."""
    folder = resources.files(__package__) / "page"
    style = "".join((folder / name).read_text("utf-8") for name in ("colours.css", "diff.css"))
    title = _text(f"{result.old} → {result.new}")
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{title}</title><style>{style}</style></head><body>",
        f"<header><h1>{title}</h1>",
        f'<p id="verdict" class="{"ok" if result.ok else "error"}">{_text(verdict(result))}</p>',
        "</header><main>",
        *_changes(result),
        "</main><aside>",
        *_sizes(result.pairs),
        "</aside></body></html>",
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return escape(text.encode(errors="backslashreplace").decode())


def _changes(result: DiffResult) -> Iterator[str]:
    for heading, rows in sections(result.changes):
        yield f"<section><h2>{heading}</h2><table>"
        yield from map(_row, rows)
        yield "</table></section>"
    if not result.changes:
        yield '<p class="dim">No change was found in platforms, libraries, modules, requirements or licences.</p>'
    if result.not_examined:
        yield "<section><h2>Not examined</h2><ul>"
        yield from (f"<li>{_text(item.what)}: {_text(item.why)}" for item in result.not_examined)
        yield "</ul></section>"


def _row(row: Sequence[Delta]) -> str:
    first = row[0]
    action = f'<b class="error">! {first.action}</b>' if first.breaks else first.action
    what = _foldable(description(row, 0), description(row, 1))
    where = _foldable(abbreviate(first.where, 2), ", ".join(first.where))
    return f'<tr><td class="dim">{action}<td>{what}<td class="dim">{where}'


def _foldable(short: str, whole: str) -> str:
    if short == whole:
        return _text(whole)
    return f"<details><summary>{_text(short)}</summary>{_text(whole)}</details>"


def _sizes(pairs: Sequence[WheelPair]) -> Iterator[str]:
    if pairs:
        legend = 'compressed; <i class="old"></i> before, <i class="new"></i> now'
        yield f"<h2>Where the size went <small>{legend}</small></h2>"
    for number, pair in enumerate(by_growth(pairs)):
        yield f'<details class="pair"{" open" if number < _PAIRS_OPEN else ""}>'
        yield f'<summary><b>{size_summary(pair)}</b> <span class="dim">{_text(pair.label)}</span></summary><table>'
        parts = list(pair.sizes[:_PARTS_SHOWN])
        if rest := pair.sizes[_PARTS_SHOWN:]:
            parts.append(SizeChange(f"{len(rest)} more", sum(one.old for one in rest), sum(one.new for one in rest)))
        largest = max([1, *(max(part.old, part.new) for part in parts)])
        for part in parts:
            bars = "".join(
                f'<i class="{side}" style="width: {100 * size / largest:.1f}%"></i>'
                for side, size in (("old", part.old), ("new", part.new))
            )
            yield f'<tr title="{human_size(part.old)} → {human_size(part.new)}"><td>{_text(part.name)}<td>{bars}'
            yield f"<td>{signed_size(part.new - part.old)}"
        yield "</table></details>"
