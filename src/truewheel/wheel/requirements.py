"""Which distributions an installer brings along with a wheel."""

import re
from collections.abc import Mapping
from typing import Literal

from packaging.utils import canonicalize_name

from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import Wheel

When = Literal["always", "extra"]

# One comparison in a marker, with the variable on either side.
_COMPARISON = re.compile(r"""([\w.]+|'[^']*'|"[^"]*")\s*([<>=!~]=*|\bnot\s+in\b|\bin\b)\s*([\w.]+|'[^']*'|"[^"]*")""")
_TRUE, _FALSE = "'a' in os_name or 'a' not in os_name", "'a' in os_name and 'a' not in os_name"


def requirements(wheel: Wheel, system: Mapping[str, str]) -> dict[str, When]:
    """By normalised name. `system` has the markers that are known; conditions on any other are taken to hold."""
    found: dict[str, When] = {}
    for line in metadata_values(wheel.metadata_text(), "Requires-Dist"):
        name, marker = canonicalize_name(re.split(r"[^\w.-]", line)[0]), line.partition(";")[2]
        if not marker or _may_hold(marker, system, with_extras=False):
            found[name] = "always"
        elif _may_hold(marker, system, with_extras=True):
            found.setdefault(name, "extra")
    return found


def _may_hold(marker: str, system: Mapping[str, str], *, with_extras: bool) -> bool:
    from packaging.markers import Marker

    def settled(comparison: re.Match[str]) -> str:
        sides = {comparison[1], comparison[3]}
        return (
            comparison[0] if sides & system.keys() else f"({_TRUE if with_extras or 'extra' not in sides else _FALSE})"
        )

    try:
        return Marker(_COMPARISON.sub(settled, marker)).evaluate(dict(system))
    except (ValueError, RecursionError):
        return True  # `check` reports a marker that does not parse.
