"""What `verify` proved."""

from collections import Counter
from collections.abc import Iterator

from truewheel.report.repair import row, rows
from truewheel.report.terminal import Line
from truewheel.results.verify import Origin, Verification, VerifyResult
from truewheel.util.text import abbreviate

_STYLES = {"verified": "ok", "failed": "error", "not verified": "warning"}
_ORIGINS: dict[Origin, str] = {
    "wheel": "the wheel",
    "dependency": "its dependencies",
    "interpreter": "Python",
    "system": "the system",
    "external": "externals",
    "outside": "OUTSIDE",
}


def verify_lines(result: VerifyResult, verbosity: int) -> Iterator[Line]:
    """Yield the status under each interpreter, followed by what was loaded and from where."""
    for run in result.runs:
        yield [(run.status, _STYLES[run.status]), " ", (result.wheel.name, "bold"), f" on {conditions(run)}"]
        if verbosity >= 0:
            yield from _details(run, verbosity)


def conditions(run: Verification) -> str:
    """Say what a run was on, and how much it left out."""
    parts = [run.description]
    if run.exercised or run.tested:
        if run.cpu not in run.description:
            parts.append(run.cpu)
        parts.append("sealed" if run.sealed else "not sealed")
    count = len(run.not_examined)
    return ", ".join(parts) + (f"; {count} thing{'s' if count > 1 else ''} not examined" if count else "")


def _details(run: Verification, verbosity: int) -> Iterator[Line]:
    if run.exercised:
        yield row("loaded", ", ".join(run.exercised) if verbosity else abbreviate(run.exercised))
    if run.loaded:
        totals = Counter(library.origin for library in run.loaded)
        yield row(
            "libraries", ", ".join(f"{totals[key]} from {name}" for key, name in _ORIGINS.items() if key in totals)
        )
        # Only this machine's files are worth listing. The rest lie in a temporary folder, or in the cache.
        origins = ("external", "outside") if run.oldest else ("system", "external", "outside")
        shown = [library for library in run.loaded if verbosity or library.origin in origins]
        yield from rows("from", [f"{library.path} ({library.origin})" for library in shown])
    if run.beside:
        yield row("beside", ", ".join(run.beside))
    if run.tested:
        has_failed = any(finding.code == "tests" and finding.severity == "error" for finding in run.findings)
        yield row("tests", "failed" if has_failed else "passed")
    yield from rows("left out", [f"{item.what}: {item.why}" for item in run.not_examined])
