"""Works out which distributions an installer brings along with a wheel.

Dependency specifiers: https://packaging.python.org/en/latest/specifications/dependency-specifiers/
"""

import re
from collections.abc import Mapping
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Literal

from packaging.utils import canonicalize_name

from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import Wheel

if TYPE_CHECKING:
    from packaging.markers import Marker

When = Literal["always", "extra"]

# One comparison in a marker: its two sides, either of which may be the variable. `packaging` cannot list these.
_SIDE = r"""((?<![\w.])[\w.]+|'[^']*'|"[^"]*")"""
_COMPARISON = re.compile(rf"{_SIDE}\s*(?:[<>=!~]=*|\bnot\s+in\b|\bin\b)\s*{_SIDE}")
# A marker that would need more is taken to hold, which keeps the time linear in its length.
_MOST_ENVIRONMENTS = 1000
# What `packaging` raises for a marker that it cannot parse or evaluate.
_BAD_MARKER = (ValueError, KeyError, RecursionError)


def requirements(wheel: Wheel, system: Mapping[str, str]) -> dict[str, When]:
    """Return when each distribution in Requires-Dist is installed, by normalised name.

    `system` has the marker variables that are known. Any other, such as the Python version, may have any value.
    """
    required: dict[str, When] = {}
    for line in metadata_values(wheel.metadata_text(), "Requires-Dist"):
        # Not `Requirement.name`: a line that does not parse still names a distribution.
        name = canonicalize_name(re.split(r"[^\w.-]", line)[0])
        when = _when_installed(line, system)
        if when and required.get(name) != "always":
            required[name] = when
    return required


def _when_installed(line: str, system: Mapping[str, str]) -> When | None:
    """Return when a line of Requires-Dist applies, or None if it never does on this system."""
    # In a requirement with an address, only a semicolon after a space starts the marker.
    separator = " ;" if "@" in line.partition(";")[0] else ";"
    if not (text := line.partition(separator)[2]):
        return "always"
    from packaging.markers import Marker  # It is slow to import, and most repairs never get here.

    try:
        return _when_true(Marker(text), system)
    except _BAD_MARKER:
        return "always"  # `check` reports the line.


def _when_true(marker: "Marker", system: Mapping[str, str]) -> When | None:
    candidates = _candidate_values(marker, system)
    if _may_hold(marker, system, candidates | {"extra": {""}}):
        return "always"
    if "extra" in candidates and _may_hold(marker, system, candidates):
        return "extra"
    return None


def _may_hold(marker: "Marker", system: Mapping[str, str], candidates: Mapping[str, set[str]]) -> bool:
    """Return whether the marker is true for some combination of the candidate values."""
    if prod(map(len, candidates.values())) > _MOST_ENVIRONMENTS:
        return True
    for values in product(*map(sorted, candidates.values())):
        if marker.evaluate({**dict(zip(candidates, values, strict=True)), **system}):
            return True
    return False


def _candidate_values(marker: "Marker", system: Mapping[str, str]) -> dict[str, set[str]]:
    """Return the values worth trying for each variable that the marker uses and `system` does not give.

    They are the values that it is compared with, a version just above each, and "0", which is below or unlike them all.
    """
    candidates: dict[str, set[str]] = {}
    for left, right in _COMPARISON.findall(str(marker)):
        variable, quoted = (right, left) if left[0] in "'\"" else (left, right)
        if variable not in system:
            value = quoted[1:-1].removesuffix(".*")
            candidates.setdefault(variable, {"0"}).add(value)
            if variable.endswith(("_version", "_release")):
                candidates[variable].add(f"{value}.0.1")
    return candidates
