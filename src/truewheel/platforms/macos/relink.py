"""Plans the edits that make each Mach-O file find its libraries from its final place, with no inherited rpath."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from truewheel.binary.macho.editor import MachOEdit, SliceEdit
from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, as_warnings, merged, new_finding
from truewheel.graph import Link, Node
from truewheel.platforms.auditing import listed_paths
from truewheel.platforms.base import Edit, Placement, Relinked
from truewheel.platforms.macos import rpaths, search
from truewheel.platforms.macos.search import LOADER_PATH, macho_images
from truewheel.platforms.macos.signing import failing_library_validation, needs_signing
from truewheel.platforms.macos.validation import Refusal, refusal_findings, refusals, repeated_needs
from truewheel.util.text import join_with_and
from truewheel.wheel import places

_SliceEdits = dict[str, SliceEdit]  # By architecture.


def relink(placements: Sequence[Placement], distribution: str) -> Relinked:
    """Return the edit for each file that needs new paths, mending or a new signature, with findings about them."""
    links = {placement.node: [link for link, _ in placement.links] for placement in placements}
    external_users, contested = rpaths.leading_to_externals(links), rpaths.contested_names(links)
    planned = [
        (placement, _slice_edits(placement, distribution, placement.node in external_users, contested))
        for placement in placements
    ]
    relaxed = _programs_to_relax(links, {placement.node for placement, slices in planned if slices})
    edits: dict[str, Edit] = {}
    findings: list[Finding] = []
    unmended: list[Refusal] = []
    for placement, slices in planned:
        node = placement.node
        # A copy from this machine keeps only the slices that have an edit.
        if node in relaxed or (slices and not node.in_wheel):
            slices = {image.arch: slices.get(image.arch, SliceEdit()) for image in node.images}
        if slices:
            edits[placement.place] = MachOEdit(posixpath.basename(placement.place), slices, not node.in_wheel)
        for image in macho_images(node):
            edit = slices.get(image.arch)
            if edit:
                findings += _edit_findings(node, image, edit, node in external_users)
            unmended += _left_for_lack_of_room(refusals(node, image, links[node]), edit or SliceEdit())
        findings += _framework_notes(placement)
    findings += as_warnings(refusal_findings(unmended))
    return Relinked(edits, findings=tuple(merged(findings)))


def _programs_to_relax(links: Mapping[Node, Sequence[Link]], edited: Collection[Node]) -> set[Node]:
    """Return the hardened programs that must be signed anew, because they would refuse a library of the new wheel."""
    relaxed = failing_library_validation(links, edited.__contains__)
    # A library that loses its team's signature may be a plugin of any program of that team.
    teams = {image.trust.team for node in edited if not node.is_program for image in macho_images(node)} - {""}
    for node in links:
        if any(
            one.is_program and one.trust.validates_libraries and one.trust.team in teams for one in macho_images(node)
        ):
            relaxed.add(node)
    return relaxed


def _slice_edits(
    placement: Placement, distribution: str, leads_to_external: bool, contested: Collection[str]
) -> _SliceEdits:
    """Return the edits of the slices that need one."""
    slices = {}
    for image in macho_images(placement.node):
        install_name = None
        if placement.is_copy and image.soname:
            # It must not be a name that another wheel's @rpath request could match.
            install_name = f"/{distribution}.dylibs/{posixpath.basename(placement.place)}"
        edit = SliceEdit(
            install_name,
            renames=_renames(placement, image, contested),
            rpaths=_new_rpaths(placement, image, leads_to_external),
            mends=frozenset(defect.mend for defect in image.defects if defect.mend),
        )
        edit = _reduced_to_fit(edit, placement, image)
        if edit != SliceEdit() or needs_signing(image):
            slices[image.arch] = edit
    return slices


def _renames(placement: Placement, image: MachOImage, contested: Collection[str]) -> dict[str, str]:
    """Return a path from the file's own folder for each need that does not lead to its library, and only to that."""
    folder, own_chain = posixpath.dirname(placement.place), ((placement.node, image),)
    repeated = set(repeated_needs(image))
    renames = {}
    for link, target in placement.links:
        name = link.need.name
        if link.arch != image.arch or not target:
            continue
        if placement.is_copy or name in contested or name in repeated or target not in search.in_wheel(name, own_chain):
            renames[name] = LOADER_PATH + places.route(folder, target)
    return renames


def _new_rpaths(placement: Placement, image: MachOImage, leads_to_external: bool) -> tuple[str, ...] | None:
    """Return the slice's rpaths, each once, or None if they stay as they are."""
    stray = set(rpaths.stray_rpaths(image, leads_to_external))
    entries = [kept for entry in image.rpaths if entry not in stray and (kept := _rebased_entry(placement, entry))]
    folder = posixpath.dirname(placement.place)
    entries += [LOADER_PATH + places.route(folder, target) for target in placement.run_time_folders]
    unique = tuple(dict.fromkeys(entries))
    return None if unique == image.rpaths else unique


def _rebased_entry(placement: Placement, entry: str) -> str | None:
    """Return an rpath as it must read from the file's final place, or None to drop it."""
    if not search.is_relative_to_a_binary(entry):
        return entry
    anchor, slash, rest = entry.partition("/")
    route = placement.rebased(slash + rest)
    return None if route is None else anchor + route


def _reduced_to_fit(edit: SliceEdit, placement: Placement, image: MachOImage) -> SliceEdit:
    """Give up, one by one, the changes that the file works without, until the rest fit in its header."""

    def is_too_long(edit: SliceEdit) -> bool:
        return edit != SliceEdit() and edit.shortfall(image.commands, image.command_room) > 0

    if edit.install_name and is_too_long(edit):
        edit = replace(edit, install_name="/_")  # Nothing is looked up by that name.
    if not placement.is_copy and is_too_long(edit):
        found = {
            link.need.name
            for link, target in placement.links
            if link.arch == image.arch and link.reachable and link.target and link.target.place == target
        }
        edit = replace(edit, renames={name: path for name, path in edit.renames.items() if name not in found})
    if is_too_long(edit):
        edit = replace(edit, mends=edit.mends - {"uuid", "libsystem"})
    return edit


def _left_for_lack_of_room(found: Iterator[Refusal], edit: SliceEdit) -> Iterator[Refusal]:
    """Yield the defects that can be mended, and that `edit` does not mend."""
    for refusal in found:
        if refusal.defect.mend:
            is_mended = refusal.defect.mend in edit.mends
        else:
            is_mended = edit.renames.keys() >= set(repeated_needs(refusal.image))
        if refusal.is_mendable and not is_mended:
            yield refusal._replace(is_mendable=False)


def _edit_findings(node: Node, image: MachOImage, edit: SliceEdit, leads_to_external: bool) -> Iterator[Finding]:
    file = node.location
    if shortfall := edit.shortfall(image.commands, image.command_room):
        cause = f"has no room in its {image.arch} header for the new library paths, which need {shortfall} more bytes"
        yield new_finding("cannot-edit", file, cause, "Link it again with `-Wl,-headerpad_max_install_names`.")
    lost = join_with_and(image.trust.privileges) if image.is_program else ""
    hint = "If it must be signed, sign it and its libraries after the repair."
    if image.signature == "certificate":
        cause = "was signed with a certificate; the repair voids that, so it now has an ad-hoc signature"
        if lost:
            cause += f", without {lost}"
        yield new_finding("signature", file, cause, hint, severity="warning")
    elif lost:
        cause = f"is signed anew without {lost}, which an ad-hoc signature cannot meet"
        yield new_finding("signature", file, cause, hint, severity="warning")
    elif image.signature == "invalid":
        yield new_finding("signature", file, "had an invalid signature, and now has a valid ad-hoc one")
    if node.in_wheel and (stray := rpaths.stray_rpaths(image, leads_to_external)):
        yield new_finding("stray-rpath", file, f"no longer searches {listed_paths(stray)}", severity="note")
    for defect in image.defects:
        if defect.mend in edit.mends:
            cause = f"{defect.description}, which dyld can refuse; the repair mends that"
            yield new_finding("dyld-refuses", file, cause, severity="note")


def _framework_notes(placement: Placement) -> Iterator[Finding]:
    for link, _ in placement.links:
        if link.kind == "host" and (framework := search.framework_part(link.need.name)):
            name = framework.partition("/")[0]
            yield new_finding("framework", name, "is bundled as its library alone, without its resources")
