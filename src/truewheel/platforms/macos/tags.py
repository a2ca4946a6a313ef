"""Works out which macosx tags are true of a graph.

Platform tags come from PEP 425 (https://peps.python.org/pep-0425/). The macosx ones are specified at
https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/.
"""

from collections.abc import Iterator, Mapping, Sequence

from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import FalseClaim, Requirement, Target, Verdict, explain, reasons_for
from truewheel.platforms.macos.claims import ARCH_GROUPS, parse_claim
from truewheel.platforms.macos.search import as_macho
from truewheel.results import Reason
from truewheel.util.versions import Version, dotted

_FIRST_RELEASE: Mapping[str, Version] = {"arm64": (11, 0), "x86_64": (10, 4), "i386": (10, 4)}
_LAST_BEFORE_YEAR_NUMBERS, _FIRST_YEAR_NUMBER = 15, 26


def tag_version(version: Version) -> Version:
    """Round a macOS version up to one that installers accept in a tag: 10.N, or N.0 from macOS 11 on."""
    major, minor, *patch = version
    if major <= 10:
        if patch:
            minor += 1
        return (10, minor) if minor < 16 else (11, 0)
    if minor or patch:
        major += 1
    if _LAST_BEFORE_YEAR_NUMBERS < major < _FIRST_YEAR_NUMBER:
        major = _FIRST_YEAR_NUMBER
    return major, 0


def judge(graph: Graph, target: Target, declared: Version | None) -> Verdict:
    """Work out the true tags, and check the claimed ones and the `declared` oldest macOS against them."""
    own = [node for node in graph.links if node.in_wheel] or graph.roots
    # Only an architecture that every binary has can be in a tag.
    complete = [arch for arch in target.architectures if arch in _FIRST_RELEASE and all(n.image(arch) for n in own)]
    requirements = {arch: _requirements(graph, arch) for arch in complete}
    claims = {tag: _check_claim(graph, tag, requirements) for tag in target.claims if parse_claim(tag)}
    false_claims = tuple(claim for claim in claims.values() if claim)
    findings = tuple(_missed_support(graph, requirements, declared))
    if not complete:
        cause = "no architecture that installers know is in every binary: " + ", ".join(
            f"{node.location} has {' and '.join(image.arch for image in node.images)}" for node in own[:5]
        )
        finding = new_finding("wrong-arch", own[0].location, cause, "Build every binary for the same architectures.")
        return Verdict(tags=(), false_claims=false_claims, findings=(*findings, finding))

    floors: dict[str, Version] = {}
    reasons: list[Reason] = []
    for arch, needed in requirements.items():
        floor = floors[arch] = tag_version(needed[0].version if needed else _FIRST_RELEASE[arch])
        deciding = [requirement for requirement in needed if tag_version(requirement.version) == floor]
        reasons += reasons_for(graph, deciding, f"macOS {dotted(floor)}")

    # A true claim stands even if it is stricter than need be, unless it falls short of the declared support.
    tags, unclaimed = [], dict(floors)
    for tag, false_claim in claims.items():
        if false_claim:
            continue
        version, architectures = parse_claim(tag) or ((), ())
        if not declared or all(version <= max(declared, floors[arch]) for arch in architectures):
            tags.append(tag)
            unclaimed = {arch: floor for arch, floor in unclaimed.items() if arch not in architectures}
    tags += _tags_for(unclaimed)
    return Verdict(tuple(sorted(tags)), tuple(dict.fromkeys(reasons)), false_claims, findings)


def _tags_for(floors: Mapping[str, Version]) -> list[str]:
    """Return a tag for each architecture's floor, or one universal2 tag where that says the same."""
    has_both = floors.keys() == set(ARCH_GROUPS["universal2"])
    if has_both and floors["arm64"] == max(floors["x86_64"], _FIRST_RELEASE["arm64"]):
        floors = {"universal2": floors["x86_64"]}
    return [f"macosx_{major}_{minor}_{arch}" for arch, (major, minor) in floors.items()]


def _requirements(graph: Graph, arch: str) -> list[Requirement]:
    """Return the minimum macOS of each binary that needs more than the first release for `arch`, newest first."""
    requirements = []
    for node in graph.links:
        image = node.image(arch)
        if not image or image.system != "macos":
            continue
        version = as_macho(image).minimum_os
        if version and version > _FIRST_RELEASE[arch]:
            requirements.append(Requirement(version, node, f"macOS {dotted(version)}"))
    return sorted(requirements, key=lambda requirement: requirement.version, reverse=True)


def _check_claim(graph: Graph, tag: str, requirements: Mapping[str, Sequence[Requirement]]) -> FalseClaim | None:
    """Return why a claimed tag is false, or None if it is true."""
    version, architectures = parse_claim(tag) or ((), ())
    for arch in architectures:
        if arch not in requirements:
            lacking = ", ".join(node.location for node in graph.links if node.in_wheel and not node.image(arch))
            hint = f"Build it for {arch} too, or leave {arch} out of the wheel's tag."
            return FalseClaim(tag, f"there is no {arch} code in {lacking}", hint)
        needed = requirements[arch]
        if needed and tag_version(needed[0].version) > max(version, _FIRST_RELEASE[arch]):
            return FalseClaim(tag, explain(graph, needed[0]), _older_build_hint(version))
    # macOS 11 calls itself 10.16 to programs that were built for an older one.
    is_tag_version = tag_version(version) == version or version == (10, 16)
    if not is_tag_version or version < min(_FIRST_RELEASE[arch] for arch in architectures):
        hint = "From macOS 11 on, a tag has only the major version, as in `macosx_14_0`."
        return FalseClaim(tag, "no installer asks for that version", hint)
    return None


def _missed_support(
    graph: Graph, requirements: Mapping[str, Sequence[Requirement]], declared: Version | None
) -> Iterator[Finding]:
    """Report each file that needs a newer macOS than the declared one."""
    if not declared:
        return
    missed: dict[Node, Requirement] = {}
    for needed in requirements.values():
        for requirement in reversed(needed):
            if requirement.version > declared:
                missed[requirement.node] = requirement
    for node, requirement in missed.items():
        cause = f"{explain(graph, requirement)}, but support for {dotted(declared)} is declared"
        later = Option("--support", f"macos={dotted(requirement.version)}")
        hint = Hint(_older_build_hint(declared), " Or give up the older systems, with ", later, ".")
        yield new_finding("support", node.name, cause, hint)


def _older_build_hint(version: Version) -> str:
    return f"Build that file with `MACOSX_DEPLOYMENT_TARGET={dotted(version)}`."
