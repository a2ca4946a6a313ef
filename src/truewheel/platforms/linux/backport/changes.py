"""Works out what one binary must change to load on an older glibc, and what it will look like then."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from truewheel.binary.elf.features import Feature
from truewheel.binary.elf.reader import ElfImage
from truewheel.binary.elf.versions import Binding
from truewheel.binary.image import Need
from truewheel.graph import Link
from truewheel.platforms.linux.backport.decided import EXTENDED, LIBPTHREAD, SHIM, Cure
from truewheel.platforms.linux.backport.shim_library import shim_symbol_version
from truewheel.platforms.linux.backport.table import cure_for, first_glibc_with
from truewheel.platforms.linux.exports import LIBC, exports_of
from truewheel.platforms.linux.tags import FIRST_GLIBC_WITH
from truewheel.util.versions import Version

# Versions that have no symbols. They keep a file with a feature away from the loaders that lack it.
_MARKERS = ("GLIBC_ABI_DT_RELR", "GLIBC_ABI_DT_X86_64_PLT")
_OPTIONAL = "absent where the system lacks it, which its weak reference allows"


@dataclass(frozen=True)
class Changes:
    """What a backport does to one binary. Symbols go by their name and version."""

    cures: Mapping[tuple[str, str], Cure] = field(default_factory=dict)
    refused: Mapping[tuple[str, str], Version] = field(default_factory=dict)  # With the oldest glibc that would do.
    dropped: Set[tuple[str, str]] = frozenset()  # The libraries and versions that it no longer needs.
    features: tuple[Feature, ...] = ()  # Those that it does without.
    additions: tuple[str, ...] = ()  # The libraries that it now needs.

    def __bool__(self) -> bool:
        return bool(self.cures or self.dropped or self.features or self.additions)

    @property
    def bindings(self) -> dict[tuple[str, str], Binding]:
        """What each cured import now asks for."""
        return {
            key: Binding(cure.name, shim_symbol_version() if cure.library == SHIM else cure.version, cure.library)
            for key, cure in self.cures.items()
        }


def changes_for(image: ElfImage, links: Sequence[Link], floor: Version, *, is_among_changed: bool = False) -> Changes:
    """Return the changes that take a binary with these links down to glibc `floor`.

    `is_among_changed` tells that others of its wheel are too new, so that it too was probably built with new headers.
    """
    system = [link.need.name for link in links if link.kind == "system"]
    too_new = {
        (library, version)
        for library in system
        for version in (*image.version_needs.get(library, ()), *image.weak_version_needs.get(library, ()))
        if first_glibc_with(version, image.arch) > floor
    }
    libraries = {version: posixpath.basename(library) for library, version in too_new}
    cures, refused = {}, {}
    for name, version in _imports_of(image, libraries.keys()):
        cure = cure_for(name, version, image.arch, floor)
        if isinstance(cure, Cure) and cure.name != name and (name, version) in image.copies:
            refused[name, version] = first_glibc_with(version, image.arch)  # Others find it by a hash of its name.
        elif isinstance(cure, Cure):
            cures[name, version] = cure
        elif name in image.weak_imports and _has_no_older_self(name, version, libraries[version]):
            cures[name, version] = Cure(name, "", "", "the file tests for it", _OPTIONAL)
        else:
            refused[name, version] = cure
    if cures or (is_among_changed and not image.trailer_size):
        for name, (since, cure) in EXTENDED.items():
            if floor < since and image.imports.get(name, "").startswith("GLIBC_"):
                cures[name, image.imports[name]] = cure

    cured, still_needed = {version for _, version in cures}, {version for _, version in refused}
    dropped = {
        (library, version)
        for library, version in too_new
        if version not in still_needed and (version in cured or version in _MARKERS or version.startswith("GLIBC_2."))
    }
    # A static program applies its own relocations.
    is_loaded = bool(image.needs) or not image.is_program
    features = tuple(one for one in Feature if one in image.features and FIRST_GLIBC_WITH[one] > floor and is_loaded)
    wanted = {cure.library for cure in cures.values()} - {""}
    # Before 2.34, libstdc++ neither starts threads nor locks unless the program has loaded libpthread.
    if cures and image.is_program and floor < (2, 34):
        wanted.add(LIBPTHREAD)
    additions = tuple(sorted(wanted - {need.name for need in image.needs}))
    return Changes(cures, refused, dropped, features, additions)


def changed_image(image: ElfImage, changes: Changes) -> ElfImage:
    """Return the image that a binary will have once it is changed."""
    bindings = changes.bindings
    imports = {name: version for name, version in image.imports.items() if (name, version) not in bindings}
    imports |= {binding.name: binding.version for binding in bindings.values()}
    needed = _without(image.version_needs, changes.dropped)
    for binding in bindings.values():
        if binding.version and binding.version not in needed.setdefault(binding.library, []):
            needed[binding.library].append(binding.version)
    return replace(
        image,
        needs=(*image.needs, *map(Need, changes.additions)),
        imports=imports,
        shadowed_imports=tuple(pair for pair in image.shadowed_imports if pair not in bindings),
        weak_imports=image.weak_imports | {new.name for (old, _), new in bindings.items() if old in image.weak_imports},
        version_needs={library: tuple(versions) for library, versions in needed.items() if versions},
        weak_version_needs={
            library: tuple(versions)
            for library, versions in _without(image.weak_version_needs, changes.dropped).items()
        },
        features=image.features.difference(changes.features),
    )


def _without(needs: Mapping[str, Sequence[str]], dropped: Set[tuple[str, str]]) -> dict[str, list[str]]:
    return {library: [one for one in versions if (library, one) not in dropped] for library, versions in needs.items()}


def _imports_of(image: ElfImage, versions: Set[str]) -> Iterator[tuple[str, str]]:
    if versions:
        pairs = dict.fromkeys([*image.imports.items(), *image.shadowed_imports, *sorted(image.copies)])
        yield from (pair for pair in pairs if pair[1] in versions)


def _has_no_older_self(name: str, version: str, library: str) -> bool:
    """Return whether an import with no version can find only the function that was meant."""
    is_public = not version.endswith("_PRIVATE")
    return is_public and all(exports_of(one).get(name, version) == version for one in (library, LIBC))
