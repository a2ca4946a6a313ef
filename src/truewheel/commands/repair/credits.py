"""The part of a plan that credits third parties: licence files and the SBOM."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truewheel.config import Settings
from truewheel.config.component import Component, WrappedComponent
from truewheel.errors import Finding
from truewheel.platforms.base import Placement
from truewheel.provenance.licenses import license_files, license_findings
from truewheel.provenance.owners import find_owners, with_declared_texts
from truewheel.provenance.sbom import Sbom
from truewheel.results import Backport
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


class Credits(NamedTuple):
    """The licence files and SBOMs to add to a wheel, and the findings about them."""

    files: Mapping[str, bytes]  # By path in .dist-info.
    sboms: Mapping[str, Sbom]  # By member.
    findings: tuple[Finding, ...]


def plan_credits(
    wheel: Wheel,
    placements: Sequence[Placement],
    settings: Settings,
    linked: Sequence[Component],
    backport: Backport | None,
) -> Credits:
    """Find the owners of the bundled libraries, and plan the credits for those and for the `linked` components."""
    bundled = {placement.place: placement for placement in placements if not placement.node.in_wheel}
    if not bundled and not linked and not backport:
        return Credits(files={}, sboms={}, findings=())
    nodes = list(dict.fromkeys(placement.node for placement in bundled.values()))
    found = find_owners(nodes, settings)
    known_owners = {node: with_declared_texts(owner, settings.licenses) for node, owner in found.items()}
    linked = [with_declared_texts(component, settings.licenses) for component in linked]
    owners = {node: known_owners.get(node) for node in nodes}
    parts = (part for owner in (*known_owners.values(), *linked) for part in owner.flattened())
    by_release = {(part.name, part.version, part.purl, part.texts): part for part in parts}
    components = [by_release[release] for release in sorted(by_release)]

    members = {place: places.member_for(place, wheel.data_folder) for place in bundled}
    needs: dict[str, list[str]] = {}
    for placement in placements:
        targets = [members[target] for _, target in placement.links if target in members]
        # What the wheel's own binaries need is listed under "", which stands for the wheel.
        needs.setdefault(members.get(placement.place, ""), []).extend(targets)
    files = {members[place]: owners[placement.node] for place, placement in bundled.items()}
    files |= {owner.member: owner for owner in linked if isinstance(owner, WrappedComponent)}
    sbom = Sbom(wheel.name.distribution, wheel.name.version, files, needs, linked, backport)
    sboms = {_unused_sbom_name(wheel): sbom}
    texts = license_files(wheel, components, keeps_version=bool(settings.keep_metadata_version))
    return Credits(texts, sboms, tuple(license_findings(wheel, owners, components)))


def _unused_sbom_name(wheel: Wheel) -> str:
    """Return a member name that is not taken, since an earlier repair's SBOM stays true of what it bundled."""
    name, number = f"{wheel.dist_info}/sboms/truewheel.cdx.json", 1
    while name in wheel.archive.members:
        number += 1
        name = f"{wheel.dist_info}/sboms/truewheel-{number}.cdx.json"
    return name
