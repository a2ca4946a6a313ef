"""The table of targets and Pythons that `build` prints, after building or instead of it."""

from collections.abc import Iterator, Sequence

from truewheel.report.terminal import Line
from truewheel.results.build import BuildResult, Built
from truewheel.util.text import human_size

STATUS_STYLES = {"failed": "error", "not verified": "warning", "local": "warning"}

_Cell = tuple[str, str]  # Text and style.
_NO_PYTHON_CHOSEN = "default"


def matrix_lines(result: BuildResult) -> Iterator[Line]:
    """Yield how each named target fared under each Python."""
    if not any(built.target for built in result.built):
        return
    rows = [_heading(result)]
    for planned in result.planned:
        own = [built for built in result.built if built.target == planned.name]
        cells = [_outcome(built, python) for python in planned.pythons for built in own if python in built.pythons]
        rows.append([(planned.name, ""), *(cells or [_outcome(built, "") for built in own])])
    yield []
    yield from _aligned(rows)


def plan_lines(result: BuildResult) -> Iterator[Line]:
    """Yield what a dry run has found: the table, and the downloads."""
    rows = [[*_heading(result), ("compiler", "bold"), ("verified on", "bold")]]
    for planned in result.planned:
        texts = [planned.name, *["build"] * (len(planned.pythons) or 1), planned.compiler, planned.verified_on]
        rows.append([(text, "") for text in texts])
    yield from _aligned(rows)
    if len(result.planned[0].pythons) > 1:
        yield [("If the wheel is abi3, one build serves the later Pythons too.", "dim")]
    yield []
    if result.downloads:
        total = human_size(sum(download.size for download in result.downloads))
        yield [(f"To download, at most {total}:", "bold")]
        yield from ([f"{human_size(one.size):>11}  {one.title}"] for one in result.downloads)
    else:
        yield ["No compiler or Python has to be downloaded."]
    yield [("Recipes' sources, crates and Python packages are not counted.", "dim")]


def _heading(result: BuildResult) -> list[_Cell]:
    return [(text, "bold") for text in ("target", *(result.planned[0].pythons or [_NO_PYTHON_CHOSEN]))]


def _outcome(built: Built, python: str) -> _Cell:
    text: str = built.status
    if any(finding.code == "withheld" for finding in built.findings):
        text = "withheld"
    elif built.status == "verified" and built.tested:
        text = "tested"
    if built.pythons and python != built.pythons[0]:
        text = f"{text} (same wheel)" if built.path or built.kept else "not built"
    return text, STATUS_STYLES.get(built.status, "ok")


def _aligned(rows: Sequence[Sequence[_Cell]]) -> Iterator[Line]:
    widths = [max(len(text) for text, _ in column) + 2 for column in zip(*rows, strict=True)]
    for *cells, last in rows:
        yield [*((text.ljust(width), style) for (text, style), width in zip(cells, widths, strict=False)), last]
