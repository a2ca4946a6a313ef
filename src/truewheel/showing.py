"""show: the graph and the verdict as plain data."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from truewheel.binary.image import Detail
from truewheel.config import Settings
from truewheel.errors import Finding, problem, raise_errors
from truewheel.graph import Link, Node
from truewheel.resolver import host_node
from truewheel.results import Dependency, Library, Share, ShowResult
from truewheel.scan import scan
from truewheel.survey import Survey, survey, unresolved
from truewheel.wheel.wheelfile import Wheel, open_wheel


def show(path: Path, settings: Settings) -> ShowResult:
    if path.suffix == ".whl" or (path.exists() and not path.is_file()):
        with open_wheel(path) as wheel:
            scanned = scan(wheel, settings, verify=False, detail=Detail.LINKS)
            raise_errors(scanned.findings)
            if not scanned.nodes:
                return ShowResult(path, None, wheel.name.platforms, ("any",), (), (), (), tuple(_shares(wheel, [])), ())
            return _result(path, survey(str(path), scanned.nodes, wheel, settings), wheel)
    node = host_node(path.name, str(path), os.path.realpath(path))
    if not node:
        hint = "Name a .whl file, a shared library or a program."
        raise problem("not-a-binary", path, "is neither a wheel nor a binary that can be loaded", hint)
    return _result(path, survey(str(path), [node], None, settings), None)


def _result(path: Path, found: Survey, wheel: Wheel | None) -> ShowResult:
    graph, verdict = found.graph, found.verdict
    findings = [*unresolved(found), *found.findings]
    findings += [
        Finding(
            "false-tag",
            "warning",
            path.name,
            f"claims {claim.tag}, which is false: {claim.cause}",
            claim.hint,
        )
        for claim in verdict.false_claims
    ]
    libraries = tuple(
        Library(
            name=node.name,
            location=node.location,
            in_wheel=node.place is not None,
            architectures=tuple(image.arch for image in node.images),
            size=node.size,
            needs=tuple(dict.fromkeys(map(_dependency, links))),
        )
        for node, links in graph.links.items()
    )
    # A library that was not found might need anything.
    is_known = not any(graph.all_links("missing"))
    return ShowResult(
        path=path,
        system=graph.roots[0].images[0].system,
        claimed_tags=wheel.name.platforms if wheel else (),
        tags=verdict.tags if is_known else (),
        reasons=verdict.reasons,
        roots=tuple(root.location for root in graph.roots),
        libraries=libraries,
        shares=tuple(_shares(wheel, list(graph.links))),
        findings=tuple(findings),
    )


def _dependency(link: Link) -> Dependency:
    location = link.target.location if link.target else link.provider.distribution if link.provider else None
    return Dependency(link.need.name, link.kind, location)


def _shares(wheel: Wheel | None, nodes: Sequence[Node]) -> Iterator[Share]:
    if wheel:
        binaries = {node.location: node for node in nodes if node.place}
        groups: dict[str, list[tuple[int, int]]] = {}
        for name, member in wheel.archive.members.items():
            what = _category(wheel, name, binaries.get(name))
            groups.setdefault(what, []).append((member.file_size, member.compress_size))
        shares = (Share(what, len(sizes), *map(sum, zip(*sizes, strict=True))) for what, sizes in groups.items())
        yield from sorted(shares, key=lambda share: -share.size)
    if outside := [node.size for node in nodes if not node.place]:
        yield Share("libraries to bundle" if wheel else "libraries", len(outside), sum(outside), None)


def _category(wheel: Wheel, name: str, node: Node | None) -> str:
    if node:
        return "extensions" if node.is_extension else "programs" if node.is_program else "libraries"
    if name.startswith(f"{wheel.dist_info}/"):
        return "metadata"
    return "Python code" if name.endswith((".py", ".pyi", ".pyc")) else "other files"
