"""Matches the platform that a wheel claims with those that its binaries are for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from truewheel.binary.image import Image
from truewheel.errors import Finding, TruewheelError, new_finding, problem
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import Node
from truewheel.platforms.base import Bundling, Platform, Target
from truewheel.platforms.registry import SYSTEMS, system_of_tag, system_titles
from truewheel.platforms.system import System
from truewheel.wheel.wheelfile import Wheel

if TYPE_CHECKING:
    from truewheel.platforms.machine import Machine

_PAYLOAD_HINT = Hint("If it is payload that this platform never loads, say so with ", DATA, ".")


class Choice(NamedTuple):
    """A wheel's platform, the binaries that are for it, and findings about the others."""

    platform: Platform
    nodes: list[Node]
    findings: list[Finding]


class _SystemArch(NamedTuple):
    system: System
    arch: str

    def __str__(self) -> str:
        return f"{self.system.title} {self.arch}"

    def fits(self, image: Image) -> bool:
        return self.system.reads(image) and image.arch == self.arch


def choose_platform(file: str, nodes: Sequence[Node], wheel: Wheel | None, bundling: Bundling) -> Choice:
    """Choose the platform that the tags claim or, where they claim none, the one that all of `nodes` share."""
    claims = wheel.name.platforms if wheel else ()
    wanted = _claimed(file, claims) or _shared_by(file, nodes)
    wanted_text = " and ".join(map(str, wanted))
    system = wanted[0].system
    if len(wanted) > 1 and not (system.has_universal_binaries and all(other.system is system for other in wanted)):
        cause = f"claims {wanted_text} at once, which no binary can serve"
        raise problem("mixed-platforms", file, cause, "Build one wheel for each platform.")
    native, findings = [], []
    for node in nodes:
        if images := tuple(image for image in node.images if any(one.fits(image) for one in wanted)):
            native.append(replace(node, images=images))
        else:
            findings.append(_foreign(node, wanted_text))
    if not native:
        hint = "This looks like a failed cross-build. Build for the claimed platform, or fix the build's tag."
        causes = {node.location: f"is for {_describe(node)}, but the wheel claims {wanted_text}" for node in nodes}
        raise TruewheelError(*(new_finding("wrong-arch", location, cause, hint) for location, cause in causes.items()))
    findings += _lookalikes(system, native)
    target = Target(system, tuple(one.arch for one in wanted), claims, wheel, bundling)
    return Choice(system.platform(target, native), native, findings)


def choose_each_platform(nodes: Sequence[Node], wheel: Wheel) -> list[Choice]:
    """Return a choice for each platform that some of `nodes` are for, with whichever claims are for that one.

    It is for a wheel that has no one platform, so that its binaries are examined all the same.
    """
    groups: dict[_SystemArch, list[Node]] = {}
    for node in nodes:
        for image in node.images:
            if system := SYSTEMS.get(image.system):
                groups.setdefault(_SystemArch(system, image.arch), []).append(replace(node, images=(image,)))
    choices = []
    for (system, arch), own in groups.items():
        claims = tuple(tag for tag in wheel.name.platforms if system.architectures_of(tag) == (arch,))
        choices.append(Choice(system.platform(Target(system, (arch,), claims, wheel, Bundling()), own), own, []))
    return choices


def platform_of(machine: "Machine", wheel: Wheel) -> Platform:
    """Return a machine's platform, for a wheel that has no binaries to tell."""
    # The machine's own tags stand in for the claims, from which Linux learns its C library.
    target = Target(machine.system, (machine.arch,), tuple(machine.pip_platforms()[-1:]), wheel, Bundling())
    return machine.system.platform(target, [])


def _claimed(file: str, tags: Sequence[str]) -> list[_SystemArch]:
    claimed: list[_SystemArch] = []
    for tag in tags:
        if system := system_of_tag(tag):
            claimed += [_SystemArch(system, arch) for arch in system.architectures_of(tag)]
        elif tag != "any":
            raise _unknown_platform(file, tag)
    return list(dict.fromkeys(claimed))


def _shared_by(file: str, nodes: Sequence[Node]) -> list[_SystemArch]:
    candidates = dict.fromkeys(_SystemArch(_system_reading(file, image), image.arch) for image in nodes[0].images)
    shared = [one for one in candidates if all(any(map(one.fits, node.images)) for node in nodes)]
    if not shared:
        examples = {_describe(node): node.location for node in reversed(nodes)}
        cause = ", ".join(f"{platforms} ({location})" for platforms, location in sorted(examples.items()))
        hint = Hint("Build one wheel for each platform. Mark binaries that are only payload with ", DATA, ".")
        raise problem("mixed-platforms", file, f"holds code for several platforms: {cause}", hint)
    return shared


def _system_reading(file: str, image: Image) -> System:
    """Return the image's own system if that is registered, else one that takes it for a lookalike."""
    system = SYSTEMS.get(image.system) or next((system for system in SYSTEMS.values() if system.reads(image)), None)
    if not system:
        raise _unknown_platform(file, image.system_title)
    return system


def _unknown_platform(file: str, platform: str) -> TruewheelError:
    cause = f"is for {platform}, a platform whose rules truewheel does not know"
    return problem("unknown-platform", file, cause, f"truewheel handles {system_titles(SYSTEMS)} wheels.")


def _foreign(node: Node, wanted: str) -> Finding:
    cause = f"is for {_describe(node)}, so it cannot be loaded on {wanted}"
    if node.is_extension:
        return new_finding("wrong-arch", node.location, cause, _PAYLOAD_HINT)
    return new_finding("foreign-binary", node.location, cause, _PAYLOAD_HINT)


def _lookalikes(system: System, nodes: Sequence[Node]) -> Iterator[Finding]:
    hint = Hint(f"Use the {system.title} build of it. If it is payload for a device, say so with ", DATA, ".")
    for node in nodes:
        for title in dict.fromkeys(image.system_title for image in node.images if not system.owns(image)):
            yield new_finding("wrong-platform", node.location, f"is for {title}, not {system.title}", hint)


def _describe(node: Node) -> str:
    return " and ".join(f"{image.system_title} {image.arch}" for image in node.images)
