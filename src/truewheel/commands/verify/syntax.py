"""Finds modules that an old Python cannot compile, among those that no import happened to reach."""

import ast
import sys
import warnings
from collections.abc import Iterator
from fnmatch import fnmatchcase

from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.targets import module_at
from truewheel.errors import Finding, new_finding
from truewheel.util.text import abbreviate
from truewheel.util.versions import dotted


def too_new_syntax(installation: Installation) -> Iterator[Finding]:
    """Report the modules that this Python compiles, and that the one under test refuses."""
    wheel, version = installation.wheel, installation.interpreter.version[:2]
    if version >= sys.version_info[:2]:
        return
    imported = {name for report in installation.reports for name in report.modules}
    suspects = {}
    for member in wheel.archive.members:
        module = module_at(wheel.place_of(member)) if member.endswith(".py") else None
        if not module or module in imported:
            continue
        path = installation.path_of(wheel.place_of(member))
        is_skipped = any(fnmatchcase(name, glob) for name in (module, member) for glob in installation.settings.skip)
        if not is_skipped and not _parses(path.read_bytes(), version[1]) and _parses(path.read_bytes(), None):
            suspects[member] = path
    # `feature_version` is quick, but only an imitation. The real Python has the last word.
    results = installation.probe_each([[f"compile:{path}"] for path in suspects.values()])
    refused = {member: probed.report.raised for member, probed in zip(suspects, results, strict=True)}
    if errors := {member: raised.summary for member, raised in refused.items() if raised}:
        cause = f"cannot be imported by Python {dotted(version)}: {next(iter(errors.values()))}"
        hint = "Raise `requires-python`, unless it is imported only on later Pythons."
        yield new_finding("load-failure", abbreviate(list(errors)), cause, hint, severity="warning")


def _parses(source: bytes, minor: int | None) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(source, feature_version=minor)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
