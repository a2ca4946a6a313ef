"""Judges the tags of a system that has one version number to go by, as Android and iOS do."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph
from truewheel.platforms.base import FalseClaim, Requirement, Target, Verdict, explain, reasons_for
from truewheel.util.versions import Version, dotted


class Scale(NamedTuple):
    """How a system counts its versions."""

    title: str  # What goes before a version, such as "API level".
    lowest: Version  # That a tag may name.
    tag: Callable[[Version], str]
    cure: Callable[[Version], str]  # Says how to build for that version.


def judge_floor(
    graph: Graph,
    target: Target,
    scale: Scale,
    requirements: Sequence[Requirement],
    claims: Mapping[str, Version],
    declared: Version | None,
) -> Verdict:
    """Work out the true tag, and check the `claims` and the `declared` floor against it.

    A claim that is stricter than the binaries is kept, since it may rest on something that they do not show.
    """
    needed = max([scale.lowest, *(requirement.version for requirement in requirements)])
    decisive = [requirement for requirement in requirements if requirement.version == needed]
    true_claims = [version for version in claims.values() if version >= needed]
    wanted = declared or min(true_claims, default=needed)
    tag = scale.tag(max(needed, wanted))
    why = explain(graph, decisive[0]) if decisive else f"no Python runs on less than {scale.title} {dotted(needed)}"
    false_claims = [FalseClaim(claim, why, scale.cure(floor)) for claim, floor in claims.items() if floor < needed]
    findings: list[Finding] = []
    narrow: list[Finding] = []
    file = target.wheel.archive.path.name if target.wheel else graph.roots[0].location
    if declared and declared < needed:
        later = Option("--support", f"{target.system.name}={dotted(needed)}")
        hint = Hint(scale.cure(declared), " Or give up the older systems, with ", later, ".")
        cause = f"{why}, but support for {scale.title} {dotted(declared)} is declared"
        findings.append(new_finding("support", file, cause, hint))
    elif declared and claims and min(claims.values()) > declared:
        cause = f"claims {min(claims, key=claims.__getitem__)}, but support for {dotted(declared)} is declared"
        narrow.append(new_finding("support", file, cause, f"Run `truewheel repair`, which tags it {tag}."))
    reasons = reasons_for(graph, decisive, f"{scale.title} {dotted(needed)}")
    return Verdict((tag,), reasons, tuple(false_claims), tuple(findings), tuple(narrow))
