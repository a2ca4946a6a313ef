"""Finds the package that owns each library.

It asks the configuration, the prefixes of recipes and the package managers, in that order.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch, fnmatchcase
from pathlib import Path
from typing import Any

from truewheel.config import Settings
from truewheel.config.component import Component, purl
from truewheel.graph import Node
from truewheel.provenance import system_packages
from truewheel.provenance.reading import license_texts, read_text
from truewheel.util.memo import remembered

# Written into a prefix that a recipe built, so that a plain `repair -L` knows the owner too.
PREFIX_MARKER = "truewheel-component.json"
_DEEPEST_PREFIX = 7
_LICENSE_FILE = r"LICEN[CS]E|COPYING|COPYRIGHT|NOTICE"


def find_owners(libraries: Sequence[Node], settings: Settings) -> dict[Node, Component]:
    """Return the owner of each library, leaving out those whose owner is not known."""
    declared = {node: _shim() if node.content else _declared(settings.licenses, node) for node in libraries}
    locations = tuple(node.location for node in libraries if not declared[node])
    installed = remembered(("owners", locations, settings.sysroot), lambda: _installed(locations, settings.sysroot))
    return {node: owner for node in libraries if (owner := declared[node] or installed.get(node.location))}


def owner_of_file(path: Path, sysroot: Path | None = None) -> Component | None:
    """Return the package that installed a file on this machine, with its licence texts, or None if none did.

    A link is followed: libfoo.so belongs to a package of headers, and the code to the package of its target.
    """
    location = os.path.realpath(path)
    return _installed([location], sysroot).get(location)


def with_declared_texts(component: Component, licenses: Mapping[str, Component]) -> Component:
    """Return `component` with the texts that `[tool.truewheel.licenses]` declares for it and for its parts.

    An entry with its exact name adds to its texts. A glob, or the crate's name for a crate's folder, only fills a gap.
    """
    name, texts, expression = component.name.lower(), component.texts, component.license
    for glob, declared in licenses.items():
        is_match = any(fnmatchcase(spelling, glob.lower()) for spelling in (name, name.partition("/")[0]))
        if glob.lower() == name or (is_match and not texts):
            texts, expression = (*texts, *declared.texts), expression or declared.license
    parts = tuple(with_declared_texts(part, licenses) for part in component.contains)
    return replace(component, license=expression, texts=texts, contains=parts)


def _shim() -> Component:
    """Return the owner of the one library that truewheel brings itself."""
    from truewheel.platforms.linux.backport.shim_library import LICENSE, shim_license_text, shim_release

    return Component("truewheel-shim", shim_release(), LICENSE, (("LICENSE", shim_license_text()),))


def _declared(licenses: Mapping[str, Component], node: Node) -> Component | None:
    """Return the first entry whose glob matches a library's name or, if the glob is absolute, its path."""
    for glob, component in licenses.items():
        if os.path.isabs(glob):
            # A library's location has no links in it, and the glob's folders may.
            is_match = fnmatch(node.location, glob) or fnmatch(node.location, os.path.realpath(glob))
        else:
            is_match = fnmatchcase(node.name.lower(), glob.lower())
        if is_match and os.path.isabs(component.name):  # Named after its glob, which is no name to publish.
            return replace(component, name=node.name, purl="")
        if is_match:
            return component
    return None


def _installed(locations: Sequence[str], sysroot: Path | None) -> dict[str, Component]:
    """Return the recipe or package that installed each file, leaving out the files that none did."""
    owners = {}
    unowned = {location: Path(location) for location in locations}
    folders = dict.fromkeys(path.parent for path in unowned.values())
    for prefix in dict.fromkeys(above for folder in folders for above in (folder, *folder.parents)[:_DEEPEST_PREFIX]):
        start = os.path.join(prefix, "")
        inside = [path for location, path in unowned.items() if location.startswith(start)]
        if not inside:
            continue
        for finder in _PREFIX_FINDERS:
            for path, owner in finder(prefix, inside):
                if unowned.pop(str(path), None):
                    owners[str(path)] = owner
    if unowned:
        owners |= system_packages.owners(sysroot, list(unowned))
    return owners


def write_marker(prefix: Path, component: Component) -> None:
    """Record in a prefix which component was installed there."""
    (prefix / PREFIX_MARKER).write_text(json.dumps(_as_json(component)), "utf-8")


def read_marker(prefix: Path) -> Component | None:
    """Return the component that a prefix's marker records, or None if there is no valid marker."""
    try:
        return _from_json(json.loads(read_text(prefix / PREFIX_MARKER)))
    except (ValueError, KeyError, TypeError):
        return None


def _as_json(component: Component) -> dict[str, object]:
    texts = [(name, content.decode("latin-1")) for name, content in component.texts]
    return {**vars(component), "texts": texts, "contains": list(map(_as_json, component.contains))}


def _from_json(fields: dict[str, Any]) -> Component:
    texts = tuple((name, text.encode("latin-1")) for name, text in fields["texts"])
    return Component(**{**fields, "texts": texts, "contains": tuple(map(_from_json, fields["contains"]))})


def _by_relative_path(prefix: Path, paths: Sequence[Path]) -> dict[str, Path]:
    return {path.relative_to(prefix).as_posix(): path for path in paths}


def _recipe(prefix: Path, paths: Sequence[Path]) -> Iterator[tuple[Path, Component]]:
    """Yield the owner of `paths` if a recipe built this prefix."""
    if component := read_marker(prefix):
        yield from ((path, component) for path in paths)


def _conda(prefix: Path, paths: Sequence[Path]) -> Iterator[tuple[Path, Component]]:
    """Yield the owners of `paths` if this prefix is a conda environment.

    Format: https://docs.conda.io/projects/conda-build/en/latest/resources/package-spec.html
    """
    records = sorted(prefix.glob("conda-meta/*.json"))
    wanted = _by_relative_path(prefix, paths) if records else {}
    for file in records:
        text = read_text(file)
        try:
            record = json.loads(text) if any(path.name in text for path in paths) else {}
        except ValueError:
            continue
        if owned := wanted.keys() & {name.replace("\\", "/") for name in record.get("files", ())}:
            name, version = record.get("name", file.stem), record.get("version", "")
            # The channel is left out: it may be a private address, with a token in it.
            url = purl("conda", name, version, build=record.get("build", ""), subdir=record.get("subdir", ""))
            package = record.get("extracted_package_dir") or record.get("link", {}).get("source") or prefix
            texts = license_texts(sorted(Path(package, "info", "licenses").rglob("*")))
            component = Component(name, version, record.get("license", ""), texts, url)
            yield from ((wanted[relative], component) for relative in owned)


def _homebrew(prefix: Path, paths: Sequence[Path]) -> Iterator[tuple[Path, Component]]:
    """Yield the owner of `paths` if this prefix is a Homebrew keg, Cellar/NAME/VERSION.

    Format: https://docs.brew.sh/Formula-Cookbook
    """
    if prefix.parent.parent.name != "Cellar":
        return
    name, version = prefix.parent.name, prefix.name
    stated = re.search(r'^\s*license "([^"]+)"', read_text(prefix / ".brew" / f"{name}.rb"), re.MULTILINE)
    files = sorted(path for path in prefix.iterdir() if re.match(_LICENSE_FILE, path.name.upper()))
    component = Component(name, version, stated[1] if stated else "", license_texts(files), purl("brew", name, version))
    yield from ((path, component) for path in paths)


def _vcpkg(prefix: Path, paths: Sequence[Path]) -> Iterator[tuple[Path, Component]]:
    """Yield the owners of `paths` if this prefix is vcpkg's `installed` folder.

    Format: https://learn.microsoft.com/en-us/vcpkg/reference/installation-tree-layout
    """
    listings = sorted(prefix.glob("vcpkg/info/*_*_*.list"))
    wanted = _by_relative_path(prefix, paths) if listings else {}
    for listing in listings:
        if owned := wanted.keys() & set(read_text(listing).splitlines()):
            name, version, triplet = listing.stem.split("_", 2)
            share = prefix / triplet / "share" / name
            stated = re.search(r'"licenseConcluded":\s*"(?!NOASSERTION)([^"]+)"', read_text(share / "vcpkg.spdx.json"))
            texts = license_texts([share / "copyright"])
            component = Component(name, version, stated[1] if stated else "", texts, purl("vcpkg", name, version))
            yield from ((wanted[relative], component) for relative in owned)


def _android_ndk(prefix: Path, paths: Sequence[Path]) -> Iterator[tuple[Path, Component]]:
    """Yield the owner of `paths` if this prefix is the LLVM toolchain in Android's NDK, which has its C++ runtime."""
    if version := read_text(prefix / "AndroidVersion.txt").partition("\n")[0].strip():
        component = Component(
            "llvm-project", version, "Apache-2.0 WITH LLVM-exception", license_texts([prefix / "NOTICE"])
        )
        yield from ((path, component) for path in paths)


_PREFIX_FINDERS: Sequence[Callable[[Path, Sequence[Path]], Iterable[tuple[Path, Component]]]] = (
    _recipe,
    _conda,
    _homebrew,
    _vcpkg,
    _android_ndk,
)
