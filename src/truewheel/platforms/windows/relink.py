"""Plans the import renames and the package hooks (see hook.py) that let each Windows binary find its DLLs."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from truewheel.binary.pe.editor import PeEdit
from truewheel.errors import Finding, FormatError, new_finding, problem
from truewheel.graph import Link
from truewheel.platforms.base import Edit, Placement, Relinked
from truewheel.platforms.windows.dlls import as_pe
from truewheel.platforms.windows.hook import Hook, read_hook, with_hook
from truewheel.platforms.windows.packages import Packages
from truewheel.wheel import places


def relink(placements: Sequence[Placement], packages: Packages) -> Relinked:
    """Return the edit for each binary that needs one, and the new source of each __init__.py that gets a hook."""
    by_place = {placement.place: placement for placement in placements}
    targets = {target for placement in placements for _, target in placement.links}
    hooks: dict[str, Hook] = {}
    load_eagerly: dict[str, set[str]] = {}
    findings: list[Finding] = []
    roots = [placement for placement in placements if not placement.is_copy]
    for root in roots:
        hook_place = packages.hook_for(root.place)
        closure = list(_closure(root, by_place))
        is_opened_by_path = not (root.node.is_extension or root.node.is_program or root.place in targets)
        if hook_place:
            folders, preloaded = _hook_contents(root, closure, is_opened_by_path and packages.chooses_load_mode)
            hook_places = {hook_place}
            if is_opened_by_path and folders:
                # Any of the wheel's packages can open a DLL by its path, without importing the one that holds it.
                hook_places |= packages.outermost_hooks
            for place in hook_places:
                hooks[place] = _extended(hooks.get(place, Hook()), posixpath.dirname(place), folders, preloaded)
        elif root.node.is_extension or is_opened_by_path:
            for user, link, target in closure:
                if link.need.delayed and not _is_imported_too(link, user):
                    load_eagerly.setdefault(user.place, set()).add(link.need.name.lower())
                if link.provider:
                    findings.append(_no_package_finding(root, link.provider.distribution, target))

    edits, edit_findings = _edits(placements, load_eagerly)
    return Relinked(edits, dict(_hooked_sources(hooks, packages)), (*findings, *edit_findings))


def _closure(root: Placement, by_place: Mapping[str, Placement]) -> Iterator[tuple[Placement, Link, str]]:
    """Yield each link that loading `root` can lead to and whose DLL has a place, with its user and that place."""
    included = [by_place[place] for place in root.included if place != root.place]
    queue, seen = [root, *included], {root.place, *(placement.place for placement in included)}
    for user in queue:
        for link, target in user.links:
            if target:
                yield user, link, target
            if target and target in by_place and target not in seen:
                seen.add(target)
                queue.append(by_place[target])


def _hook_contents(
    root: Placement, closure: Sequence[tuple[Placement, Link, str]], has_plain_search: bool
) -> tuple[set[str], set[str]]:
    """Return the folders that a hook must add for `root`, and the DLLs that it must load beforehand.

    A plain LoadLibrary ignores added folders, but takes a DLL that is loaded already.
    """
    # Python searches the folder of the file that it loads, but not for what that opens later.
    folders = {posixpath.dirname(target) for _, _, target in closure} - {posixpath.dirname(root.place)}
    preloaded = {target for user, link, target in closure if link.need.delayed or (has_plain_search and user is root)}
    return {*folders, *root.run_time_folders}, {*preloaded, *root.included}


def _extended(hook: Hook, package: str, folders: set[str], preloaded: set[str]) -> Hook:
    """Return `hook` with these places added, as paths from the folder `package`."""

    def from_package(wanted: set[str]) -> tuple[str, ...]:
        return tuple(f".{places.route(package, place)}".removeprefix("./") for place in wanted)

    return _merged(hook, Hook(from_package(folders), from_package(preloaded)))


def _merged(one: Hook, other: Hook) -> Hook:
    return Hook(*(tuple(sorted({*mine, *theirs})) for mine, theirs in zip(one, other, strict=True)))


def _hooked_sources(hooks: Mapping[str, Hook], packages: Packages) -> Iterator[tuple[str, bytes]]:
    """Yield the place and the new source of each __init__.py whose hook changes."""
    for place, hook in sorted(hooks.items()):
        source = packages.source(place) or b""
        old = read_hook(source)
        new = _merged(old, hook)
        if new == old:
            continue
        try:
            yield place, with_hook(source, new)
        except FormatError as error:
            cause = f"cannot be given the code that finds the bundled DLLs: {error}"
            raise problem("cannot-edit", places.in_site_path(place), cause, "Fix the file and build again.") from None


def _is_imported_too(link: Link, user: Placement) -> bool:
    """Return whether a delay-loaded DLL is also an ordinary import of the same file."""
    return any(other.target is link.target and not other.need.delayed for other, _ in user.links)


def _edits(
    placements: Sequence[Placement], load_eagerly: Mapping[str, set[str]]
) -> tuple[dict[str, Edit], list[Finding]]:
    """Return the edits by place, with their findings. `load_at_once` has the delay-loads to make ordinary imports."""
    edits: dict[str, Edit] = {}
    findings: list[Finding] = []
    for placement in placements:
        edit = _edit(placement, frozenset(load_eagerly.get(placement.place, ())))
        if edit != PeEdit():
            edits[placement.place] = edit
            findings += _edit_findings(placement, edit)
    return edits, findings


def _edit(placement: Placement, load_eagerly: frozenset[str]) -> PeEdit:
    names = {link.need.name.lower(): posixpath.basename(target) for link, target in placement.links if target}
    return PeEdit(
        renames={old: new for old, new in names.items() if old != new.lower()},
        load_eagerly=load_eagerly,
        clear_dependent_load_flags=bool(names) and as_pe(placement.node.images[0]).restricts_search,
    )


def _edit_findings(placement: Placement, edit: PeEdit) -> Iterator[Finding]:
    file = placement.node.location
    if as_pe(placement.node.images[0]).is_signed:
        yield new_finding("signature", file, "had an Authenticode signature; the edit voids it, so it is removed")
    if edit.clear_dependent_load_flags:
        cause = "had DependentLoadFlags, which would hide the bundled DLLs from it; they are cleared"
        yield new_finding("dependent-load-flags", file, cause, severity="note")
    for name in sorted(edit.load_eagerly):
        cause = f"now loads {name} at once instead of at first use, as no package's __init__.py can load it beforehand"
        yield new_finding("delay-load", file, cause)


def _no_package_finding(root: Placement, distribution: str, target: str) -> Finding:
    cause = f"needs {posixpath.basename(target)} from {distribution}, and no __init__.py runs first to add its folder"
    return new_finding("unreachable", root.node.location, cause, "Move it into a regular package.")
