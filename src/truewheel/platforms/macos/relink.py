"""Plans the edits that make each Mach-O file find its libraries from its final place, with no inherited rpath."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from truewheel.binary.macho.editor import MachOEdit, SliceEdit
from truewheel.binary.macho.reader import MachOImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import EXTERNAL, Hint
from truewheel.graph import Link, Node
from truewheel.platforms.auditing import listed_paths
from truewheel.platforms.base import Edit, Placement, Relinked
from truewheel.platforms.macos import search
from truewheel.platforms.macos.search import LOADER_PATH, as_macho
from truewheel.wheel import places


def relink(placements: Sequence[Placement], distribution: str) -> Relinked:
    """Return the edit for each file that needs new paths or a new signature, with findings about the changes."""
    edits: dict[str, Edit] = {}
    findings: list[Finding] = []
    external_users = leading_to_externals({p.node: [link for link, _ in p.links] for p in placements})
    for placement in placements:
        slices = {}
        for image in map(as_macho, placement.node.images):
            stray = stray_rpaths(image, placement.node in external_users)
            edit = _shortened_to_fit(_edit(placement, image, distribution, stray), image)
            if edit != SliceEdit() or needs_signing(image):
                slices[image.arch] = edit
                findings += _edit_findings(placement, image, edit, stray)
        findings += _link_findings(placement)
        if slices:
            file_name = posixpath.basename(placement.place)
            edits[placement.place] = MachOEdit(file_name, slices, drop_other_slices=not placement.node.in_wheel)
    return Relinked(edits, findings=tuple(dict.fromkeys(findings)))


def needs_signing(image: MachOImage) -> bool:
    """Return whether a slice has an invalid signature, or lacks the one that arm64 requires."""
    return image.signature == "invalid" or (image.signature == "none" and image.arch == "arm64")


def leading_to_externals(links: Mapping[Node, Sequence[Link]]) -> set[Node]:
    """Return the files that load an external library through @rpath, directly or by way of others.

    Their absolute rpaths may be the only way to that library.
    """
    users: dict[Node | None, list[Node]] = {}
    queue = []
    for node, own in links.items():
        for link in own:
            users.setdefault(link.target, []).append(node)
            if link.kind == "external" and link.need.name.startswith(search.RPATH):
                queue.append(node)
    for node in queue:
        queue += users.pop(node, [])
    return set(queue)


def stray_rpaths(image: MachOImage, leads_to_external: bool) -> list[str]:
    """Return the rpaths that name the build machine's folders, or depend on the current one."""
    stray = []
    for entry in dict.fromkeys(image.rpaths):
        may_find_external = leads_to_external and entry.startswith("/")
        if not (search.is_relative_to_a_binary(entry) or search.is_system(entry) or may_find_external):
            stray.append(entry)
    return stray


def _edit(placement: Placement, image: MachOImage, distribution: str, stray: Sequence[str]) -> SliceEdit:
    links = [(link, target) for link, target in placement.links if link.arch == image.arch]
    folder = posixpath.dirname(placement.place)
    rpaths = [kept for entry in image.rpaths if entry not in stray and (kept := _rebased_entry(placement, entry))]
    rpaths += [LOADER_PATH + places.route(folder, target) for target in placement.run_time_folders]
    # dyld refuses an image that has an rpath twice.
    new_rpaths = tuple(dict.fromkeys(rpaths))

    renames: dict[str, str] = {}
    taken = {need.name for need in image.needs}
    own_chain = ((placement.node, image),)
    for link, target in links:
        if target and (placement.is_copy or target not in search.in_wheel(link.need.name, own_chain)):
            route = places.route(folder, target)
            # dyld also refuses a dependency that is listed twice, so a second name for one file gets an extra "/.".
            while LOADER_PATH + route in taken - {link.need.name}:
                route = f"/.{route}"
            taken.add(renames.setdefault(link.need.name, LOADER_PATH + route))
    install_name = None
    if placement.is_copy and image.soname:
        # It must not be a name that another wheel's @rpath request could match.
        install_name = f"/{distribution}.dylibs/{posixpath.basename(placement.place)}"
    return SliceEdit(install_name, renames, None if new_rpaths == image.rpaths else new_rpaths)


def _rebased_entry(placement: Placement, entry: str) -> str | None:
    """Return an rpath as it must read from the file's final place, or None to drop it."""
    if not search.is_relative_to_a_binary(entry):
        return entry
    anchor, slash, rest = entry.partition("/")
    route = placement.rebased(slash + rest)
    return None if route is None else anchor + route


def _shortened_to_fit(edit: SliceEdit, image: MachOImage) -> SliceEdit:
    """Shorten a bundled library's new install name if the header has no room. Nothing is looked up by that name."""
    if edit.install_name and edit.shortfall(image.commands, image.command_room):
        return replace(edit, install_name="/_")
    return edit


def _edit_findings(placement: Placement, image: MachOImage, edit: SliceEdit, stray: Sequence[str]) -> Iterator[Finding]:
    file = placement.node.location
    if shortfall := edit.shortfall(image.commands, image.command_room):
        cause = f"has no room in its {image.arch} header for the new library paths, which need {shortfall} more bytes"
        yield new_finding("cannot-edit", file, cause, "Link it again with `-Wl,-headerpad_max_install_names`.")
    if image.signature == "certificate":
        cause = "was signed with a certificate; the edit voids that, so it now has an ad-hoc signature"
        hint = "If it must be signed, sign it after the repair."
        yield new_finding("signature", file, cause, hint, severity="warning")
    elif image.signature == "invalid":
        yield new_finding("signature", file, "had an invalid signature, and now has a valid ad-hoc one")
    if placement.node.in_wheel and stray:
        yield new_finding("stray-rpath", file, f"no longer searches {listed_paths(stray)}", severity="note")


def python_links(node: Node, links: Iterable[Link]) -> Iterator[Finding]:
    """Report each link to Python's own library."""
    for link in links:
        if link.kind == "interpreter" and node.is_program:
            cause = f"is a program that links {link.need.name}, which users may not have at that path"
            hint: str = Hint("If users' machines must provide it, say so with ", EXTERNAL, ".")
            yield new_finding("libpython", node.location, cause, hint)
        elif link.kind == "interpreter":
            cause = f"links {link.need.name}, which would load a second Python; a repair cannot remove the link"
            hint = "Link it with `-undefined dynamic_lookup` instead, to take the running interpreter's symbols."
            yield new_finding("libpython", node.location, cause, hint)


def _link_findings(placement: Placement) -> Iterator[Finding]:
    yield from python_links(placement.node, (link for link, _ in placement.links))
    for link, _ in placement.links:
        if link.kind == "host" and (framework := search.framework_part(link.need.name)):
            name = framework.partition("/")[0]
            yield new_finding("framework", name, "is bundled as its library alone, without its resources")
