"""Puts an SDK's libraries into a wrapper's pure wheel, for one platform."""

import os
import posixpath
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from truewheel import loader
from truewheel.analysis.survey import host_search, survey_library
from truewheel.binary import slice_of
from truewheel.config import Settings
from truewheel.config.libraries import TOP_LEVEL, LibraryConfig, Variant
from truewheel.config.project import Project
from truewheel.errors import problem
from truewheel.graph import EXTENSION_NAME, Graph
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.host import host_target
from truewheel.project.sdk.find import SdkLibrary, search_folders
from truewheel.project.sdk.places import has_loader, is_stale, library_member, package_markers
from truewheel.project.sdk.versions import Versions
from truewheel.util import processes
from truewheel.util.files import map_file
from truewheel.util.pieces import Buffer, Span
from truewheel.wheel import manifest
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.rewrite import rewrite
from truewheel.wheel.wheelfile import Wheel, open_wheel
from truewheel.wheel.writer import NewContent, content_from_bytes

# Run with the loader's file, the function, the struct's fields and then the libraries to load.
_ASK_VERSION = """
import ctypes, runpy, sys
for path in sys.argv[4:]:
    library = ctypes.CDLL(path)
print("loaded", flush=True)
version = runpy.run_path(sys.argv[1])["reported_version"](library, sys.argv[2], sys.argv[3].split())
print("version:", "(no such function)" if version is None else version)
"""
_ASK_SECONDS = 60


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
            sdk_library, into = libraries[library.name], library.folder_for(target)
            files |= dict.fromkeys(package_markers(wheel, project, into), content_from_bytes(b""))
            surveyed = survey_library(sdk_library.path, settings, host_search(settings), target.arch)
            tags = max(tags, (target.plain_tag,) if target.plain_tag else surveyed.verdict.tags)
            if versions and library.version_function and _runs_here(target):
                _require_version(sdk_library, surveyed.graph, library, versions.sdk)
            member = library_member(library, target, sdk_library.path.name)
            files[member] = NewContent(partial(_slice, sdk_library.path, target.arch), sdk_library.path.stat().st_size)
            if into != TOP_LEVEL or has_loader(wheel):  # Otherwise it would only litter site-packages.
                side_file = posixpath.normpath(f"{into}/{library.name}.{name.distribution}.truewheel")
                content = _side_file(surveyed.graph, library.file_for(target), variant, versions, is_local)
                files[side_file] = content_from_bytes(content)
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
            leave_out=partial(is_stale, wheel, project, settings),
            threads=settings.jobs,
        )


def sdk_settings(
    settings: Settings, target: BuildTarget, libraries: Mapping[str, SdkLibrary], variant: Variant | None
) -> Settings:
    """Return the settings for `target`, with the SDK's folders searched first and the variant's externals added."""
    settings = settings.for_target(target.system.name, target.arch)
    external = (*settings.external, *variant.external) if variant else settings.external
    return replace(settings, lib_path=(*search_folders(libraries), *settings.lib_path), external=external)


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


def _side_file(
    graph: Graph, file: str | None, variant: Variant | None, versions: Versions | None, is_local: bool
) -> bytes:
    """Return the contents of the side file that the loader reads beside the library.

    Lines of key=value cost the loader no import, and it ignores keys that it does not know.
    """
    external = {posixpath.basename(link.need.name) for _, link in graph.all_links("external")}
    fields = {
        "version": versions.sdk if versions else "",
        "file": file,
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
    for member in filter(EXTENSION_NAME.search, wheel.archive.members):
        if not settings.is_data(member):
            cause = f"is an extension module, but the wheels of {project.file.parent.name} are for every Python"
            hint = "Delete it if it is left over. A project with an extension declares the SDK under `deps` instead."
            raise problem("sdk", member, cause, hint)


def _require_version(library: SdkLibrary, graph: Graph, config: LibraryConfig, expected: str) -> None:
    """Load the library in a child process, and stop if it reports another version than `expected`.

    A library that cannot be loaded here is left to the loader, which asks on the user's machine.
    """
    function, fields = config.version_function, " ".join(config.version_struct)
    command = [sys.executable, "-I", "-c", _ASK_VERSION, loader.__file__, function, fields, *load_order(graph)]
    finished = processes.run(command, env=processes.child_environment(), cwd=library.path.parent, timeout=_ASK_SECONDS)
    reported = re.search(r"^version: (.*)", finished.output, re.MULTILINE)
    if not reported and "loaded" in finished.output.splitlines():
        hint = (
            "`version-function` must take no arguments and return a C string. If it fills a struct instead, give the "
            'types of its numbers, like `version-struct = ["int", "int", "int"]`.'
        )
        raise problem("sdk-version", library.label, f"{function}() {finished.describe_exit()}", hint)
    if reported and not loader.is_same_version(reported[1], expected):
        cause = f"reports {reported[1].strip()} from {function}(), but its version file says {expected}"
        hint = "The library and the file are from different builds. Rebuild the SDK."
        raise problem("sdk-version", library.label, cause, hint)
