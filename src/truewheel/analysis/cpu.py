"""Reports binaries that need a newer CPU than their tag promises. docs/cpu.md gives the rules."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from truewheel.binary.image import CpuUse, Image
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.macos.claims import parse_claim
from truewheel.util.files import map_file
from truewheel.util.memo import remembered
from truewheel.util.text import abbreviate
from truewheel.util.versions import Version
from truewheel.wheel.wheelfile import Wheel

if TYPE_CHECKING:
    from truewheel.analysis.cpu_choice import CpuChoice

# NumPy needs as much, so x86-64-v2 code is reported only to those who declare `cpu=x86-64-v1`.
_USUAL_LEVEL = 2
_PACKAGED_SAMPLE = 12
_FIRST_MACOS_WITH_AVX2 = (15,)  # Before it, Rosetta runs no AVX.
_INSTRUCTIONS = {2: "an SSE3, SSE4 or POPCNT instruction", 3: "an AVX or BMI instruction", 4: "an AVX-512 instruction"}
_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_CURES = {
    "windows": "Build it without `/arch:AVX` or `-march=native` and the like",
    "linux": "Build it with `-march=x86-64` and no `-mavx` or the like",
}
_USUAL_CURE = "Build it without `-march=native`, `-mavx` and the like"


class _Demand(NamedTuple):
    """A level that one binary needs."""

    node: Node
    level: int
    is_certain: bool
    evidence: str


def cpu_findings(graph: Graph, wheel: Wheel | None, support: Mapping[str, Version]) -> Iterator[Finding]:
    """Report the x86-64 binaries that need a newer CPU. All those of one severity make one finding."""
    images = {node: image for node in graph.links for image in node.images if image.is_x86_64}
    if not images:
        return
    system = next(iter(images.values())).system
    declared = support.get("cpu", (0,))[0]
    accepted = max(declared, wheel.manifest.cpu_level if wheel else 1)
    assumed = _assumed_level(images, wheel, 1 if declared == 1 else _USUAL_LEVEL)
    by_severity: dict[Severity, list[_Demand]] = {severity: [] for severity in _SEVERITIES}
    for node, demands in _demands_by_node(graph, wheel, images, assumed):
        refused = [demand for demand in demands if demand.level > accepted]
        worst = max(refused or demands, key=lambda demand: (demand.is_certain, demand.level))
        if not refused:
            by_severity["note"].append(worst)
        # Where the system itself is built for the usual level, every program is marked with it.
        elif worst.is_certain and not (node.is_program and worst.level <= assumed):
            by_severity["error"].append(worst)
        else:
            by_severity["warning"].append(worst)
    for severity, demands in by_severity.items():
        if demands:
            yield _finding(graph, system, severity, demands)


def cpu_levels(graph: Graph, wheel: Wheel) -> tuple[int, int] | None:
    """Return the x86-64 level that a wheel certainly needs, and the one that it may need. None for other CPUs."""
    images = {node: image for node in graph.links for image in node.images if image.is_x86_64}
    if not images:
        return None
    assumed = _assumed_level(images, wheel, 1)
    demands = [demand for _, own in _demands_by_node(graph, wheel, images, assumed) for demand in own]
    certain = max([wheel.manifest.cpu_level, *(demand.level for demand in demands if demand.is_certain)])
    return certain, max([certain, *(demand.level for demand in demands)])


def _assumed_level(images: Mapping[Node, Image], wheel: Wheel | None, usual: int) -> int:
    """Return the level that every user is taken to have. On macOS, the system's version tells."""
    if next(iter(images.values())).system != "macos":
        return usual
    return 3 if _oldest_macos(images, wheel) >= _FIRST_MACOS_WITH_AVX2 else _USUAL_LEVEL


def _demands_by_node(
    graph: Graph, wheel: Wheel | None, images: Mapping[Node, Image], assumed: int
) -> Iterator[tuple[Node, list[_Demand]]]:
    """Yield each binary that needs more than the `assumed` level, with what it needs."""
    uses = _all_uses(images, assumed)
    suspects = {node: image for node, image in images.items() if uses[node] or _marked_level(image) > 1}
    if not suspects:
        return
    from truewheel.analysis.cpu_choice import CpuChoice

    choice = CpuChoice(graph, wheel, suspects)
    for node, image in suspects.items():
        if demands := list(_demands(node, _marked_level(image), uses[node], choice)):
            yield node, demands


def _oldest_macos(images: Mapping[Node, Image], wheel: Wheel | None) -> Version:
    """Return the oldest macOS on which the x86-64 code can be installed and loaded."""
    claims = filter(None, map(parse_claim, wheel.name.platforms if wheel else ()))
    claimed = min((version for version, architectures in claims if "x86_64" in architectures), default=())
    return max(claimed, *(getattr(image, "minimum_os", None) or () for image in images.values()))


def _demands(node: Node, marked: int, uses: list[CpuUse], choice: "CpuChoice") -> Iterator[_Demand]:
    """Yield what a binary needs, leaving out whatever is chosen at run time."""
    if choice.has_alternative(node):
        return
    doubt = choice.doubt_about_loading(node)
    if marked > 1:  # glibc refuses such a file, even for x86-64-v2.
        yield _Demand(node, marked, not doubt, f'its "ISA needed" note says so{doubt}')
    for use in uses:
        if use.sign in ("note", "sample") and (doubt or choice.has_dispatcher(node)):
            continue
        if use.sign == "sample" and choice.links_one_that_asks(node):
            continue
        may_be_guarded = use.may_be_guarded and choice.asks_cpu(node)
        if use.sign == "unavoidable" or not may_be_guarded:
            is_certain = use.sign == "unavoidable" and not may_be_guarded
            yield _Demand(node, use.level, is_certain and not doubt, _evidence(use, is_certain) + doubt)


def _all_uses(images: Mapping[Node, Image], assumed: int) -> dict[Node, list[CpuUse]]:
    """Return each binary's signs of needing more than the `assumed` level.

    A distribution builds its libraries for one level, so the rest of them are read only if the first few show a sign.
    """
    packaged = [node for node in images if node.is_from_distribution]
    rest = set(packaged[_PACKAGED_SAMPLE:])
    uses = {node: _uses(node, image, assumed) for node, image in images.items() if node not in rest}
    reads_the_rest = any(uses[node] for node in packaged[:_PACKAGED_SAMPLE])
    return uses | {node: _uses(node, images[node], assumed) if reads_the_rest else [] for node in rest}


def _uses(node: Node, image: Image, assumed: int) -> list[CpuUse]:
    """Return the signs that a binary needs more than the `assumed` level."""
    uses = image.cpu_uses
    if uses is None and not node.in_wheel:
        from truewheel.binary.x86.reader import read_cpu_uses

        uses = remembered(("CPU uses", image), lambda: read_cpu_uses(map_file(node.location), image))
    return [use for use in uses or () if use.level > assumed and use.module in ("", _module_name(node))]


def _marked_level(image: Image) -> int:
    """Return the level in ELF's "ISA needed" note; 1 if there is none."""
    return getattr(image, "cpu_level", 1)


def _module_name(node: Node) -> str:
    stem = node.name.partition(".")[0]
    return node.folder.rpartition("/")[2] if stem == "__init__" else stem


def _evidence(use: CpuUse, is_certain: bool) -> str:
    if use.sign == "sample":
        return "it seems to be compiled for that level throughout, and nothing in it asks what the CPU has"
    if use.sign == "note":
        return 'its "ISA used" note lists that level, and nothing in it asks what the CPU has'
    where = f"{_INSTRUCTIONS[use.level]} at {use.address:#x}"
    if is_certain:
        return f"{use.start} always reaches {where}"
    return f"{use.start} leads to {where}, and no test of the CPU was seen on the way"


def _finding(graph: Graph, system: str, severity: Severity, demands: list[_Demand]) -> Finding:
    first, *others = sorted(demands, key=lambda demand: (-demand.level, demand.node.name))
    level = f"x86-64-v{first.level}"
    verb = "needs" if first.is_certain else "may need"
    promise = "any x86-64"
    if system == "macos":
        promise = "Macs that lack it, such as those that run x86-64 code through Rosetta"
    cause = f"{' → '.join(graph.chain(first.node))} {verb} an {level} CPU, but the tag promises {promise}"
    if severity == "note":
        cause += "; this was accepted"
    cause += f"\n{first.evidence}"
    if others:
        cause += f"\nalso: {abbreviate([f'{other.node.name} (v{other.level})' for other in others])}"
    if severity == "note":
        return new_finding("cpu-level", first.node.location, cause, severity="note")
    hint = Hint(_CURES.get(system, _USUAL_CURE), ", or accept this with ", Option("--support", f"cpu={level}"), ".")
    return new_finding("cpu-level", first.node.location, cause, hint, severity=severity)
