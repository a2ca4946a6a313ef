"""Finds what is wrong with a wheel and will still be wrong after its repair."""

from collections.abc import Sequence
from dataclasses import replace

from truewheel.analysis.python_api import python_api_findings
from truewheel.analysis.python_tags import python_tag_findings
from truewheel.analysis.survey import Survey, load_errors, symbol_warnings
from truewheel.errors import Finding, as_warnings, merged, new_finding, raise_errors, weighed_for_repair
from truewheel.graph import Node
from truewheel.wheel.wheelfile import Wheel


def remaining_faults(wheel: Wheel, surveyed: Survey) -> list[Finding]:
    """List what is wrong with the input and does not stop its repair."""
    dropped = []
    for claim in surveyed.verdict.false_claims:
        cause = f"claimed {claim.tag}, which is false and is dropped: {claim.cause}"
        dropped.append(new_finding("false-tag", wheel.archive.path.name, cause))
    # The platform tag is ours to set. The Python tag is the build's, so a wrong one can only be pointed out.
    python_tags = python_tag_findings(wheel.name, surveyed.graph, surveyed.platform)
    c_api = python_api_findings(wheel.name, surveyed.graph, surveyed.platform)
    return [
        *weighed_for_repair([*dropped, *merged(python_tags)]),
        *as_warnings(merged(finding for finding in c_api if finding.severity == "error")),
        *symbol_warnings(surveyed),
    ]


def stop_if_unloadable(surveyed: Survey, newly_required: Sequence[Node]) -> None:
    """Raise the faults of libraries that the repair would turn from optional into required."""
    if not newly_required:
        return
    locations = {node.location for node in newly_required}
    why = "\nan included library must be linked here, so this would keep what opens it from loading too"
    faults = (finding for finding in load_errors(surveyed) if finding.file in locations)
    raise_errors(replace(finding, message=finding.message + why) for finding in faults)
