"""What truewheel says when something is wrong: findings, and the exceptions that carry them."""

from collections.abc import Iterable
from dataclasses import InitVar, dataclass, replace

from truewheel.errors.codes import CODES, Severity
from truewheel.errors.hints import Hint

_FILES_NAMED = 3


@dataclass(frozen=True)
class Finding:
    """One thing worth saying about one file. `code` is stable; the wording is not."""

    code: str
    severity: Severity
    file: str
    message: str
    hint: str = ""
    # Not a field, so that results stay plain data. `dataclasses.replace` passes it on all the same.
    _hint_with_options: InitVar[Hint | None] = None

    def __post_init__(self, _hint_with_options: Hint | None) -> None:
        if isinstance(self.hint, Hint):
            _hint_with_options = self.hint
            object.__setattr__(self, "hint", str(self.hint))
        if _hint_with_options == self.hint:
            object.__setattr__(self, "_hint_with_options", _hint_with_options)


class TruewheelError(Exception):
    """The wheel or the project has a problem. `findings` lists every cause that is known."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(f"{f.file}: {f.message}\nhint: {f.hint}" for f in self.findings)


class UsageError(TruewheelError):
    """The call or the configuration is wrong."""


class FormatError(Exception):
    """Bytes do not follow their format. The caller that knows the file's name turns this into a finding."""


def new_finding(code: str, file: object, message: str, hint: str = "", *, severity: Severity | None = None) -> Finding:
    """Make a finding with its code's usual severity, or with one that codes.py lists under `also`."""
    return Finding(code, severity or CODES[code].severity, str(file), message, hint)


def hint_with_options(finding: Finding) -> str:
    """Return a finding's hint as the `Hint` that it was made from, if it recommends an option."""
    return getattr(finding, "_hint_with_options", None) or finding.hint


def problem(code: str, file: object, message: str, hint: str) -> TruewheelError:
    """Make the exception for one error that stops the command."""
    return TruewheelError(new_finding(code, file, message, hint, severity="error"))


def usage_error(where: object, message: str, hint: str) -> UsageError:
    """Make the exception for a wrong call. `where` is the flag, key or file at fault."""
    return UsageError(new_finding("usage", where, message, hint))


def raise_errors(findings: Iterable[Finding]) -> None:
    """Raise the errors among `findings` together, if there are any."""
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise TruewheelError(*errors)


def weighed_for_repair(findings: Iterable[Finding]) -> list[Finding]:
    """Give findings the severity that they have in `repair` and `show`."""
    return [replace(finding, severity=CODES[finding.code].in_repair or finding.severity) for finding in findings]


def as_warnings(findings: Iterable[Finding]) -> list[Finding]:
    """Turn findings into warnings, for a command that reports them and goes on."""
    return [replace(finding, severity="warning") for finding in findings]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Make one finding of those that say the same of several files, since they have one cause."""
    groups: dict[tuple[str, str, str, str], list[Finding]] = {}
    for finding in dict.fromkeys(findings):
        groups.setdefault((finding.code, finding.severity, finding.message, finding.hint), []).append(finding)
    results = []
    for first, *others in groups.values():
        named = ", ".join(other.file for other in others[:_FILES_NAMED])
        more = f" and {len(others) - _FILES_NAMED} more" if len(others) > _FILES_NAMED else ""
        results.append(replace(first, message=f"{first.message}\nthe same goes for {named}{more}") if others else first)
    return results
