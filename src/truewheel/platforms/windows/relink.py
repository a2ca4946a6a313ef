"""Plans the import renames and the package hooks (see hook.py) that let each Windows binary find its DLLs."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from truewheel.binary.pe.editor import PeEdit
from truewheel.errors import Finding, FormatError, new_finding, problem
from truewheel.graph import Link
from truewheel.platforms.base import Edit, Placement, Relinked
from truewheel.platforms.windows.dlls import PLAIN_LOADS, as_pe, imports_any, is_only_forwarded_to, private_assemblies
from truewheel.platforms.windows.hook import Hook, read_hook, with_hook
from truewheel.platforms.windows.packages import Packages
from truewheel.platforms.windows.plugins import Plugins, can_open_dlls
from truewheel.wheel import places
from truewheel.wheel.python_code import PythonCode


@dataclass
class _Wanted:
    """What a hook must do, as places."""

    folders: set[str] = field(default_factory=set)
    preloaded: set[str] = field(default_factory=set)
    on_path: set[str] = field(default_factory=set)

    def as_hook(self, module: str) -> Hook:
        """Return the hook that does this from the file at the place `module`."""

        def from_module(wanted: set[str]) -> tuple[str, ...]:
            routes = (places.route(posixpath.dirname(module), place) for place in wanted if places.in_site(place))
            return tuple(f".{route}".removeprefix("./") for route in routes)

        return Hook(from_module(self.folders), from_module(self.preloaded), from_module(self.on_path))


def relink(placements: Sequence[Placement], packages: Packages, python_code: PythonCode) -> Relinked:
    """Return the edit for each binary that needs one, and the new source of each module that gets a hook."""
    placements = _with_nearest_copies(placements, packages)
    by_place = {placement.place: placement for placement in placements}
    by_hook: dict[str | None, list[Placement]] = {}
    for root in placements:
        if not root.is_copy:
            by_hook.setdefault(packages.hook_for(root.place), []).append(root)
    is_standalone = packages.plugins.is_standalone
    unhooked = [root for root in by_hook.pop(None, ()) if root.node.is_extension or is_standalone(root.node)]
    hooks = {module: _for_python(roots, by_place).as_hook(module) for module, roots in by_hook.items() if module}

    # Any of the wheel's modules can open a DLL by its path, without importing the package that holds it.
    opened = _for_opening(by_place, packages)
    if not hooks:
        opened.preloaded.update(place for root in unhooked for place in root.included)
    # These have no hook of their own. No other has a path out of site-packages, so they load the copies inside.
    outside = [root for root in unhooked if not (root.node.is_extension and places.in_site(root.place))]
    outside += [by_place[target] for *_, target in _closure(outside, by_place) if target in by_place]
    opened_natively = {posixpath.basename(place) for one in outside if _loads_plainly(one) for place in one.included}
    named = _opened_by_name(placements, python_code, opened_natively)
    below = _for_python([by_place[place] for place in named if place in by_place], by_place)
    opened.preloaded.update(named, below.preloaded)
    opened.folders.update(below.folders)
    if opened != _Wanted():
        for module in packages.python.entry_modules:
            hooks[module] = _merged(hooks.get(module, Hook()), opened.as_hook(module))

    for_plugins = _plugins_dlls_beside(unhooked, by_place, packages.plugins)
    findings = [
        _no_hook_finding(root)
        for root in unhooked
        if opened.on_path and root.node.is_extension and _loads_plainly(root) and not for_plugins.get(root.place)
    ]
    for root, _, link, target in _closure(unhooked, by_place):
        if link.provider:
            findings.append(_no_package_finding(root, link.provider.distribution, target))
        elif (
            not places.in_site(target) and link.kind == "host" and (opener := packages.plugins.plain_opener(root.node))
        ):
            findings.append(_no_route_finding(root, opener))

    findings += _parted_from_assemblies(placements)
    findings += _preloaded_namesakes(hooks, by_place, packages)

    is_opened_natively = any(can_open_dlls(one.node) for one in placements)
    extensions = [root for root in unhooked if root.node.is_extension and is_opened_natively]
    new_imports = {
        root.place: dict(_imports_of(root, [*root.included, *for_plugins.get(root.place, ())], by_place))
        for root in extensions
    }
    plugins = [root for root in placements if not root.is_copy and _is_opened_with_flags(root, packages)]
    edits, edit_findings = _edits(placements, _delay_loads([*unhooked, *plugins], by_place), new_imports)
    return Relinked(edits, dict(_hooked_sources(hooks, packages)), (*dict.fromkeys(findings), *edit_findings))


def _with_nearest_copies(placements: Sequence[Placement], packages: Packages) -> list[Placement]:
    """Lead each link to the copy beside its user, where an earlier repair made several, as that repair did."""
    bundled = {one.place for one in placements if not one.is_copy and packages.plugins.is_bundled(one.node)}

    def nearest(user: Placement, target: str | None) -> str | None:
        beside = f"{posixpath.dirname(user.place)}/{posixpath.basename(target or '')}"
        return beside if target in bundled and beside in bundled else target

    return [one._replace(links=tuple((link, nearest(one, target)) for link, target in one.links)) for one in placements]


def _closure(
    roots: Sequence[Placement], by_place: Mapping[str, Placement]
) -> Iterator[tuple[Placement, Placement, Link, str]]:
    """Yield (root, user, link, place) for each link that loading `roots` can lead to, and whose DLL has a place.

    A link comes for at most two roots, which lie in different folders. One of those is not its DLL's folder, if any is.
    """
    queue = [(root, place) for root in roots for place in (root.place, *root.included)]
    root_folders: dict[str, set[str]] = {}
    for root, place in queue:
        folders, folder = root_folders.setdefault(place, set()), posixpath.dirname(root.place)
        if place not in by_place or folder in folders or len(folders) > 1:
            continue
        folders.add(folder)
        for link, target in by_place[place].links:
            if target:
                yield root, by_place[place], link, target
                queue.append((root, target))


def _is_opened_with_flags(root: Placement, packages: Packages) -> bool:
    """Return whether a program may open a plugin with LoadLibraryEx, whose flags do not carry over to a delay-load."""
    program = packages.plugins.nearest_program(root.node)
    return program is not None and not program.is_plain


def _delay_loads(roots: Sequence[Placement], by_place: Mapping[str, Placement]) -> dict[str, set[str]]:
    """Return, by place, the delay-loaded DLLs to make ordinary imports, for `roots` before which no hook runs."""
    names: dict[str, set[str]] = {}
    for _, user, link, _ in _closure(roots, by_place):
        if link.need.delayed and not _is_imported_too(link, user) and _is_served(link, user):
            names.setdefault(user.place, set()).add(link.need.name.lower())
    return names


def _for_python(roots: Sequence[Placement], by_place: Mapping[str, Placement]) -> _Wanted:
    """Return what a hook must do for `roots` to load in Python's way, which searches their folder and added ones."""
    wanted = _Wanted()
    for root in roots:
        wanted.folders.update(root.run_time_folders)
        wanted.preloaded.update(root.included)
    for _, user, link, target in _closure(roots, by_place):
        # A delay-load, and GetProcAddress on a forwarded export, search as a plain LoadLibrary does.
        if link.need.delayed or is_only_forwarded_to(link.need, user.node.images[0]):
            wanted.preloaded.add(target)
    # The hook opens each preloaded DLL by its path, which makes that a root too.
    preloaded = [by_place[place] for place in sorted(wanted.preloaded) if place in by_place]
    for root, _, _, target in _closure([*roots, *preloaded], by_place):
        if posixpath.dirname(target) != posixpath.dirname(root.place):
            wanted.folders.add(posixpath.dirname(target))
    return wanted


def _for_opening(by_place: Mapping[str, Placement], packages: Packages) -> _Wanted:
    """Return what a hook must do for the DLLs that code may open by their paths, in whatever way.

    A plain LoadLibrary searches neither added folders nor the DLL's own. The build machine served it through PATH.
    """
    own = [root for root in by_place.values() if not root.is_copy and _has_targets(root)]
    standalone = [root for root in own if packages.plugins.is_standalone(root.node)]
    wanted = _for_python([root for root in standalone if packages.hook_for(root.place)], by_place)
    roots = [root for root in own if not (root.node.is_extension or root.node.is_program)]
    if roots and packages.python.opens_plainly:
        # Unlike PATH, this leaves no other DLL of the name a chance.
        wanted.preloaded.update(target for root in standalone for _, target in root.links if target)
        wanted.folders.update(posixpath.dirname(target) for *_, target in _closure(standalone, by_place))
        has_plain_load = True
    else:
        roots = standalone
        has_plain_load = any(_loads_plainly(binary) for binary in by_place.values())
    for _, _, link, target in _closure(roots, by_place):
        # Code of another distribution may open it too, so what is newly linked always goes on PATH.
        if has_plain_load or link.kind != "wheel" or not link.reachable:
            wanted.on_path.add(posixpath.dirname(target))
    return wanted


def _opened_by_name(placements: Sequence[Placement], python_code: PythonCode, also: Set[str]) -> list[str]:
    """Return one place in site-packages for each DLL that Python code may open by its bare name, or that `also` names.

    The other included DLLs come with them, since those may go on to open them.
    """
    by_name: dict[str, str] = {}
    for placement in placements:
        name = posixpath.basename(placement.place)
        if placement.is_copy and name == placement.node.name and places.in_site(placement.place):
            by_name.setdefault(name, placement.place)
    named = {by_name[name] for name in by_name if name in also or python_code.openers_by_name(name)}
    included = {place for placement in placements if placement.place in named for place in placement.included}
    return sorted(named | included)


def _plugins_dlls_beside(
    roots: Sequence[Placement], by_place: Mapping[str, Placement], plugins: Plugins
) -> dict[str, list[str]]:
    """Return the copies beside each early host of the DLLs that plugins link. Once loaded, any search finds them."""
    if not roots or not (hosts := {host.node for host in plugins.early_plain_hosts}):
        return {}
    standalone = (one for one in by_place.values() if not one.is_copy and plugins.is_standalone(one.node))
    names = {posixpath.basename(target) for plugin in standalone for _, target in plugin.links if target}
    copies: dict[str, list[str]] = {}
    for place in sorted(by_place):
        if by_place[place].is_copy and posixpath.basename(place) in names:
            copies.setdefault(posixpath.dirname(place), []).append(place)
    return {root.place: copies.get(posixpath.dirname(root.place), []) for root in roots if root.node in hosts}


def _imports_of(root: Placement, wanted: Sequence[str], by_place: Mapping[str, Placement]) -> Iterator[tuple[str, int]]:
    """Yield the name and an ordinal of each `wanted` DLL that an extension with no hook must import to have it loaded.

    A DLL that needs an external one is left out: where that is absent, the extension would no longer load.
    """
    linked = {root.place, *(target for link, target in root.links if link.need in as_pe(root.node.images[0]).imports)}
    for place in wanted:
        if place in linked or place not in by_place:
            continue
        library = by_place[place]
        below = (by_place[target] for *_, target in _closure([library], by_place) if target in by_place)
        if any(link.kind == "external" for user in (library, *below) for link, _ in user.links):
            continue
        exports = library.node.exports(library.node.images[0].arch) or ()
        if ordinals := [int(name[1:]) for name in exports if re.fullmatch(r"#[0-9]{1,4}", name)]:
            yield posixpath.basename(place), min(ordinals)


def _loads_plainly(placement: Placement) -> bool:
    return not placement.node.is_program and imports_any(placement.node.images[0], PLAIN_LOADS)


def _has_targets(placement: Placement) -> bool:
    return any(target for _, target in placement.links)


def _merged(one: Hook, other: Hook) -> Hook:
    return Hook(*(tuple(sorted({*mine, *theirs})) for mine, theirs in zip(one, other, strict=True)))


def _hooked_sources(hooks: Mapping[str, Hook], packages: Packages) -> Iterator[tuple[str, bytes]]:
    """Yield the place and the new source of each module whose hook changes."""
    for place, hook in sorted(hooks.items()):
        source = packages.python.source(place) or b""
        old = read_hook(source)
        new = _merged(old, hook)
        if new == old:
            continue
        try:
            yield place, with_hook(source, new)
        except FormatError as error:
            cause = f"cannot be given the code that finds the bundled DLLs: {error}"
            raise problem("cannot-edit", places.in_site_path(place), cause, "Fix the file and build again.") from None


def _is_served(link: Link, user: Placement) -> bool:
    """Return whether a DLL has all that is delay-loaded from it. If not, loading it at once could fail."""
    exports = link.target.exports(link.arch) if link.target else None
    return exports is None or as_pe(user.node.images[0]).imports.get(link.need, frozenset()) <= exports


def _is_imported_too(link: Link, user: Placement) -> bool:
    """Return whether a delay-loaded DLL is also an ordinary import of the same file."""
    return any(other.target is link.target and not other.need.delayed for other, _ in user.links)


def _edits(
    placements: Sequence[Placement], load_eagerly: Mapping[str, set[str]], new_imports: Mapping[str, Mapping[str, int]]
) -> tuple[dict[str, Edit], list[Finding]]:
    """Return the edits by place, with their findings. `load_eagerly` has the delay-loads to make ordinary imports."""
    edits: dict[str, Edit] = {}
    findings: list[Finding] = []
    for placement in placements:
        edit = _edit(placement, frozenset(load_eagerly.get(placement.place, ())), new_imports.get(placement.place, {}))
        if edit != PeEdit():
            edits[placement.place] = edit
            findings += _edit_findings(placement, edit)
    return edits, findings


def _edit(placement: Placement, load_eagerly: frozenset[str], new_imports: Mapping[str, int]) -> PeEdit:
    names = {link.need.name.lower(): posixpath.basename(target) for link, target in placement.links if target}
    return PeEdit(
        renames={old: new for old, new in names.items() if old != new.lower()},
        load_eagerly=load_eagerly,
        new_imports=new_imports,
        clear_dependent_load_flags=bool(names or new_imports) and as_pe(placement.node.images[0]).restricts_search,
    )


def _edit_findings(placement: Placement, edit: PeEdit) -> Iterator[Finding]:
    file = placement.node.location
    if as_pe(placement.node.images[0]).is_signed:
        yield new_finding("signature", file, "had an Authenticode signature; the edit voids it, so it is removed")
    if edit.clear_dependent_load_flags:
        cause = "had DependentLoadFlags, which would hide the bundled DLLs from it; they are cleared"
        yield new_finding("dependent-load-flags", file, cause, severity="note")
    for name in sorted({*edit.load_eagerly, *edit.new_imports}):
        cause = f"now loads {name} at once instead of at first use, as no package's __init__.py can load it beforehand"
        yield new_finding("delay-load", file, cause)


def _parted_from_assemblies(placements: Sequence[Placement]) -> Iterator[Finding]:
    """Report the copies of the wheel's DLLs that require a side-by-side assembly, which lies beside the original."""
    for placement in placements:
        node, folder = placement.node, posixpath.dirname(placement.place)
        if node.in_wheel and folder != node.folder and (names := private_assemblies(as_pe(node.images[0]))):
            cause = (
                f"would have to be copied to {places.in_site_path(placement.place)}, away from its assembly {names[0]}"
            )
            hint = "Put it into one regular package, or one folder, with what loads it."
            yield new_finding("unreachable", node.location, cause, hint)


def _preloaded_namesakes(
    hooks: Mapping[str, Hook], by_place: Mapping[str, Placement], packages: Packages
) -> Iterator[Finding]:
    """Report the wheel's DLLs that a hook would load early, and that would then answer for a different one."""
    preloaded = [places.follow(posixpath.dirname(module), path) for module in hooks for path in hooks[module].preloaded]
    roots = [by_place[place] for place in preloaded if place in by_place]
    early = {*preloaded, *(target for *_, target in _closure(roots, by_place))}
    by_name = {posixpath.basename(place).lower(): by_place[place].node for place in sorted(early & by_place.keys())}
    if not by_name:
        return
    plugins = packages.plugins
    own = (one for one in by_place.values() if not one.is_copy and not plugins.is_for_programs(one.node))
    in_python = [one for one in own if one.node.is_extension or plugins.is_standalone(one.node)]
    for _, user, link, target in _closure(in_python, by_place):
        first, wanted = by_name.get(posixpath.basename(target).lower()), link.target
        if first and wanted and first.in_wheel and wanted.in_wheel and packages.differ(first, wanted):
            cause = f"would be loaded on import, and {user.node.location} would then get it for {wanted.location}"
            yield new_finding("name-clash", first.location, cause, "Give each a name of its own.")


def _no_hook_finding(root: Placement) -> Finding:
    cause = (
        "calls LoadLibrary; if that is for one of the wheel's DLLs, Windows will not find the DLLs that this one needs"
    )
    hint = "Move it into a regular package, or call LoadLibraryEx with `LOAD_WITH_ALTERED_SEARCH_PATH`."
    return new_finding("unreachable-library", root.node.location, cause, hint, severity="warning")


def _no_package_finding(root: Placement, distribution: str, target: str) -> Finding:
    cause = f"needs {posixpath.basename(target)} from {distribution}, and no __init__.py runs first to add its folder"
    return new_finding("unreachable", root.node.location, cause, "Move it into a regular package.")


def _no_route_finding(root: Placement, opener: str) -> Finding:
    cause = (
        f"is opened by {places.in_site_path(opener)} with `winmode=0`, which finds the DLLs that it needs only through "
        "PATH, and no package can put a folder outside site-packages on that"
    )
    return new_finding("unreachable", root.node.location, cause, "Leave out `winmode`, or move it into a package.")
