"""Every exception to the properties. docs/differential.md gives the same table, and a test holds the two together."""

from collections.abc import Callable
from dataclasses import dataclass

from differential.project import is_included

# `check` counts as clean despite these warnings, since they do not say that loading is in doubt.
UNRELATED_WARNINGS = ("unlicensed", "stray-rpath", "duplicate-file")


@dataclass(frozen=True)
class Exemption:
    name: str
    # Is given the project and a disagreement.
    applies: Callable


def _is_executable_stack(project, found):
    return (
        found.property == "false-error" and found.sign == "executable-stack" and project.has_trait("executable-stack")
    )


def _opens_what_is_not_there(project, found):
    return (
        found.property == "missed" and found.subject == "the wheel as built" and any(map(is_included, project.binaries))
    )


EXCEPTIONS = (
    Exemption("executable-stack", _is_executable_stack),
    Exemption("opened-by-name", _opens_what_is_not_there),
)
