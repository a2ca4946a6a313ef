"""The edits that make each Mach-O file find its libraries from its final place, by itself."""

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
    edits: dict[str, Edit] = {}
    findings: list[Finding] = []
    serving = serving_externals({p.node: [link for link, _ in p.links] for p in placements})
    for placement in placements:
        slices = {}
        for image in map(as_macho, placement.node.images):
            stray = stray_rpaths(image, placement.node in serving)
            edit = _fitted(_edit(placement, image, distribution, stray), image)
            if edit != SliceEdit() or needs_signing(image):
                slices[image.arch] = edit
                findings += _remarks(placement, image, edit, stray)
        findings += _link_remarks(placement)
        if slices:
            is_bundled = not placement.node.in_wheel
            edits[placement.place] = MachOEdit(
                posixpath.basename(placement.place), slices, drop_other_slices=is_bundled
            )
    return Relinked(edits, findings=tuple(dict.fromkeys(findings)))


def needs_signing(image: MachOImage) -> bool:
    return image.signature == "invalid" or (image.signature == "none" and image.arch == "arm64")


def serving_externals(links: Mapping[Node, Sequence[Link]]) -> set[Node]:
    """The files whose absolute rpaths may be the only way to an external library: its users, and theirs in turn."""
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


def stray_rpaths(image: MachOImage, serves_external: bool) -> list[str]:
    """Entries that name the build machine's folders, or depend on the current one."""
    return [
        entry
        for entry in dict.fromkeys(image.rpaths)
        if not (
            search.is_relative_to_a_binary(entry) or search.is_system(entry) or (serves_external and entry[:1] == "/")
        )
    ]


def _edit(placement: Placement, image: MachOImage, distribution: str, stray: Sequence[str]) -> SliceEdit:
    links = [(link, target) for link, target in placement.links if link.arch == image.arch]
    folder = posixpath.dirname(placement.place)
    rpaths = [kept for entry in image.rpaths if entry not in stray and (kept := _kept(placement, entry))]
    rpaths += [LOADER_PATH + places.route(folder, target) for target in placement.run_time_folders]
    # dyld refuses an image that has an rpath twice.
    new_rpaths = tuple(dict.fromkeys(rpaths))

    renames: dict[str, str] = {}
    taken = {need.name for need in image.needs}
    alone = ((placement.node, image),)
    for link, target in links:
        if target and (placement.is_copy or target not in search.in_wheel(link.need.name, alone)):
            route = places.route(folder, target)
            # It refuses a dependency that is listed twice too, so another name for one file is spelled apart.
            while LOADER_PATH + route in taken - {link.need.name}:
                route = f"/.{route}"
            taken.add(renames.setdefault(link.need.name, LOADER_PATH + route))
    # The id must not be one that another wheel's @rpath request could match.
    new_id = (
        f"/{distribution}.dylibs/{posixpath.basename(placement.place)}" if placement.is_copy and image.soname else None
    )
    return SliceEdit(new_id, renames, None if new_rpaths == image.rpaths else new_rpaths)


def _kept(placement: Placement, entry: str) -> str | None:
    if not search.is_relative_to_a_binary(entry):
        return entry
    anchor, slash, rest = entry.partition("/")
    route = placement.rebased(slash + rest)
    return None if route is None else anchor + route


def _fitted(edit: SliceEdit, image: MachOImage) -> SliceEdit:
    """Nothing is looked up by a bundled library's id, so that is what can be shortened."""
    if edit.install_name and edit.shortfall(image.commands, image.command_room):
        return replace(edit, install_name="/_")
    return edit


def _remarks(placement: Placement, image: MachOImage, edit: SliceEdit, stray: Sequence[str]) -> Iterator[Finding]:
    file = placement.node.location
    if shortfall := edit.shortfall(image.commands, image.command_room):
        cause = f"has no room in its {image.arch} header for the new library paths: {shortfall} bytes are lacking"
        yield new_finding("cannot-edit", file, cause, "Link it again with -Wl,-headerpad_max_install_names.")
    if image.signature == "certificate":
        cause = "was signed with a certificate; the edit voids that, so it now has an ad-hoc signature"
        yield new_finding(
            "signature", file, cause, "If it must be signed, sign it after the repair.", severity="warning"
        )
    elif image.signature == "invalid":
        yield new_finding("signature", file, "had an invalid signature, and now has a valid ad-hoc one")
    if placement.node.in_wheel and stray:
        yield new_finding("stray-rpath", file, f"no longer searches {listed_paths(stray)}", severity="note")


def python_links(node: Node, links: Iterable[Link]) -> Iterator[Finding]:
    for link in links:
        if link.kind == "interpreter" and node.is_program:
            cause = f"is a program that links {link.need.name}, which users may not have there"
            yield new_finding(
                "libpython", node.location, cause, Hint("If they must have it, say so with ", EXTERNAL, ".")
            )
        elif link.kind == "interpreter":
            cause = f"links {link.need.name}, which would load a second Python; Mach-O cannot drop a dependency"
            hint = "Link it with -undefined dynamic_lookup instead, to take the running interpreter's symbols."
            yield new_finding("libpython", node.location, cause, hint)


def _link_remarks(placement: Placement) -> Iterator[Finding]:
    yield from python_links(placement.node, (link for link, _ in placement.links))
    for link, _ in placement.links:
        if link.kind == "host" and (framework := search.framework_part(link.need.name)):
            name = framework.partition("/")[0]
            yield new_finding("framework", name, "is bundled as its library alone, without its resources")
