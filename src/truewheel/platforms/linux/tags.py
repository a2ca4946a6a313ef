"""Works out which manylinux or musllinux tags are true of a graph.

manylinux is defined by PEP 600 (https://peps.python.org/pep-0600/), which keeps the older names of PEPs 513, 571 and
599 as aliases. musllinux is defined by PEP 656 (https://peps.python.org/pep-0656/).
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from truewheel.binary.elf.features import Feature
from truewheel.binary.elf.reader import ElfImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import FalseClaim, Requirement, Target, Verdict, explain, reasons_for
from truewheel.platforms.linux.exports import exports_of
from truewheel.platforms.linux.libc import (
    Libc,
    as_elf,
    is_part_of_libc,
    libc_of_claims,
    libc_users,
)
from truewheel.platforms.linux.policy import NEVER, Policies, policies
from truewheel.platforms.linux.symbols import unlabelled_requirements
from truewheel.platforms.linux.untaggable import untaggable_faults
from truewheel.util.versions import Version, dotted

_ALIASES: dict[Version, str] = {(2, 5): "manylinux1", (2, 12): "manylinux2010", (2, 17): "manylinux2014"}
_PREFIXES = {"glibc": "manylinux", "musl": "musllinux"}
_VERSIONED_TAG = re.compile(r"(manylinux|musllinux)_(\d{1,4})_(\d{1,4})_")
# musl binaries do not reveal the version that they were built for.
_ASSUMED_MUSL = (1, 2)
FIRST_GLIBC_WITH = {
    Feature.PACKED_RELOCATIONS: (2, 36),
    Feature.SPLIT_RELOCATIONS: (2, 23),
    Feature.MARKED_PLT: (2, 36),
    Feature.LAZY_VARIANT_CALLS: (2, 30),
}
_PACKED_RELOCATIONS = {"glibc": FIRST_GLIBC_WITH[Feature.PACKED_RELOCATIONS], "musl": (1, 2)}
# Before this, a weak import fails if its library lacks the version: https://sourceware.org/bugzilla/show_bug.cgi?id=24741
_FORGIVES_WEAK_VERSIONS = (2, 30)
# Only interpreters with long-gone build options have these.
_OBSOLETE_PYTHON_SYMBOLS = ("PyFPE_jbuf", "PyUnicodeUCS2_")


class _Floor(NamedTuple):
    """The oldest version of one C library that the graph allows, and what makes it so."""

    libc: Libc
    policies: Policies
    version: Version
    requirements: Sequence[Requirement]  # The most demanding first.

    def above(self, version: Version) -> list[Requirement]:
        """Return the requirements that `version` does not meet."""
        return [requirement for requirement in self.requirements if requirement.version > version]


def judge(
    graph: Graph, target: Target, proven_libc: Libc | None, support: Mapping[str, Version], backported_to: Version = ()
) -> Verdict:
    """Work out the true tags, and check the claimed ones and the declared `support` against them.

    `proven_libc` is None when no binary uses a C library, so that tags of either family can be true. A backport's
    table is applied for one glibc, so no older tag is true than that of `backported_to`.
    """
    arch, libc = target.architectures[0], proven_libc or libc_of_claims(target.claims)
    floor = _floor(graph, libc, arch)
    if floor.version < backported_to:
        reason = Requirement(backported_to, graph.roots[0], f"glibc {dotted(backported_to)}, to which it is backported")
        floor = floor._replace(version=backported_to, requirements=[reason, *floor.requirements])
    if not floor.policies.versions:
        cause = f"is for {arch} with {libc}, for which installers know no {_PREFIXES[libc]} tag"
        finding = new_finding("no-policy", graph.roots[0].location, cause, "Build for another architecture.")
        return Verdict(tags=(), findings=(finding,))
    declared = support.get(libc)
    findings = (*_blockers(graph, floor, declared), *untaggable_faults(graph, libc, floor.policies, declared))
    true_claims, false_claims = _check_claims(graph, target, proven_libc, floor)
    if floor.version == NEVER:
        return Verdict(tags=(), false_claims=false_claims, findings=findings)

    version = floor.policies.round_up(floor.version)
    if libc == "musl":
        version = max(version, (declared or _ASSUMED_MUSL)[:2])
    elif declared and floor.version <= declared:
        version = min(version, declared)
    # A true claim stands even if it is stricter than need be, unless it falls short of the declared support.
    kept = [
        (claimed_libc, claimed_version)
        for claimed_libc, claimed_version in true_claims
        if claimed_libc != libc or not declared or claimed_version <= declared
    ]
    if not any(claimed_libc == libc for claimed_libc, _ in kept):
        kept.append((libc, version))
    tags = sorted({tag for claim in kept for tag in _tags_for(*claim, arch)})

    older = [policy for policy in floor.policies.versions if policy < version]
    causes = floor.above(older[-1]) if older else []
    reasons = reasons_for(graph, causes, f"{libc} {dotted(version)}")
    narrow_claims = () if floor.above(declared or NEVER) else tuple(_narrow_claims(target, libc, declared))
    return Verdict(tuple(tags), reasons, false_claims, findings, narrow_claims)


def needed_glibc(graph: Graph) -> Version:
    """Return the oldest glibc that a graph of binaries for glibc allows, or NEVER."""
    return _floor(graph, "glibc", graph.roots[0].images[0].arch).version


def unmet_requirements(graph: Graph, glibc: Version) -> list[Requirement]:
    """Return what a graph of binaries for glibc needs that systems with this version lack."""
    return _floor(graph, "glibc", graph.roots[0].images[0].arch).above(glibc)


def parse_claim(tag: str) -> tuple[Libc, Version] | None:
    """Return the C library and version that a tag promises; None for one such as linux_x86_64, which promises none."""
    if match := _VERSIONED_TAG.match(tag):
        libc: Libc = "glibc" if match[1] == "manylinux" else "musl"
        return libc, (int(match[2]), int(match[3]))
    for version, alias in _ALIASES.items():
        if tag.startswith(f"{alias}_"):
            return "glibc", version
    return None


def _tags_for(libc: Libc, version: Version, arch: str) -> Iterator[str]:
    """Yield the tag for a version, and its older alias if it has one."""
    yield f"{_PREFIXES[libc]}_{version[0]}_{version[1]}_{arch}"
    if libc == "glibc" and version in _ALIASES and version in policies(libc, arch).versions:
        yield f"{_ALIASES[version]}_{arch}"


def _check_claims(
    graph: Graph, target: Target, proven_libc: Libc | None, own_floor: _Floor
) -> tuple[list[tuple[Libc, Version]], tuple[FalseClaim, ...]]:
    """Divide the wheel's claims into the true and the false."""
    true_claims, false_claims = [], []
    for tag in target.claims:
        if not (claim := parse_claim(tag)):
            continue
        libc, version = claim
        floor = own_floor if libc == own_floor.libc else _floor(graph, libc, target.architectures[0])
        if proven_libc and libc != proven_libc:
            user = libc_users(list(graph.links))[proven_libc]
            false_claims.append(FalseClaim(tag, f"{user.location} is for {proven_libc}", f"Build it for {libc}."))
        elif unmet := floor.above(version):
            false_claims.append(FalseClaim(tag, explain(graph, unmet[0]), _older_build_hint(libc, version)))
        elif version < floor.version:
            cause = f"{libc} {dotted(version)} has no policy for {target.architectures[0]}"
            false_claims.append(FalseClaim(tag, cause, f"Use {libc} {dotted(floor.version)} or later."))
        else:
            true_claims.append(claim)
    return true_claims, tuple(false_claims)


def _floor(graph: Graph, libc: Libc, arch: str) -> _Floor:
    rules = policies(libc, arch)
    oldest = rules.versions[0] if rules.versions else NEVER
    requirements = [r for node in graph.links for r in _requirements(graph, node, libc, rules, oldest)]
    if libc == "glibc" and rules.versions:
        requirements += dict.fromkeys(unlabelled_requirements(graph, rules))
    # Among equals, the C library's own symbols explain a glibc tag best, and a short chain is easiest to act on.
    requirements.sort(key=lambda r: ("GLIBC_" not in r.needs, len(graph.chain(r.node)), r.needs))
    requirements.sort(key=lambda r: r.version, reverse=True)
    return _Floor(libc, rules, requirements[0].version if requirements else oldest, requirements)


def _requirements(graph: Graph, node: Node, libc: Libc, rules: Policies, oldest: Version) -> Iterator[Requirement]:
    """Return what `node` needs of the system that the `oldest` policy does not give."""
    image = as_elf(node.images[0])
    demands: list[tuple[Version, str]] = []
    # In messages, each version is shown with the first of its symbols by name.
    versioned = sorted(compress(image.imports, image.imports.values()), reverse=True)
    examples = {image.imports[symbol]: symbol for symbol in versioned}
    for link in graph.links[node]:
        if link.kind != "system":
            continue
        library = posixpath.basename(link.need.name)
        demands.append((rules.libraries.get(library, oldest), library))
        versions = image.version_needs.get(link.need.name, ())
        if libc == "musl" and is_part_of_libc(library, libc):
            versions = ()  # musl ignores them.
        for version in versions:
            name = f"{examples[version]}@{version}" if version in examples else version
            demands.append((rules.first_with(version) or _first_with_foreign(library, libc, oldest), name))
        for version in image.weak_version_needs.get(link.need.name, ()):
            if libc == "glibc" and version in examples:
                first = min(rules.first_with(version) or oldest, _FORGIVES_WEAK_VERSIONS)
                demands.append((first, f"{examples[version]}@{version}"))
        for symbol, first in rules.restricted_symbols.get(library, {}).items():
            if symbol in image.imports and symbol not in image.weak_imports:
                demands.append((first, f"{symbol} from {library}"))
    demands += _other_demands(image, libc)
    return (Requirement(version, node, needs) for version, needs in demands if version > oldest)


def _first_with_foreign(library: str, libc: Libc, oldest: Version) -> Version:
    """Judge a version that is of no policy's family. glibc lets it pass only for a library that defines none."""
    return NEVER if libc == "glibc" and any(exports_of(library).values()) else oldest


def _other_demands(image: ElfImage, libc: Libc) -> Iterator[tuple[Version, str]]:
    """Yield the requirements that show in no symbol version."""
    if image.packed_relocations and (image.needs or not image.is_program):
        yield _PACKED_RELOCATIONS[libc], Feature.PACKED_RELOCATIONS.value
    if libc == "glibc" and Feature.MARKED_PLT in image.features:
        yield FIRST_GLIBC_WITH[Feature.MARKED_PLT], Feature.MARKED_PLT.value
    # It matters only where all symbols are bound at once, as Python has them bound in a library.
    if libc == "glibc" and Feature.SPLIT_RELOCATIONS in image.features and not image.is_program:
        yield FIRST_GLIBC_WITH[Feature.SPLIT_RELOCATIONS], f"a loader that allows {Feature.SPLIT_RELOCATIONS.value}"
    if libc == "musl":
        yield from (((1, 2), symbol) for symbol in image.imports if symbol.startswith("__") and "time64" in symbol)
    if image.modules:
        yield from ((NEVER, symbol) for symbol in image.imports if symbol.startswith(_OBSOLETE_PYTHON_SYMBOLS))


def _blockers(graph: Graph, floor: _Floor, declared: Version | None) -> Iterator[Finding]:
    """Report each file that rules out every tag, or the declared one."""
    ceiling = declared or (NEVER[0] - 1,)
    most_demanding = {requirement.node: requirement for requirement in reversed(floor.above(ceiling))}
    for node, requirement in most_demanding.items():
        cause = explain(graph, requirement)
        if requirement.version == NEVER:
            cause += f", which no {_PREFIXES[floor.libc]} policy allows"
            include = Option("--include", placeholder="LIB")
            hint = Hint(
                "Build it with an older toolchain, or bundle the library that provides this with ", include, "."
            )
            yield new_finding("no-policy", node.name, cause, hint)
        else:
            cause += f", so {floor.libc} {dotted(requirement.version)}, but support for {dotted(ceiling)} is declared"
            later = Option("--support", f"{floor.libc}={dotted(requirement.version)}")
            hint = Hint(_older_build_hint(floor.libc, ceiling), " Or give up the older systems, with ", later, ".")
            yield new_finding("support", node.name, cause, hint)
    if declared and declared < (oldest := floor.policies.versions[0]):
        cause = f"{floor.libc} {dotted(declared)} is older than any policy for this architecture"
        yield new_finding("support", "support", cause, f"Declare {dotted(oldest)} or later.")


def _narrow_claims(target: Target, libc: Libc, declared: Version | None) -> Iterator[Finding]:
    """Report a wheel that no machine with the declared C library installs, though its binaries would run there."""
    claims = [(claim[1], tag) for tag in target.claims if (claim := parse_claim(tag)) and claim[0] == libc]
    if declared and claims and target.wheel and min(claims)[0] > declared:
        cause = f"is tagged {min(claims)[1]}, which no machine with the declared {libc} {dotted(declared)} installs"
        yield new_finding(
            "support", target.wheel.archive.path.name, cause, "`truewheel repair` gives it the older tag."
        )


def _older_build_hint(libc: Libc, version: Version) -> str:
    image = f"{_PREFIXES[libc]}_{version[0]}_{version[1]}"
    return f"Build that file on a system with {libc} {dotted(version)} or older, such as a {image} image."
