"""The findings of `check`, for a person and for GitHub Actions."""

from collections import Counter
from collections.abc import Iterator, Sequence

from truewheel.errors import Finding
from truewheel.report.terminal import Line, count, finding_lines
from truewheel.results import Unexamined
from truewheel.results.check import CheckedFile, CheckResult
from truewheel.util.text import abbreviate

_SHOWN_PER_CODE = 5
_ANNOTATION_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def check_lines(result: CheckResult, verbosity: int) -> Iterator[Line]:
    """Yield a line that passes or fails each file, followed by its findings."""
    for file in result.files:
        if verbosity >= 0 or not file.ok:
            yield [
                ("ok    ", "ok") if file.ok else ("FAILED", "error"),
                " ",
                (str(file.path), "bold"),
                _totals(file),
            ]
            yield from (["  ", *line] for line in _findings(file.findings, verbosity))
            if verbosity >= 0:
                yield from _unexamined(file.not_examined, verbosity)


def annotations(result: CheckResult) -> Iterator[str]:
    """Yield a GitHub Actions workflow command for each finding."""
    for file in result.files:
        for finding in file.findings:
            title = _escaped(f"{finding.code} in {file.path.name}").replace(":", "%3A").replace(",", "%2C")
            text = f"{finding.file}: {finding.message}"
            if finding.hint:
                text += f"\nhint: {finding.hint}"
            yield f"::{_ANNOTATION_LEVELS[finding.severity]} title={title}::{_escaped(text)}"


def _findings(findings: Sequence[Finding], verbosity: int) -> Iterator[Line]:
    seen: Counter[str] = Counter()
    for finding in findings:
        seen[finding.code] += 1
        is_quieted = verbosity < 0 and finding.severity == "note"
        is_one_too_many = verbosity <= 0 and seen[finding.code] > _SHOWN_PER_CODE
        if not is_quieted and not is_one_too_many:
            yield from finding_lines(finding, with_code=True)
    for code, number in seen.items():
        if number > _SHOWN_PER_CODE and verbosity <= 0:
            yield [(f"and {number - _SHOWN_PER_CODE} more of {code}; -v lists them", "dim")]


def _unexamined(items: Sequence[Unexamined], verbosity: int) -> Iterator[Line]:
    by_reason: dict[str, list[str]] = {}
    for item in items:
        by_reason.setdefault(item.why, []).append(item.what)
    for why, names in by_reason.items():
        yield ["  ", ("not examined: ", "dim"), f"{', '.join(names) if verbosity else abbreviate(names)}: {why}"]


def _totals(file: CheckedFile) -> str:
    totals = Counter(finding.severity for finding in file.findings)
    parts = [count(number, severity) for severity, number in totals.items()]
    if file.not_examined:
        parts.append(f"{count(len(file.not_examined), 'thing')} not examined")
    return f": {', '.join(parts)}" if parts else ""


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
