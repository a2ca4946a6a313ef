"""The errors of `check` that are only warnings under twine's command line."""

from collections.abc import Iterable
from dataclasses import replace

from truewheel.errors import Finding

# Files with these faults install and run, and twine passes them.
_TOLERATED = ("record", "unrecorded", "release")


def tolerated(findings: Iterable[Finding], *, needs_description: bool) -> list[Finding]:
    """Return `findings`, with the errors that neither twine nor an installer minds as warnings.

    A description that does not render is one of them, unless `needs_description`.
    """
    codes = _TOLERATED if needs_description else (*_TOLERATED, "description")
    return [replace(finding, severity="warning") if finding.code in codes else finding for finding in findings]
