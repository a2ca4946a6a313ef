"""Linux, macOS and Windows behind one interface. This is the only place that asks which system it is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from truewheel.errors import Finding, TruewheelError, new_finding, problem
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import Node
from truewheel.platforms.base import Bundling, Platform, Target
from truewheel.platforms.machine import SYSTEM_NAMES, Machine
from truewheel.wheel.wheelfile import Wheel

_LINUX_TAG = re.compile(r"(?:linux|manylinux(?:1|2010|2014)|(?:many|musl)linux_\d+_\d+)_(\w+)")
_ARCH_SPELLINGS = {"armv6l": "armv7l", "armv8l": "armv7l", "i386": "i686", "i586": "i686"}
_PAYLOAD_HINT = Hint("If it is payload that this platform never loads, say so with ", DATA, ".")


class Kind(NamedTuple):
    system: str
    arch: str

    def __str__(self) -> str:
        return f"{SYSTEM_NAMES[self.system]} {self.arch}"


class Choice(NamedTuple):
    platform: Platform
    nodes: list[Node]  # Those that are for it.
    findings: list[Finding]


def claimed_kinds(tag: str) -> list[Kind] | None:
    """What a platform tag promises to run on; None for a tag that truewheel does not know."""
    if tag == "any":
        return []
    if match := _LINUX_TAG.fullmatch(tag):
        return [Kind("linux", _ARCH_SPELLINGS.get(match[1], match[1]))]
    if tag.startswith("macosx_"):
        from truewheel.platforms.macos.tags import parse_claim

        claim = parse_claim(tag)
        return [Kind("macos", arch) for arch in claim[1]] if claim else None
    if tag.startswith("win"):
        from truewheel.platforms.windows import TAGS

        return [Kind("windows", arch) for arch, known in TAGS.items() if known == tag] or None
    return None


def runs_on(tag: str, machine: Machine) -> bool:
    return tag == "any" or (Kind(machine.system, machine.arch) in (claimed_kinds(tag) or ()) and machine.meets(tag))


def platform_of(machine: Machine, wheel: Wheel) -> Platform:
    """For a wheel that has no binaries to tell."""
    claims = (f"musllinux_1_2_{machine.arch}",) if machine.system == "linux" and not machine.version else ()
    return _platform(machine.system, Target((machine.arch,), claims, wheel, Bundling()), [])


def choose_platform(file: str, nodes: Sequence[Node], wheel: Wheel | None, bundling: Bundling) -> Choice:
    """Match the claimed systems and architectures with those of the binaries, of which there is at least one."""
    claims = wheel.name.platforms if wheel else ()
    wanted = _wanted_kinds(file, claims, nodes)
    native = [node for node in nodes if set(_kinds(node)) & set(wanted)]
    wanted_text = " and ".join(map(str, wanted))
    if not native:
        hint = "This looks like a failed cross-build. Build for the claimed platform, or fix the build's tag."
        causes = [(node, f"is for {_describe(node)}, but the wheel claims {wanted_text}") for node in nodes]
        raise TruewheelError(*(new_finding("wrong-arch", node.location, text, hint) for node, text in causes))
    findings = [_foreign(node, wanted_text) for node in nodes if not set(_kinds(node)) & set(wanted)]
    target = Target(tuple(kind.arch for kind in wanted), claims, wheel, bundling)
    native = [replace(node, images=tuple(i for i in node.images if i.arch in target.architectures)) for node in native]
    return Choice(_platform(wanted[0].system, target, native), native, findings)


def _foreign(node: Node, wanted: str) -> Finding:
    cause = f"is for {_describe(node)}, so it cannot be loaded on {wanted}"
    if node.is_extension:
        return new_finding("wrong-arch", node.location, cause, _PAYLOAD_HINT)
    return new_finding("foreign-binary", node.location, cause, _PAYLOAD_HINT)


def _wanted_kinds(file: str, claims: Sequence[str], nodes: Sequence[Node]) -> list[Kind]:
    wanted: list[Kind] = []
    for tag in claims:
        if (kinds := claimed_kinds(tag)) is None:
            cause = f"is for {tag}, a platform whose rules truewheel does not know"
            raise problem("unknown-platform", file, cause, "truewheel handles Linux, macOS and Windows wheels.")
        wanted += kinds
    if not wanted:
        # With no claim to go by, the binaries must agree.
        wanted = [kind for kind in _kinds(nodes[0]) if all(kind in _kinds(node) for node in nodes)]
        if not wanted:
            examples = {_describe(node): node.location for node in reversed(nodes)}
            cause = ", ".join(f"{kinds} ({location})" for kinds, location in sorted(examples.items()))
            hint = Hint("Build one wheel for each platform. Mark binaries that are only payload with ", DATA, ".")
            raise problem("mixed-platforms", file, f"holds code for several platforms: {cause}", hint)
    wanted = list(dict.fromkeys(wanted))
    if len(wanted) > 1 and {kind.system for kind in wanted} != {"macos"}:
        cause = f"claims {' and '.join(map(str, wanted))} at once, which no binary can serve"
        raise problem("mixed-platforms", file, cause, "Build one wheel for each platform.")
    return wanted


def _platform(system: str, target: Target, nodes: Sequence[Node]) -> Platform:
    """Each system's code is imported only for its own wheels."""
    if system == "macos":
        from truewheel.platforms.macos import MacOS

        return MacOS(target, nodes)
    if system == "windows":
        from truewheel.platforms.windows import Windows

        return Windows(target, nodes)
    from truewheel.platforms.linux import linux_platform

    return linux_platform(target, nodes)


def _kinds(node: Node) -> list[Kind]:
    return [Kind(image.system, image.arch) for image in node.images]


def _describe(node: Node) -> str:
    return " and ".join(map(str, _kinds(node)))
