"""Works out which ios tag is true. Installers go by the minor version too, and count down to 12.0."""

from collections.abc import Iterator, Sequence

from truewheel.errors import Finding, merged, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Requirement, Target, Verdict
from truewheel.platforms.floors import Scale, judge_floor
from truewheel.platforms.ios import DEVICE, SIMULATOR, parse_claim
from truewheel.platforms.macos.search import as_macho
from truewheel.util.versions import Version, dotted

_LOWEST = (12, 0)
# The arm64 simulator starts here, and linkers raise any lower version to it. So it rules out no machine.
_FIRST_ARM64_SIMULATOR = (14, 0)
_TITLES = {DEVICE: "iOS devices", SIMULATOR: "the iOS simulator"}


def sdk_of(target: Target, nodes: Sequence[Node]) -> str:
    """Return whether a wheel is for devices or for the simulator: by its tag or, failing that, by its first binary."""
    claimed = (claim.sdk for claim in map(parse_claim, target.claims) if claim)
    return next(claimed, None) or (_sdk(nodes[0]) if nodes else DEVICE)


def judge(graph: Graph, target: Target, sdk: str, declared: Version | None) -> Verdict:
    """Work out the true tag, and check the claimed ones and the `declared` oldest iOS against it."""
    arch = target.architectures[0]
    scale = Scale("iOS", _LOWEST, lambda version: f"ios_{version[0]}_{version[1]}_{arch}_{sdk}", _cure)
    if not parse_claim(scale.tag(_LOWEST)) or len(target.architectures) > 1:
        cause = f"is for {' and '.join(target.architectures)}, and an ios tag names arm64 or x86_64 alone"
        finding = new_finding("wrong-arch", graph.roots[0].location, cause, "Build one wheel for each.")
        return Verdict((), findings=(finding,))
    free = _FIRST_ARM64_SIMULATOR if (arch, sdk) == ("arm64", SIMULATOR) else _LOWEST
    requirements = [
        Requirement((version[0], version[1] + len(version[2:])), node, f"iOS {dotted(version)}")  # 13.4.1 is 13.5.
        for node in graph.links
        if node.images[0].system == "ios" and (version := as_macho(node.images[0]).minimum_os) and version > free
    ]
    claims = {tag: claim for tag in target.claims if (claim := parse_claim(tag))}
    verdict = judge_floor(
        graph, target, scale, requirements, {tag: one.version for tag, one in claims.items()}, declared
    )
    findings = merged(_for_the_other_sdk(graph, sdk))
    if target.wheel and len({claim.sdk for claim in claims.values()}) > 1:
        cause = "claims devices and the simulator at once, which no binary can serve"
        findings = [new_finding("mixed-platforms", target.wheel.archive.path.name, cause, "Build one wheel for each.")]
    return verdict._replace(findings=(*verdict.findings, *findings))


def _sdk(node: Node) -> str:
    return SIMULATOR if as_macho(node.images[0]).is_for_simulator else DEVICE


def _for_the_other_sdk(graph: Graph, sdk: str) -> Iterator[Finding]:
    for node in graph.links:
        if node.images[0].system == "ios" and _sdk(node) != sdk:
            cause = f"is for {_TITLES[_sdk(node)]}, and the wheel is for {_TITLES[sdk]}"
            yield new_finding(
                "wrong-platform", node.location, cause, f"Build it with the `{sdk}` SDK, in a clean folder."
            )


def _cure(version: Version) -> str:
    return f"Build that file with `IPHONEOS_DEPLOYMENT_TARGET={dotted(version)}`."
