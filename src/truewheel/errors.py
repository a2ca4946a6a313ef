"""What truewheel says when something is wrong: findings, and the exceptions that carry them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """One thing worth saying about one file. `code` is stable; the wording is not."""

    code: str
    severity: Severity
    file: str
    message: str
    hint: str = ""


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
    """Bytes do not follow their format. Whoever knows the file's name turns this into a finding."""


def problem(code: str, file: object, message: str, hint: str) -> TruewheelError:
    return TruewheelError(Finding(code, "error", str(file), message, hint))


def usage_error(where: object, message: str, hint: str) -> UsageError:
    return UsageError(Finding("usage", "error", str(where), message, hint))


def raise_errors(findings: Iterable[Finding]) -> None:
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise TruewheelError(*errors)
