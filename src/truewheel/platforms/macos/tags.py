"""Works out which macosx tags are true of a graph.

Platform tags come from PEP 425 (https://peps.python.org/pep-0425/). The macosx ones are specified at
https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import FalseClaim, Requirement, Target, Verdict, explain, reasons_for
from truewheel.platforms.macos.claims import ARCH_GROUPS, parse_claim
from truewheel.platforms.macos.search import as_macho
from truewheel.results import Reason
from truewheel.util.text import abbreviate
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


def _oldest_tag_version(needed: Version, declared: Version | None) -> Version:
    """Return the oldest version that a tag may have for a binary that needs this one.

    No tag can name a point release. Declaring one accepts the tag that also admits the releases just before it.
    """
    rounded_up = tag_version(needed)
    if not declared or not needed <= declared < rounded_up:
        return rounded_up
    return needed[:2] if needed[0] <= 10 else (needed[0], 0)


def judge(graph: Graph, target: Target, declared: Version | None) -> Verdict:
    """Work out the true tags, and check the claimed ones and the `declared` oldest macOS against them."""
    own = [node for node in graph.links if node.in_wheel] or graph.roots
    # Only an architecture that every binary has can be in a tag.
    known = (arch for arch in target.architectures if arch in _FIRST_RELEASE)
    complete = [arch for arch in known if all(node.image(arch) for node in _loaded_on(arch, graph, own))]
    requirements = {arch: _requirements(graph, arch) for arch in complete}
    claims = {tag: _check_claim(graph, tag, requirements, declared) for tag in target.claims if parse_claim(tag)}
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
        floor = floors[arch] = _oldest_tag_version(needed[0].version if needed else _FIRST_RELEASE[arch], declared)
        deciding = [one for one in needed if _oldest_tag_version(one.version, declared) == floor]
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
    tags += tags_for(unclaimed)
    tags.sort()
    narrow_claims = () if findings else tuple(_narrow_claims(target, tags, declared))
    findings += tuple(_accepted_point_release(graph, requirements, tags))
    return Verdict(tuple(tags), tuple(dict.fromkeys(reasons)), false_claims, findings, narrow_claims)


def _loaded_on(arch: str, graph: Graph, own: Sequence[Node]) -> Iterator[Node]:
    """Yield `own` without the libraries that only other architectures' slices link, as in a merged wheel."""
    linked = {link.target for _, link in graph.all_links("wheel")}
    needs = (need for node in graph.links if (image := node.image(arch)) for need in image.needs)
    names = {posixpath.basename(need.name) for need in needs}
    return (node for node in own if node.is_extension or node not in linked or node.name in names)


def tags_for(floors: Mapping[str, Version]) -> list[str]:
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


def _check_claim(
    graph: Graph, tag: str, requirements: Mapping[str, Sequence[Requirement]], declared: Version | None
) -> FalseClaim | None:
    """Return why a claimed tag is false, or None if it is true."""
    version, architectures = parse_claim(tag) or ((), ())
    for arch in architectures:
        if arch not in requirements:
            lacking = ", ".join(node.location for node in graph.links if node.in_wheel and not node.image(arch))
            hint = f"Build it for {arch} too, or leave {arch} out of the wheel's tag."
            return FalseClaim(tag, f"there is no {arch} code in {lacking}", hint)
        needed = requirements[arch]
        promised = max(version, _FIRST_RELEASE[arch])
        if needed and _oldest_tag_version(needed[0].version, declared) > promised:
            hint = _older_build_hint(version)
            if _oldest_tag_version(needed[0].version, needed[0].version) == promised:
                point_release = Option("--support", f"macos={dotted(needed[0].version)}")
                hint = Hint(hint, " Or keep the tag, and declare the release that it cannot name: ", point_release, ".")
            return FalseClaim(tag, explain(graph, needed[0]), hint)
    # macOS 11 calls itself 10.16 to programs that were built for an older one.
    is_tag_version = tag_version(version) == version or version == (10, 16) or (version[0] > 10 and not version[1])
    if not is_tag_version or version < min(_FIRST_RELEASE[arch] for arch in architectures):
        hint = "From macOS 11 on, a tag has only the major version, as in `macosx_14_0`."
        return FalseClaim(tag, "no installer asks for that version", hint)
    return None


def _missed_support(
    graph: Graph, requirements: Mapping[str, Sequence[Requirement]], declared: Version | None
) -> Iterator[Finding]:
    """Report the files that need a newer macOS than the declared one, with one finding for each version."""
    if not declared:
        return
    missed: dict[Node, Requirement] = {}
    for needed in requirements.values():
        for requirement in needed:
            earlier = missed.get(requirement.node)
            if requirement.version > (earlier.version if earlier else declared):
                missed[requirement.node] = requirement
    by_version: dict[Version, list[Requirement]] = {}
    for requirement in missed.values():
        by_version.setdefault(requirement.version, []).append(requirement)
    for version, (first, *others) in by_version.items():
        cause = f"{explain(graph, first)}, but support for {dotted(declared)} is declared"
        if others:
            cause += f"; the same holds for {abbreviate([other.node.name for other in others])}"
        later = Option("--support", f"macos={dotted(version)}")
        hint = Hint(_older_build_hint(declared), " Or give up the older systems, with ", later, ".")
        yield new_finding("support", first.node.name, cause, hint)


def _accepted_point_release(
    graph: Graph, requirements: Mapping[str, Sequence[Requirement]], tags: Sequence[str]
) -> Iterator[Finding]:
    """Note a tag that admits older releases than the binaries do, which only a declared point release allows."""
    for tag in tags:
        version, architectures = parse_claim(tag) or ((), ())
        newest = [requirements[arch][0] for arch in architectures if requirements[arch]]
        if unmet := next((requirement for requirement in newest if requirement.version > version), None):
            cause = f"{explain(graph, unmet)}, as declared; no tag can say that, so {tag} admits earlier releases too"
            yield new_finding("support", unmet.node.name, cause, severity="note")


def _narrow_claims(target: Target, tags: Sequence[str], declared: Version | None) -> Iterator[Finding]:
    """Report claimed tags that the declared oldest macOS cannot install. `tags` are the ones that it could."""
    if not declared or not target.wheel:
        return
    oldest: dict[str, tuple[Version, str]] = {}
    for tag in target.claims:
        version, architectures = parse_claim(tag) or ((), ())
        for arch in architectures:
            oldest[arch] = min(oldest.get(arch, (version, tag)), (version, tag))
    late = [tag for arch, (version, tag) in oldest.items() if version > max(declared, _FIRST_RELEASE.get(arch, ()))]
    if late:
        cause = f"claims {late[0]}, which macOS {dotted(declared)} cannot install, but support for that is declared"
        hint = f"Run `truewheel repair`, which tags it {', '.join(tags)}."
        yield new_finding("support", target.wheel.archive.path.name, cause, hint)


def _older_build_hint(version: Version) -> str:
    return f"Build that file with `MACOSX_DEPLOYMENT_TARGET={dotted(version)}`."
