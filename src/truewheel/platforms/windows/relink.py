"""The import renames, and the package hooks, that let each Windows binary find its DLLs."""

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
    by_place = {placement.place: placement for placement in placements}
    targets = {target for placement in placements for _, target in placement.links}
    hooks: dict[str, Hook] = {}
    load_at_once: dict[str, set[str]] = {}
    findings: list[Finding] = []
    for root in (placement for placement in placements if not placement.is_copy):
        hook_place = packages.hook_for(root.place)
        closure = list(_closure(root, by_place))
        is_opened_by_path = not (root.node.is_extension or root.node.is_program or root.place in targets)
        if hook_place:
            folders, preloaded = _needs_of(root, closure, is_opened_by_path and packages.chooses_load_mode)
            # Any of the wheel's packages can open a DLL by its path, without importing the one that holds it.
            for place in {hook_place, *(packages.outermost_hooks if is_opened_by_path and folders else ())}:
                hooks[place] = _extended(hooks.get(place, Hook()), posixpath.dirname(place), folders, preloaded)
        elif root.node.is_extension or is_opened_by_path:
            for user, link, target in closure:
                if link.need.delayed and not _is_imported_too(link, user):
                    load_at_once.setdefault(user.place, set()).add(link.need.name.lower())
                if link.provider:
                    findings.append(_no_package(root, link.provider.distribution, target))

    edits: dict[str, Edit] = {}
    for placement in placements:
        edit = _edit(placement, frozenset(load_at_once.get(placement.place, ())))
        if edit != PeEdit():
            edits[placement.place] = edit
            findings += _remarks(placement, edit)
    return Relinked(edits, dict(_hooked_sources(hooks, packages)), tuple(findings))


def _closure(root: Placement, by_place: Mapping[str, Placement]) -> Iterator[tuple[Placement, Link, str]]:
    """Every link to a DLL with a place that loading `root` can lead to."""
    included = [by_place[place] for place in root.included if place != root.place]
    queue, seen = [root, *included], {root.place, *(placement.place for placement in included)}
    for user in queue:
        for link, target in user.links:
            if target:
                yield user, link, target
            if target and target in by_place and target not in seen:
                seen.add(target)
                queue.append(by_place[target])


def _needs_of(
    root: Placement, closure: Sequence[tuple[Placement, Link, str]], has_plain_search: bool
) -> tuple[set[str], set[str]]:
    """The folders to add for `root`, and the DLLs to load first, since a plain LoadLibrary ignores those folders."""
    # Python searches the folder of the file that it loads, but not for what that opens later.
    folders = {posixpath.dirname(target) for _, _, target in closure} - {posixpath.dirname(root.place)}
    preloaded = {target for user, link, target in closure if link.need.delayed or (has_plain_search and user is root)}
    return {*folders, *root.run_time_folders}, {*preloaded, *root.included}


def _extended(hook: Hook, package: str, folders: set[str], preloaded: set[str]) -> Hook:
    def from_package(wanted: set[str]) -> tuple[str, ...]:
        return tuple(f".{places.route(package, place)}".removeprefix("./") for place in wanted)

    return _merged(hook, Hook(from_package(folders), from_package(preloaded)))


def _merged(one: Hook, other: Hook) -> Hook:
    return Hook(*(tuple(sorted({*mine, *theirs})) for mine, theirs in zip(one, other, strict=True)))


def _hooked_sources(hooks: Mapping[str, Hook], packages: Packages) -> Iterator[tuple[str, bytes]]:
    for place, hook in sorted(hooks.items()):
        source = packages.source(place) or b""
        if (old := read_hook(source)) == (new := _merged(old, hook)):
            continue
        try:
            yield place, with_hook(source, new)
        except FormatError as error:
            cause = f"cannot take the lines that find the bundled DLLs: {error}"
            raise problem("cannot-edit", places.in_site_path(place), cause, "Fix the file and build again.") from None


def _is_imported_too(link: Link, user: Placement) -> bool:
    return any(other.target is link.target and not other.need.delayed for other, _ in user.links)


def _edit(placement: Placement, load_at_once: frozenset[str]) -> PeEdit:
    names = {link.need.name.lower(): posixpath.basename(target) for link, target in placement.links if target}
    return PeEdit(
        renames={old: new for old, new in names.items() if old != new.lower()},
        load_at_once=load_at_once,
        clear_dependent_load_flags=bool(names) and as_pe(placement.node.images[0]).restricts_search,
    )


def _remarks(placement: Placement, edit: PeEdit) -> Iterator[Finding]:
    file = placement.node.location
    if as_pe(placement.node.images[0]).is_signed:
        yield new_finding("signature", file, "had an Authenticode signature; the edit voids it, so it is removed")
    if edit.clear_dependent_load_flags:
        cause = "had DependentLoadFlags, which would hide the bundled DLLs from it; they are cleared"
        yield new_finding("dependent-load-flags", file, cause, severity="note")
    for name in sorted(edit.load_at_once):
        cause = f"now loads {name} at once instead of at first use, as no package's __init__.py can do that for it"
        yield new_finding("delay-load", file, cause)


def _no_package(root: Placement, distribution: str, target: str) -> Finding:
    cause = f"needs {posixpath.basename(target)} from {distribution}, and no __init__.py runs first to add its folder"
    return new_finding("unreachable", root.node.location, cause, "Move it into a regular package.")
