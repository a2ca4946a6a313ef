"""Finds who is to be credited for the libraries that a wrapper ships."""

import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from truewheel.config.component import Component, WrappedComponent, purl
from truewheel.config.libraries import LibraryConfig
from truewheel.config.project import Project
from truewheel.config.table import component_from
from truewheel.platforms.building import BuildTarget
from truewheel.project.sdk.find import SdkLibrary
from truewheel.project.sdk.places import library_member
from truewheel.project.sdk.versions import Versions
from truewheel.provenance.licenses import stored_texts
from truewheel.provenance.owners import owner_of_file
from truewheel.provenance.sbom import Recorded, recorded_credits
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import open_wheel

_LICENSE_NAMES = ("LICEN", "COPYING", "COPYRIGHT", "NOTICE")


def sdk_components(
    project: Project,
    target: BuildTarget,
    libraries: Mapping[str, SdkLibrary],
    versions: Versions | None,
    distribution: str,
    sysroot: Path | None,
) -> Iterator[Component]:
    """Yield a component for each wrapped library whose licence is declared, or that another package supplied.

    `distribution` is the wrapper's name.
    """
    for config in project.libraries:
        library = libraries[config.name]
        recorded = _recorded(library)
        component = recorded.owners.get(_member(library)) or _owner(library, distribution, sysroot)
        if config.licensing.expression or config.licensing.files:
            component = _declared(project, config, library, versions.sdk if versions else "", component)
        if component:
            yield WrappedComponent(**vars(component), member=library_member(config, target, library.path.name))
        # The rest may be linked into it. What was a file of its own is credited if it is bundled again.
        yield from (part for part in recorded.linked if part not in recorded.owners.values())


def bundled_owners(libraries: Mapping[str, SdkLibrary]) -> dict[str, Component]:
    """Return the owners that the SDKs' wheels record for their files, by a glob for the unpacked file."""
    return {
        glob.escape(os.path.realpath(library.sdk_folders[-1] / member)): owner
        for library in libraries.values()
        for member, owner in _recorded(library).owners.items()
    }


def _recorded(library: SdkLibrary) -> Recorded:
    if not library.wheel:
        return Recorded({}, [])
    with open_wheel(library.wheel) as wheel:
        return recorded_credits(wheel, partial(stored_texts, wheel))


def _member(library: SdkLibrary) -> str:
    return library.path.relative_to(library.sdk_folders[-1]).as_posix() if library.wheel else ""


def _declared(
    project: Project, config: LibraryConfig, library: SdkLibrary, version: str, owner: Component | None
) -> Component:
    """Return what the library's table declares, laid over what is known of its `owner`."""
    folders = [*library.sdk_folders, *library.unnamed_folders(project.root), project.root]
    files = config.licensing.files
    if owner and owner.texts:  # A package keeps its texts under names of its own.
        files = tuple(file for file in files if any((folder / file).is_file() for folder in folders))
    where = f"{project.file}: tool.truewheel.library.{config.name}"
    declared = component_from(config.name, replace(config.licensing, files=files, version=version), folders, where)
    if not owner:
        return declared
    others = tuple(text for text in owner.texts if text not in declared.texts)
    return replace(owner, license=declared.license or owner.license, texts=(*declared.texts, *others))


def _owner(library: SdkLibrary, distribution: str, sysroot: Path | None) -> Component | None:
    if library.is_built:  # Its recipe is credited already.
        return None
    return _wheel_owner(library.wheel, distribution) if library.wheel else owner_of_file(library.path, sysroot)


def _wheel_owner(path: Path, distribution: str) -> Component | None:
    """Return the distribution that a wheel is of, unless that is the wrapper itself."""
    with open_wheel(path) as wheel:
        name, version = canonicalize_name(wheel.name.distribution), wheel.name.version
        if name == canonicalize_name(distribution):
            return None
        stated = "".join(metadata_values(wheel.metadata_text(), "License-Expression"))
        files = [member for member in wheel.archive.members if member.startswith(f"{wheel.dist_info}/")]
        texts = tuple(
            (file.removeprefix("licenses/").replace("/", "-"), wheel.archive.read_small(member))
            for member in files
            if (file := member.partition("/")[2]).upper().startswith(_LICENSE_NAMES)
        )
    return Component(name, version, stated, texts, purl("pypi", name, version))
