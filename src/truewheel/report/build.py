"""What build, develop and env print."""

import shlex
from collections.abc import Iterator, Mapping

from truewheel.errors.codes import CODES
from truewheel.report.matrix import STATUS_STYLES, matrix_lines
from truewheel.report.repair import backport_rows, debug_rows
from truewheel.report.terminal import Line
from truewheel.report.verify import conditions
from truewheel.results.build import BuildResult, Built
from truewheel.results.develop import DevelopResult
from truewheel.util.text import human_size

_STATUS_WIDTH = 13


def build_lines(result: BuildResult, verbosity: int) -> Iterator[Line]:
    """Yield a line for each wheel or sdist, with its status. Under `-q`, yield only the written paths."""
    said: set[object] = set()
    for built in result.built:
        if verbosity < 0:
            if built.path:
                yield [str(built.path)]
            continue
        yield [
            (built.status.ljust(_STATUS_WIDTH), STATUS_STYLES.get(built.status, "ok")),
            str(built.path or built.name),
            (f"  ({'; '.join(_remarks(built))})", "dim"),
        ]
        if built.backport and built.path:
            # In a matrix, most wheels are changed alike.
            rows = tuple(map(tuple, backport_rows(built.backport, verbosity)))
            yield from [[("  backport  as above", "dim")]] if rows in said else rows
            said.add(rows)
        if built.path:
            yield from debug_rows(built.debug_files, verbosity)
        if verbosity:
            left_out = dict.fromkeys(item for run in built.runs if run.exercised for item in run.not_examined)
            yield from ([" " * _STATUS_WIDTH, f"left out {item.what}: {item.why}"] for item in left_out)
    if verbosity >= 0:
        yield from matrix_lines(result)
    if not result.ok and any(built.path for built in result.built) and verbosity >= 0:
        yield [("incomplete".ljust(_STATUS_WIDTH), "error"), "the output folder holds only a part of the release"]


def _remarks(built: Built) -> Iterator[str]:
    if not built.path:
        yield f"kept for debugging in {built.kept.parent}" if built.kept else "not written"
        return
    yield human_size(built.path.stat().st_size)
    yield from dict.fromkeys(filter(None, (CODES[finding.code].not_verified_because for finding in built.findings)))
    if built.tested:
        yield "tests passed"
    yield from (f"on {conditions(run)}" for run in built.runs if run.exercised or run.tested)
    if built.status == "local":
        yield "for this machine only"


def develop_lines(result: DevelopResult) -> Iterator[Line]:
    """Yield the lines that say where the project was installed, and which libraries it uses."""
    yield [("installed", "ok"), f" in editable form for {result.python}"]
    yield from ([f"  using {library}"] for library in result.libraries)


def environment_text(variables: Mapping[str, str], shell: str) -> str:
    """Return the commands that set `variables` in `shell`, which is "sh" or "powershell"."""
    if shell == "powershell":
        # PowerShell takes the typographic single quotes for quotes too.
        escapes = str.maketrans({quote: quote * 2 for quote in "'\u2018\u2019\u201a\u201b"})
        return "".join(f"$env:{name} = '{value.translate(escapes)}'\n" for name, value in variables.items())
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
