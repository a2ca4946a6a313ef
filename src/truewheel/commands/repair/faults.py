"""Finds what is wrong with a wheel and will still be wrong after its repair."""

from truewheel.analysis.python_tags import python_tag_findings
from truewheel.analysis.survey import Survey, symbol_warnings
from truewheel.errors import Finding, new_finding, weighed_for_repair
from truewheel.wheel.wheelfile import Wheel


def remaining_faults(wheel: Wheel, surveyed: Survey) -> list[Finding]:
    """List what is wrong with the input and does not stop its repair."""
    dropped = []
    for claim in surveyed.verdict.false_claims:
        cause = f"claimed {claim.tag}, which is false and is dropped: {claim.cause}"
        dropped.append(new_finding("false-tag", wheel.archive.path.name, cause))
    # The platform tag is ours to set. The Python tag is the build's, so a wrong one can only be pointed out.
    python_tags = python_tag_findings(wheel.name, surveyed.graph, surveyed.platform)
    return [*weighed_for_repair([*dropped, *python_tags]), *symbol_warnings(surveyed)]
