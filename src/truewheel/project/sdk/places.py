"""Decides where in a wrapper's wheel a library goes, and which binaries there are left over from earlier builds."""

import posixpath
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from truewheel.binary import MAGIC_SIZE, looks_like_binary
from truewheel.config import Settings
from truewheel.config.libraries import TOP_LEVEL, LibraryConfig
from truewheel.config.project import Project
from truewheel.errors import problem
from truewheel.platforms.building import BuildTarget
from truewheel.project.sdk.find import STATIC_SUFFIXES, is_named
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_LIBRARY_SUFFIXES = {".so", ".dylib", ".dll"}


def library_member(library: LibraryConfig, target: BuildTarget, found: str) -> str:
    """Return the member that a library ships as. `found` is its file's name in the SDK."""
    usual = target.opened_name(library.name, found)
    file = library.file_for(target) or usual
    suffix = PurePosixPath(usual).suffix
    # Most wrappers that use one system's suffix on another would never find the file, and that wheel is not run here.
    if len(set(library.files.values())) == 1 < len(library.files):
        written = _LIBRARY_SUFFIXES.intersection(PurePosixPath(file).suffixes)
        if written and suffix not in written:
            system = target.system.name
            cause = f"would ship as {file} on {target.system.title}, where libraries end in {suffix}"
            hint = f'Give `file` by system, like `file.{system} = "{usual}"`, with the names that the wrapper opens.'
            raise problem("sdk", library.name, cause, hint)
    return posixpath.normpath(f"{library.folder_for(target)}/{file}")


def package_markers(wheel: Wheel, project: Project, folder: str) -> list[str]:
    """Return the empty `__init__.py` to add, if `folder` is in a package that exists only to hold libraries.

    Such a package is often absent from the source. The wrapper's code must name it, or `into` is simply wrong.
    """
    top = folder.partition("/")[0]
    members = wheel.archive.members
    if top == TOP_LEVEL or any(wheel.place_of(member).startswith(f"{places.SITE}/{top}/") for member in members):
        return []
    is_left_out = any(next((project.root / base / top).rglob("*.py"), None) for base in (".", "src"))
    mention = re.compile(rf"\b{re.escape(top)}\b".encode())
    sources = (wheel.archive.read(members[member]) for member in members if member.endswith(".py"))
    # A package of a module's own name would hide that module.
    if is_left_out or f"{top}.py" in members or not any(map(mention.search, sources)):
        hint = (
            "Start `into` with the package's own folder, and check that the backend finds the package. For a project "
            'that is one module, give `"."`, or the folder that its code looks in.'
        )
        raise problem("sdk", project.file, f"`into` starts with {top}, but the built wheel has no such package", hint)
    return [f"{top}/__init__.py"] if top.isidentifier() else []


def has_loader(wheel: Wheel) -> bool:
    """Return whether a wheel holds truewheel's loader under its usual name."""
    return any(posixpath.basename(member) == "_truewheel_loader.py" for member in wheel.archive.members)


def is_stale(wheel: Wheel, project: Project, settings: Settings, member: str) -> bool:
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
        is_ours |= bool(re.match(rf"(lib)?{re.escape(library.name)}[\W_]", name, re.IGNORECASE))
        is_ours |= is_named(name, library) or fnmatchcase(path, re.sub(r"{\w+}", "*", folder) + "/*")
    return is_ours and (
        name.endswith((".truewheel", *STATIC_SUFFIXES))
        or looks_like_binary(wheel.archive.head(wheel.archive.members[member], MAGIC_SIZE))
    )
