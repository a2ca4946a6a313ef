"""The part of a plan that credits third parties: licence files and the SBOM."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import Finding
from truewheel.platforms.base import Placement
from truewheel.provenance.licenses import license_files, remarks
from truewheel.provenance.owners import find_owners
from truewheel.provenance.sbom import Sbom
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


class Credits(NamedTuple):
    files: Mapping[str, bytes]  # By path in .dist-info.
    sboms: Mapping[str, Sbom]  # By member.
    findings: tuple[Finding, ...]


def plan_credits(
    wheel: Wheel, placements: Sequence[Placement], settings: Settings, linked: Sequence[Component]
) -> Credits:
    bundled = {p.place: p for p in placements if not p.node.in_wheel}
    if not bundled and not linked:
        return Credits({}, {}, ())
    found = find_owners(list(dict.fromkeys(p.node for p in bundled.values())), settings)
    owners = {p.node: found.get(p.node) for p in bundled.values()}
    parts = (part for owner in (*found.values(), *linked) for part in owner.with_contents())
    components = sorted({(part.name, part.version): part for part in parts}.values(), key=lambda c: (c.name, c.version))

    members = {place: places.member_for(place, wheel.data_folder) for place in bundled}
    needs: dict[str, list[str]] = {}
    for placement in placements:
        targets = [members[target] for _, target in placement.links if target in members]
        needs.setdefault(members.get(placement.place, ""), []).extend(targets)
    files = {members[place]: owners[placement.node] for place, placement in bundled.items()}
    sbom = Sbom(wheel.name.distribution, wheel.name.version, files, needs, linked)
    # An earlier repair's document stays true of what it bundled.
    names = (f"{wheel.dist_info}/sboms/truewheel{f'-{n}' * (n > 1)}.cdx.json" for n in itertools.count(1))
    name = next(name for name in names if name not in wheel.archive.members)
    return Credits(license_files(wheel, components), {name: sbom}, tuple(remarks(wheel, owners, components)))
