"""The `show` command, which returns the graph and the verdict as plain data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from truewheel.analysis.backporting import backport_reach, with_backport
from truewheel.analysis.dominators import immediate_dominators
from truewheel.analysis.scan import scan
from truewheel.analysis.survey import Survey, host_search, survey, survey_library, symbol_warnings, unresolved_libraries
from truewheel.analysis.targeting import settings_for_file
from truewheel.binary import debug_size
from truewheel.binary.image import Detail
from truewheel.commands.repair.mending import input_findings
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import Finding, new_finding, raise_errors, weighed_for_repair
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.base import HostSearch
from truewheel.provenance.owners import find_owners
from truewheel.provenance.sbom import recorded_owners
from truewheel.results import Dependency
from truewheel.results.show import Library, Share, ShowResult
from truewheel.util.files import read_chunks
from truewheel.util.limits import MIB
from truewheel.util.parallel import run_in_order
from truewheel.wheel import codec
from truewheel.wheel.archive import Member
from truewheel.wheel.wheelfile import Wheel, open_for_repair

_CHUNK_BYTES = 4 << 20
# Hashing would double the time for a large wheel, so above this unpacked size only RECORD's sizes are compared.
_HASHED_UP_TO = 16 * MIB


def show(path: Path, settings: Settings, *, detailed: bool = False, uses_system_folders: bool = True) -> ShowResult:
    """Describe a wheel or a bare library. `detailed` adds what takes time: owners, compressed sizes and all hashes."""
    settings = settings_for_file(path, settings)
    host = host_search(settings, uses_system_folders=uses_system_folders)
    if path.suffix == ".whl" or (path.exists() and not path.is_file()):
        rewrites_record = bool(settings.rewrite_record)
        with open_for_repair(path, rewrites_record=rewrites_record) as wheel:
            hashes = detailed or sum(member.file_size for member in wheel.archive.members.values()) <= _HASHED_UP_TO
            scanned = scan(wheel, settings, verify=hashes, detail=Detail.SYMBOLS)
            found = scanned.findings if hashes else (*scanned.findings, *_size_mismatches(wheel))
            findings = input_findings(wheel, found, rewrites_record=rewrites_record)
            raise_errors(finding for finding in findings if finding.code != "record")
            if scanned.nodes:
                surveyed = survey(str(path), scanned.nodes, wheel, settings, host)
                result = _with_backport(path, surveyed, wheel, settings, host, detailed)
            else:
                result = _pure_result(path, wheel)
            debug_bytes = result.debug_size + sum(scanned.debug_sizes.values())
            return replace(result, findings=(*findings, *result.findings), debug_size=debug_bytes)
    return _with_backport(path, survey_library(path, settings, host), None, settings, host, detailed)


def _with_backport(
    path: Path, surveyed: Survey, wheel: Wheel | None, settings: Settings, host: HostSearch, detailed: bool
) -> ShowResult:
    """Describe a survey as a repair with these settings would have it, and say how low a backport could go."""
    planned = with_backport(surveyed, settings, host)
    result = _result(path, planned, wheel, settings, detailed)
    return replace(result, backport=planned.backport, backport_reach=backport_reach(surveyed, settings, host))


def _size_mismatches(wheel: Wheel) -> Iterator[Finding]:
    """Report the rows of RECORD whose file is absent or has another size, which needs no member to be read."""
    for name, row in wheel.record().items():
        if member := wheel.archive.members.get(name):
            if row.hash and row.size not in ("", str(member.file_size)) and name != f"{wheel.dist_info}/RECORD":
                yield new_finding("record", name, "does not match its size in RECORD")
        elif not name.endswith("/"):
            yield new_finding("record", name, "is listed in RECORD but is not in the wheel")


def _pure_result(path: Path, wheel: Wheel) -> ShowResult:
    """Describe a wheel that holds no native code."""
    return ShowResult(
        path=path,
        system=None,
        claimed_tags=wheel.name.platforms,
        tags=("any",),
        reasons=(),
        roots=(),
        libraries=(),
        shares=tuple(_shares(wheel, [])),
        findings=(),
    )


def _result(path: Path, surveyed: Survey, wheel: Wheel | None, settings: Settings, detailed: bool) -> ShowResult:
    """Describe a survey. `wheel` is None for a bare library."""
    graph, verdict = surveyed.graph, surveyed.verdict
    findings = [*unresolved_libraries(surveyed, settings.provided_by), *surveyed.findings, *symbol_warnings(surveyed)]
    findings += weighed_for_repair(
        new_finding("false-tag", path.name, f"claims {claim.tag}, which is false: {claim.cause}", claim.hint)
        for claim in verdict.false_claims
    )
    outside = [node for node in graph.links if not node.in_wheel]
    compressed = {
        node: wheel.archive.members[node.location].compress_size for node in graph.links if wheel and node.in_wheel
    }
    owners: dict[Node, Component] = {}
    if detailed:
        jobs = ((min(node.size, codec.WHOLE_FILE_BYTES), partial(_compressed_size, node)) for node in outside)
        compressed |= zip(outside, run_in_order(jobs, settings.jobs), strict=True)
        recorded = recorded_owners(wheel) if wheel else {}
        owners = find_owners(outside, settings)
        owners |= {node: recorded[node.location] for node in graph.links if node.location in recorded}
    savings = _savings(graph, compressed)
    libraries = tuple(
        Library(
            name=node.name,
            location=node.location,
            in_wheel=node.in_wheel,
            architectures=tuple(image.arch for image in node.images),
            size=node.size,
            needs=tuple(dict.fromkeys(map(_dependency, links))),
            chain=graph.chain(node),
            saving=savings[node],
            compressed_size=compressed.get(node),
            owner=f"{owners[node].name} {owners[node].version}".strip() if node in owners else None,
            license=(owners[node].license or None) if node in owners else None,
        )
        for node, links in graph.links.items()
    )
    return ShowResult(
        path=path,
        system=surveyed.platform.target.system.name,
        claimed_tags=wheel.name.platforms if wheel else (),
        tags=surveyed.known_tags,
        reasons=verdict.reasons,
        roots=tuple(root.location for root in graph.roots),
        libraries=libraries,
        shares=tuple(_shares(wheel, list(graph.links))),
        findings=tuple(findings),
        debug_size=sum(debug_size(node.read()) for node in outside),
    )


def _compressed_size(node: Node) -> int:
    chunks = read_chunks(node.location, _CHUNK_BYTES) if node.content is None else [node.content]
    return sum(len(codec.compress(chunk)) for chunk in chunks)


def _savings(graph: Graph, compressed: Mapping[Node, int]) -> dict[Node, Share]:
    """Return what dropping each binary would save: itself, and the libraries that only it leads to."""
    totals = {node: Share(node.name, 1, node.size, compressed.get(node)) for node in graph.links}
    for node, user in reversed(immediate_dominators(graph).items()):
        if user:
            own, part = totals[user], totals[node]
            packed = None if own.compressed is None or part.compressed is None else own.compressed + part.compressed
            totals[user] = Share(own.what, own.files + part.files, own.size + part.size, packed)
    return totals


def _dependency(link: Link) -> Dependency:
    location = None
    if link.target:
        location = link.target.location
    elif link.provider:
        location = link.provider.distribution
    return Dependency(link.need.name, link.kind, location)


def _shares(wheel: Wheel | None, nodes: Sequence[Node]) -> Iterator[Share]:
    """Yield the wheel's bytes by kind of file, largest first, and then those of the libraries outside it."""
    if wheel:
        binaries = {node.location: node for node in nodes if node.in_wheel}
        groups: dict[str, list[Member]] = {}
        for name, member in wheel.archive.members.items():
            groups.setdefault(_category(wheel, name, binaries.get(name)), []).append(member)
        shares = []
        for category, members in groups.items():
            size = sum(member.file_size for member in members)
            compressed = sum(member.compress_size for member in members)
            shares.append(Share(category, len(members), size, compressed))
        yield from sorted(shares, key=lambda share: -share.size)
    if outside := [node.size for node in nodes if not node.in_wheel]:
        yield Share("libraries to bundle" if wheel else "libraries", len(outside), sum(outside), compressed=None)


def _category(wheel: Wheel, name: str, node: Node | None) -> str:
    if node and node.is_extension:
        return "extensions"
    if node:
        return "programs" if node.is_program else "libraries"
    if name.startswith(f"{wheel.dist_info}/"):
        return "metadata"
    return "Python code" if name.endswith((".py", ".pyi", ".pyc")) else "other files"
