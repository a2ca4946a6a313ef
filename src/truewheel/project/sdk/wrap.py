"""Puts an SDK's libraries into a wrapper's pure wheel, for one platform."""

import os
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from truewheel import loader
from truewheel.analysis.survey import host_search, survey_library
from truewheel.binary import MAGIC_SIZE, looks_like_binary, slice_of
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.config.libraries import Variant
from truewheel.config.project import Project
from truewheel.config.table import component_from
from truewheel.errors import problem
from truewheel.graph import Graph
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.host import host_target
from truewheel.project.sdk.find import STATIC_SUFFIXES, SdkLibrary, search_folders
from truewheel.project.sdk.versions import Versions
from truewheel.util import processes
from truewheel.util.files import map_file
from truewheel.util.pieces import Buffer, Span
from truewheel.wheel import manifest, places
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.rewrite import rewrite
from truewheel.wheel.wheelfile import Wheel, open_wheel
from truewheel.wheel.writer import NewContent, content_from_bytes

_ASK_VERSION = """
import ctypes, sys
for path in sys.argv[2:]:
    library = ctypes.CDLL(path)
print("loaded", flush=True)
function = getattr(library, sys.argv[1], None)
if function:
    function.restype = ctypes.c_char_p
print("version:", (function() or b"").decode() if function else "(no such function)")
"""
_ASK_SECONDS = 60
_EXTENSION = re.compile(r"\.(cpython-[^./]+|abi3|pypy[^./]+)\.so$|\.pyd$")


def wrap(
    pure: Path,
    folder: Path,
    project: Project,
    target: BuildTarget,
    libraries: Mapping[str, SdkLibrary],
    variant: Variant | None,
    versions: Versions | None,
    settings: Settings,
    *,
    is_local: bool = False,
) -> Path:
    """Write a copy of the pure wheel with the libraries for `target` in it, and return its path.

    The wheel is not repaired yet. Its tag is the plainest that is true.
    """
    with open_wheel(pure) as wheel:
        _require_no_extension(wheel, project, settings)
        base = "".join(metadata_values(wheel.metadata_text(), "Name"))
        distribution = f"{base}-{variant.name}" if variant else base
        name = replace(
            wheel.name,
            distribution=canonicalize_name(distribution).replace("-", "_"),
            version=versions.wheel if versions else wheel.name.version,
            pythons=("py3",),
            abis=("none",),
        )
        files: dict[str, NewContent] = {}
        tags: tuple[str, ...] = ()
        for library in project.libraries:
            sdk_library, into = libraries[library.name], library.into.format(**target.folder_names)
            _require_package(wheel, project, into)
            surveyed = survey_library(sdk_library.path, settings, host_search(settings), target.arch)
            tags = max(tags, (target.plain_tag,) if target.plain_tag else surveyed.known_tags)
            if versions and library.version_function and _runs_here(target):
                _require_version(sdk_library, surveyed.graph, library.version_function, versions.sdk)
            member = f"{into}/{target.opened_name(library.name, sdk_library.path.name)}"
            files[member] = NewContent(partial(_slice, sdk_library.path, target.arch), sdk_library.path.stat().st_size)
            side_file = _side_file(surveyed.graph, variant, versions, is_local)
            files[f"{into}/{library.name}.{name.distribution}.truewheel"] = content_from_bytes(side_file)
        recorded = manifest.Manifest(
            override_variables=tuple(library.env for library in project.libraries),
            variant_of=wheel.name.distribution if variant else None,
        )
        requirements = [
            _with_variant_name(requirement, base, distribution)
            for requirement in metadata_values(wheel.metadata_text(), "Requires-Dist")
        ]
        if variant:
            requirements += variant.dependencies
        return rewrite(
            wheel,
            folder,
            replace(name, platforms=tags or ("any",)),
            files=files,
            dist_info_files={manifest.FILE_NAME: manifest.format_manifest(recorded)},
            metadata={"Name": [distribution], "Version": [name.version], "Requires-Dist": requirements},
            leave_out=partial(_is_stale, wheel, project, settings),
            threads=settings.jobs,
        )


def sdk_settings(settings: Settings, libraries: Mapping[str, SdkLibrary], variant: Variant | None) -> Settings:
    """Return `settings` with the SDK's folders first on the search path, and the variant's externals added."""
    external = (*settings.external, *variant.external) if variant else settings.external
    return replace(settings, lib_path=(*search_folders(libraries), *settings.lib_path), external=external)


def sdk_components(
    project: Project, libraries: Mapping[str, SdkLibrary], versions: Versions | None
) -> Iterator[Component]:
    """Yield a component for each wrapped library whose licence the project declares."""
    for library in project.libraries:
        if library.licensing.expression or library.licensing.files:
            licensing = replace(library.licensing, version=versions.sdk if versions else "")
            folders = [*libraries[library.name].sdk_folders, project.root]
            where = f"{project.file}: tool.truewheel.library.{library.name}"
            yield component_from(library.name, licensing, folders, where)


def load_order(graph: Graph) -> list[str]:
    """Return the paths that a library needs from this machine, each after its own needs, and last the library."""
    order: list[str] = []
    stack, seen = [(graph.roots[0], False)], set()
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            order.append(node.location)
        elif node not in seen:
            seen.add(node)
            needs = [link.target for link in graph.links[node] if link.kind == "host" and link.target]
            stack += [(node, True), *((need, False) for need in needs)]
    return order


def _runs_here(target: BuildTarget) -> bool:
    return replace(target, flavour="") == replace(host_target(), flavour="")


def _slice(path: Path, arch: str) -> tuple[Buffer, list[Span]]:
    data = map_file(path)
    return data, [slice_of(data, arch)]


def _side_file(graph: Graph, variant: Variant | None, versions: Versions | None, is_local: bool) -> bytes:
    """Return the contents of the side file that the loader reads beside the library.

    Lines of key=value cost the loader no import, and it ignores keys that it does not know.
    """
    external = {posixpath.basename(link.need.name) for _, link in graph.all_links("external")}
    fields = {
        "version": versions.sdk if versions else "",
        "external": "/".join(sorted(external)),
        "hint": " ".join(variant.hint.split()) if variant else "",
        # The library has left its neighbours, and a local wheel does not bundle them.
        "needs": os.pathsep.join(load_order(graph)[:-1]) if is_local else "",
    }
    return "".join(f"{key}={value}\n" for key, value in fields.items() if value).encode(errors="replace")


def _with_variant_name(requirement: str, base: str, distribution: str) -> str:
    """Point a requirement on the project itself at the variant.

    An extra that gathers others names its own project. In a variant, that would install the base over it.
    """
    # Not packaging's Requirement, which would respell the rest of the line and refuse a malformed one.
    name = re.match(r"[\w.-]*", requirement)
    if name and canonicalize_name(name[0]) == canonicalize_name(base):
        return distribution + requirement[name.end() :]
    return requirement


def _require_no_extension(wheel: Wheel, project: Project, settings: Settings) -> None:
    for member in filter(_EXTENSION.search, wheel.archive.members):
        if not settings.is_data(member):
            cause = f"is an extension module, but the wheels of {project.file.parent.name} are for every Python"
            hint = "Delete it if it is left over. A project with an extension declares the SDK under `deps` instead."
            raise problem("sdk", member, cause, hint)


def _require_package(wheel: Wheel, project: Project, into: str) -> None:
    top = into.partition("/")[0]
    if not any(wheel.place_of(member).startswith(f"{places.SITE}/{top}/") for member in wheel.archive.members):
        hint = "Start `into` with the package's own folder, and check that the backend finds the package."
        raise problem("sdk", project.file, f"`into` starts with {top}, but the built wheel has no such package", hint)


def _require_version(library: SdkLibrary, graph: Graph, function: str, expected: str) -> None:
    """Load the library in a child process, and stop if it reports another version than `expected`.

    A library that cannot be loaded here is left to the loader, which asks on the user's machine.
    """
    command = [sys.executable, "-I", "-c", _ASK_VERSION, function, *load_order(graph)]
    finished = processes.run(command, env=processes.child_environment(), cwd=library.path.parent, timeout=_ASK_SECONDS)
    reported = re.search(r"^version: (.*)", finished.output, re.MULTILINE)
    if not reported and "loaded" in finished.output.splitlines():
        hint = "`version-function` must name a function with no arguments that returns a C string."
        raise problem("sdk-version", library.label, f"{function}() {finished.describe_exit()}", hint)
    if reported and not loader.is_same_version(reported[1], expected):
        cause = f"reports {reported[1].strip()} from {function}(), but its version file says {expected}"
        hint = "The library and the file are from different builds. Rebuild the SDK."
        raise problem("sdk-version", library.label, cause, hint)


def _is_stale(wheel: Wheel, project: Project, settings: Settings, member: str) -> bool:
    """Return whether a member is a library or a side file that some earlier build left in the source tree."""
    path = places.in_site_path(wheel.place_of(member))
    name = posixpath.basename(path)
    if settings.is_data(member):
        return False
    is_ours = any(fnmatchcase(name, glob) for variant in project.variants.values() for glob in variant.external)
    for library in project.libraries:
        # All of pkg/libs is for libraries, where `into` goes on below it. All of pkg is not.
        fixed = library.into.partition("/{")[0]
        folder = fixed if "/" in fixed else library.into
        is_named = re.match(rf"(lib)?{re.escape(library.name)}[\W_]", name, re.IGNORECASE)
        is_ours |= bool(is_named) or fnmatchcase(path, re.sub(r"{\w+}", "*", folder) + "/*")
    return is_ours and (
        name.endswith((".truewheel", *STATIC_SUFFIXES))
        or looks_like_binary(wheel.archive.head(wheel.archive.members[member], MAGIC_SIZE))
    )
