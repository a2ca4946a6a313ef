"""Plans the edits that make each ELF file find its libraries from its final place, with no inherited run path."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from truewheel.binary.elf.alias import ElfAlias
from truewheel.binary.elf.editor import ElfEdit
from truewheel.binary.elf.reader import ElfImage
from truewheel.errors import Finding, new_finding, problem
from truewheel.graph import Node
from truewheel.platforms.auditing import listed_paths, opens_libraries
from truewheel.platforms.base import Edit, Placement, Relinked
from truewheel.platforms.linux.libc import Libc, as_elf
from truewheel.platforms.linux.preload import included_with_needs, preloading_sources, without_preloader
from truewheel.platforms.linux.search import after_origin, is_ignored_run_path
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_ANY_SYMBOL = re.compile("")
# The mangled names of variables in `std` and `__gnu_cxx`, of the static ones of their functions, and of their guards.
_CXX_RUNTIME_SYMBOL = re.compile(r"_Z(GV)?Z?N?K?(S[tabsiod]|9__gnu_cxx)")
# The same, and the `id` of any class. A facet's is numbered by whichever runtime uses it first.
_CXX_RUNTIME_SYMBOL_OR_ID = re.compile(rf"{_CXX_RUNTIME_SYMBOL.pattern}|_Z(GV)?N.*2idE$")
_NUMBERS_A_FACET = "_ZNKSt6locale2id5_M_idEv"


def relink(placements: Sequence[Placement], libc: Libc, wheel: Wheel, backport: Mapping[Node, ElfEdit]) -> Relinked:
    """Return the edit for each file that needs one, with findings about what the edits change.

    `backport` has the changes to symbols and features that go into the same edits.
    """
    edits: dict[str, Edit] = {}
    findings: list[Finding] = []
    has_private_runtime = libc == "glibc" and any(one.is_copy and is_cxx_runtime(one.node) for one in placements)
    linking_included = without_preloader(placements, wheel) if libc == "musl" else set()
    # musl's `dlopen` searches the program's run path, whichever file calls it.
    is_opened_for_all = libc == "musl" and any(opens_libraries(placement.node) for placement in placements)
    for placement in placements:
        if placement.alias_of:
            folder, name = posixpath.split(placement.place)
            target_folder, target = posixpath.split(placement.alias_of)
            edits[placement.place] = ElfAlias(name, target, _route_from_origin(placement, folder, target_folder))
            continue
        image = as_elf(placement.node.images[0])
        edit = _edit(placement, image, libc, is_opened_for_all or opens_libraries(placement.node))
        if placement.node in linking_included:
            linked = {posixpath.basename(target or link.need.name) for link, target in placement.links}
            edit = replace(
                edit,
                additions=tuple(name for name in map(posixpath.basename, placement.included) if name not in linked),
            )
        # glibc shares a unique symbol among all the libraries of a process, so two C++ runtimes would mix their state.
        if has_private_runtime and image.has_unique_symbols:
            edit = replace(edit, demoted=_runtime_state(placement.node, image))
        if edit != ElfEdit():
            findings += _edit_findings(placement, image, edit)
        if own := backport.get(placement.node):
            additions = tuple(edit.renames.get(name, name) for name in own.additions)
            edit = replace(edit, additions=additions, rebinding=own.rebinding, removed_features=own.removed_features)
        if edit != ElfEdit():
            edits[placement.place] = edit
    required = included_with_needs(placements) if linking_included else ()
    return Relinked(edits, dict(preloading_sources(placements, wheel)), tuple(findings), required)


def is_cxx_runtime(node: Node) -> bool:
    """Return whether a library is GCC's libstdc++."""
    return node.name.startswith("libstdc++.so")


def _runtime_state(node: Node, image: ElfImage) -> re.Pattern[str]:
    """Return a pattern for a file's symbols that must not be shared with the users of another C++ runtime."""
    if is_cxx_runtime(node):
        return _ANY_SYMBOL
    return _CXX_RUNTIME_SYMBOL_OR_ID if _NUMBERS_A_FACET in image.imports else _CXX_RUNTIME_SYMBOL


def stray_entries(image: ElfImage) -> list[str]:
    """Return the run path entries that name the build machine's folders, or depend on the current one."""
    entries = (*(image.rpath or ()), *(image.runpath or ()))
    return [entry for entry in dict.fromkeys(entries) if after_origin(entry) is None]


def _edit(placement: Placement, image: ElfImage, libc: Libc, opens: bool) -> ElfEdit:
    renames = {}
    for link, target in placement.links:
        name = posixpath.basename(target or link.need.name)
        if name != link.need.name and link.kind != "interpreter":
            renames[link.need.name] = name
    file_name = posixpath.basename(placement.place)
    return ElfEdit(
        soname=file_name if file_name != placement.node.name else None,
        renames=renames,
        removals=frozenset(link.need.name for link, _ in placement.links if link.kind == "interpreter"),
        rpath=_new_rpath(placement, image, libc, opens),
        clear_executable_stack=image.executable_stack and not image.is_program,
    )


def _new_rpath(placement: Placement, image: ElfImage, libc: Libc, opens: bool) -> tuple[str, ...] | None:
    """Return the file's new run path, or None if the old one can stay. `opens` tells that `dlopen` will use it.

    A new one is written as an RPATH, which LD_LIBRARY_PATH cannot override.
    """
    old = image.runpath if image.runpath is not None else (image.rpath or ())
    folder = posixpath.dirname(placement.place)
    entries = []
    for entry in old:
        if not is_ignored_run_path((entry,), libc) and (rebased := _rebased_entry(placement, entry)):
            entries.append(rebased)
    routes = [after_origin(entry) or "" for entry in entries]
    reached = {places.follow(folder, route) for route in routes if not places.detours(folder, route)}
    linked = [posixpath.dirname(target) for _, target in placement.links if target]
    # A program with a payload has little room for an edit, so it gets none that it has no use for.
    may_open = opens if image.trailer_size else image.needs or not image.is_program
    for target in dict.fromkeys([*linked, *placement.run_time_folders] if may_open else linked):
        if target not in reached:
            entries.append(_route_from_origin(placement, folder, target))
    gives_way = image.runpath is not None and linked and libc == "glibc"
    return None if tuple(entries) == old and not stray_entries(image) and not gives_way else tuple(entries)


def _route_from_origin(placement: Placement, folder: str, target: str) -> str:
    route = places.route(folder, target)
    if ":" in route or "$" in route:
        cause = f"needs a library in {places.in_site_path(target)}, and a run path cannot hold `:` or `$`"
        raise problem("bad-member", placement.node.location, cause, "Rename that folder.")
    return f"$ORIGIN{route}"


def _rebased_entry(placement: Placement, entry: str) -> str | None:
    """Return a run path entry as it must read from the file's final place, or None to drop it.

    Entries that start at $ORIGIN are the author's own, so they go on leading where they led.
    """
    if (route := after_origin(entry)) is None or (rebased := placement.rebased(route)) is None:
        return None
    return entry if rebased == route else f"$ORIGIN{rebased}"


def _edit_findings(placement: Placement, image: ElfImage, edit: ElfEdit) -> Iterator[Finding]:
    file = placement.node.location
    if edit.clear_executable_stack:
        cause = "asked for an executable stack, which glibc 2.41 and later refuse to load; the flag is cleared"
        hint = "Link it with `-Wl,-z,noexecstack`. Code that does run on the stack (GCC's nested functions) will crash."
        yield new_finding("executable-stack", file, cause, hint, severity="warning")
    for name in edit.additions:
        cause = f"now loads {name} at once, since musl's `dlopen` would not find it and no package can load it first"
        yield new_finding("delay-load", file, cause)
    for name in sorted(edit.removals):
        cause = f"no longer links {name}: the interpreter provides its symbols"
        yield new_finding("libpython", file, cause, severity="note")
    if placement.node.in_wheel and (stray := stray_entries(image)):
        yield new_finding("stray-rpath", file, f"no longer searches {listed_paths(stray)}", severity="note")
