"""Which macosx tag is true of a graph."""

from collections.abc import Iterator, Mapping, Sequence

from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph
from truewheel.platforms.base import FalseClaim, Requirement, Target, Verdict, explain, reasons_for
from truewheel.platforms.macos.claims import ARCH_GROUPS, parse_claim
from truewheel.platforms.macos.search import as_macho
from truewheel.util.versions import Version, dotted

_FIRST_RELEASE: Mapping[str, Version] = {"arm64": (11, 0), "x86_64": (10, 4), "i386": (10, 4)}
_LAST_BEFORE_YEAR_NUMBERS, _FIRST_YEAR_NUMBER = 15, 26


def tag_version(version: Version) -> Version:
    """The oldest version that installers ask for and that is not below `version`."""
    major, minor, *patch = version
    if major <= 10:
        return (10, minor + bool(patch)) if minor + bool(patch) < 16 else (11, 0)
    major += bool(minor or patch)
    return (_FIRST_YEAR_NUMBER if _LAST_BEFORE_YEAR_NUMBERS < major < _FIRST_YEAR_NUMBER else major, 0)


def judge(graph: Graph, target: Target, declared: Version | None) -> Verdict:
    own = [node for node in graph.links if node.in_wheel] or graph.roots
    complete = [arch for arch in target.architectures if arch in _FIRST_RELEASE and all(n.image(arch) for n in own)]
    requirements = {arch: _requirements(graph, arch) for arch in complete}
    claims = {tag: _falsehood(graph, tag, requirements) for tag in target.claims if parse_claim(tag)}
    false_claims = tuple(claim for claim in claims.values() if claim)
    findings = tuple(_missed_support(graph, requirements, declared))
    if not complete:
        cause = "no architecture that installers know is in every binary: " + ", ".join(
            f"{node.location} has {' and '.join(image.arch for image in node.images)}" for node in own[:5]
        )
        finding = new_finding("wrong-arch", own[0].location, cause, "Build every binary for the same architectures.")
        return Verdict((), (), false_claims, (*findings, finding))

    floors = {
        arch: tag_version(found[0].version if found else _FIRST_RELEASE[arch]) for arch, found in requirements.items()
    }
    # A true claim stands even if it is stricter than need be, unless it falls short of the declared support.
    tags, unclaimed = [], dict(floors)
    for tag in (tag for tag, falsehood in claims.items() if not falsehood):
        version, architectures = parse_claim(tag) or ((), ())
        if not declared or all(version <= max(declared, floors[arch]) for arch in architectures):
            tags.append(tag)
            unclaimed = {arch: floor for arch, floor in unclaimed.items() if arch not in architectures}
    reasons = [
        reason
        for arch, found in requirements.items()
        for reason in reasons_for(
            graph, (r for r in found if tag_version(r.version) == floors[arch]), f"macOS {dotted(floors[arch])}"
        )
    ]
    return Verdict(tuple(sorted([*tags, *_tags_for(unclaimed)])), tuple(dict.fromkeys(reasons)), false_claims, findings)


def _tags_for(floors: Mapping[str, Version]) -> list[str]:
    if floors.keys() == set(ARCH_GROUPS["universal2"]) and floors["arm64"] == max(
        floors["x86_64"], _FIRST_RELEASE["arm64"]
    ):
        floors = {"universal2": floors["x86_64"]}
    return [f"macosx_{major}_{minor}_{arch}" for arch, (major, minor) in floors.items()]


def _requirements(graph: Graph, arch: str) -> list[Requirement]:
    """The most demanding first."""
    found = [
        Requirement(version, node, f"macOS {dotted(version)}")
        for node in graph.links
        if (image := node.image(arch))
        and image.system == "macos"
        and (version := as_macho(image).minimum_os)
        and version > _FIRST_RELEASE[arch]
    ]
    return sorted(found, key=lambda requirement: requirement.version, reverse=True)


def _falsehood(graph: Graph, tag: str, requirements: Mapping[str, Sequence[Requirement]]) -> FalseClaim | None:
    version, architectures = parse_claim(tag) or ((), ())
    for arch in architectures:
        if arch not in requirements:
            lacking = ", ".join(node.location for node in graph.links if node.in_wheel and not node.image(arch))
            return FalseClaim(
                tag, f"there is no {arch} code in {lacking}", f"Build it for {arch} too, or drop that claim."
            )
        if (found := requirements[arch]) and tag_version(found[0].version) > max(version, _FIRST_RELEASE[arch]):
            return FalseClaim(tag, explain(graph, found[0]), _older_build_hint(version))
    if (tag_version(version) != version and version != (10, 16)) or version < min(
        _FIRST_RELEASE[a] for a in architectures
    ):
        return FalseClaim(tag, "no installer asks for that version", "From macOS 11 on, tags are of the form N_0.")
    return None


def _missed_support(
    graph: Graph, requirements: Mapping[str, Sequence[Requirement]], declared: Version | None
) -> Iterator[Finding]:
    missed = {
        r.node: r for found in requirements.values() for r in reversed(found) if declared and r.version > declared
    }
    for node, requirement in missed.items():
        cause = f"{explain(graph, requirement)}, but support for {dotted(declared or ())} is declared"
        yield new_finding("support", node.name, cause, _older_build_hint(declared or ()))


def _older_build_hint(version: Version) -> str:
    return f"Build that file with MACOSX_DEPLOYMENT_TARGET={dotted(version)}."
