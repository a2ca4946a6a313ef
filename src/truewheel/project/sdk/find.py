"""Finds a project's libraries in what the user names: a file, an SDK folder, an archive of one or a wheel."""

import filecmp
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from truewheel.analysis.host import host_node
from truewheel.config.libraries import LibraryConfig
from truewheel.errors import TruewheelError, problem
from truewheel.platforms.architectures import ARCHITECTURES
from truewheel.platforms.building import BuildTarget
from truewheel.platforms.host import host_target, target_of_image
from truewheel.platforms.registry import system_titles
from truewheel.util.files import walk_files
from truewheel.util.unpack import ARCHIVE_SUFFIXES, unpack
from truewheel.wheel.wheelfile import parse_name

BUNDLE_SUFFIXES = (".framework", ".xcframework")
STATIC_SUFFIXES = (".a", ".lib")
SDK_ARCHIVE_SUFFIXES = (*ARCHIVE_SUFFIXES, ".whl")
_SLICE_DEPTH = 4  # The most folders from a library up to its slice's own, as in SLICE/Name/lib/x64.
_LIBRARY_FOLDERS = ("lib", "lib64", "bin")


@dataclass(frozen=True)
class SdkLibrary:
    """A shared library that was found for the project to wrap."""

    path: Path  # By its shortest name, which may be a symlink.
    label: str  # How messages name it.
    sdk_folders: tuple[Path, ...]  # The SDK's folders above it, nearest first; none for a bare library.
    outer_folders: tuple[Path, ...] = ()  # The next few, which the user did not name but may be the slice's too.
    wheel: Path | None = None  # The wheel that it came out of.
    is_built: bool = False  # Whether the project's own recipe made it.

    def unnamed_folders(self, project_root: Path) -> list[Path]:
        """Return the `outer_folders` up to one that holds the project. A file there is the project's or nobody's."""
        root = project_root.resolve()
        return list(takewhile(lambda folder: not root.is_relative_to(folder.resolve()), self.outer_folders))


Slices = dict[BuildTarget, dict[str, SdkLibrary]]


def find_slices(paths: Sequence[Path], libraries: Sequence[LibraryConfig], scratch: Path) -> Slices:
    """Find the project's libraries in `paths`, grouped by platform. Each platform must have them all."""
    slices: Slices = {}
    for index, path in enumerate(paths):
        candidates = list(_candidates(path, libraries, scratch / f"sdk{index}"))
        for library, candidate, target in candidates:
            if isinstance(target, BuildTarget):
                _add(slices.setdefault(target, {}), library.name, candidate, target)
        if not any(isinstance(target, BuildTarget) for _, _, target in candidates):
            others = ", ".join(sorted({str(target) for _, _, target in candidates}))
            cause = f"is for {others}, and wheels are built only for {system_titles()}"
            raise problem("sdk", path, cause, "Name the SDK's desktop build.")
    for target, present in slices.items():
        for library in libraries:
            if library.name not in present:
                hint = "Add its file or folder with another `--sdk`."
                raise problem("sdk", library.name, f"was not found for {target}", hint)
    return dict(sorted(slices.items(), key=lambda item: (item[0].system.name, item[0].arch, item[0].flavour)))


def for_this_machine(slices: Slices, paths: Sequence[Path]) -> Slices:
    """Keep only the slice for this machine, which must be among them."""
    if (host := host_target()) not in slices:
        cause = f"is for {' and '.join(map(str, slices))}, but this machine is {host}"
        raise problem("sdk", paths[0], cause, "Name the SDK for this machine.")
    return {host: slices[host]}


def search_folders(libraries: Mapping[str, SdkLibrary]) -> list[Path]:
    """Return the folders where an SDK keeps its own dependencies: beside each library, and lib or bin above it."""
    folders = []
    for library in libraries.values():
        folders += [library.path.parent, library.path.resolve().parent]
    for library in libraries.values():
        folders += [above / name for above in library.sdk_folders[:2] for name in _LIBRARY_FOLDERS]
        if library.wheel:  # Where repair tools put what they bundle.
            top = library.sdk_folders[-1]
            folders += sorted([*top.rglob("*.libs"), *top.rglob("*.dylibs")])
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _add(present: dict[str, SdkLibrary], name: str, candidate: SdkLibrary, target: BuildTarget) -> None:
    # A chain of symlinks, or of the copies that a ZIP file makes of it, is one library.
    first = present.setdefault(name, candidate)
    if not filecmp.cmp(first.path, candidate.path, shallow=False):
        cause = f"has several candidates for {target}: {first.label} and {candidate.label}"
        raise problem("sdk", name, cause, "Name the one to ship, or its folder, with `--sdk`.")


def _candidates(
    path: Path, libraries: Sequence[LibraryConfig], scratch: Path
) -> Iterator[tuple[LibraryConfig, SdkLibrary, BuildTarget | str]]:
    """Yield each file in `path` that is one of `libraries`, once for each platform that it is built for."""
    if not path.exists():
        raise problem("sdk", path, "does not exist", "Name a library, an SDK's folder, an archive of one or a wheel.")
    if path.suffix in STATIC_SUFFIXES or any(part.endswith(BUNDLE_SUFFIXES) for part in path.absolute().parts):
        raise _no_library_error(path, path, libraries)
    root = path.absolute()
    is_archive = path.name.endswith(SDK_ARCHIVE_SUFFIXES) and path.is_file()
    wheel = path if is_archive and path.suffix == ".whl" else None
    if wheel:
        parse_name(wheel)  # Its name gives its version and its owner.
    if is_archive:
        unpack(path, scratch)
        root = scratch
        for record in root.glob("*.dist-info/RECORD"):  # It would pass for an installed distribution, to link to.
            record.unlink()
    is_bare = root.is_file()
    files = [root] if is_bare else _walk(root)
    usable: set[tuple[Path, str]] = set()
    named: dict[tuple[Path, str], str] = {}
    for file in files:
        library = next((library for library in libraries if is_named(file.name, library)), None)
        if not library and is_bare and len(libraries) == 1:  # The user named this very file, so any name will do.
            library = libraries[0]
        if library:
            label = str(path) if is_bare else os.path.join(path, file.relative_to(root))
            named.setdefault((file.parent, library.name), label)
            inner = () if is_bare else _sdk_folders(file, root)
            outer = () if is_archive else tuple(Path(os.path.abspath(file)).parents)[len(inner) : _SLICE_DEPTH]
            for target in _targets(file):
                usable.add((file.parent, library.name))
                yield library, SdkLibrary(file, label, inner, outer, wheel), target
    # Beside a real library, a file that is not one is only a symlink that some tool turned into text.
    if not is_bare and (labels := [label for key, label in named.items() if key not in usable]):
        hint = "It may be a Git LFS pointer, a broken link or a failed download. Fetch the SDK again."
        raise problem("sdk", labels[0], "is not a shared library, so its platform would get no wheel", hint)
    if not usable:
        raise _no_library_error(path, root, libraries)


def _walk(root: Path) -> list[Path]:
    files = walk_files(root, lambda folder: folder.name.endswith((*BUNDLE_SUFFIXES, ".dSYM")))
    return sorted(files, key=lambda file: (len(file.name), file))


def is_named(file_name: str, library: LibraryConfig) -> bool:
    """Return whether a file is named as `library` usually is, or as its `file` key has it on some platform."""
    hashed = r"(-[0-9a-f]{8,32})?"  # What a repair adds.
    patterns = [rf"(lib)?{re.escape(library.name)}([.-][\d.]+)?{hashed}\.(so(\.\d+)*|dylib|dll)"]
    for system, template in library.files.items():
        architectures = "|".join(map(re.escape, (*ARCHITECTURES, *library.arch_names[system].values())))
        systems = re.escape(library.os_names[system]) if system in library.os_names else "[a-z]+"
        pattern = re.escape(template).replace(r"\{arch\}", f"({architectures})").replace(r"\{os\}", systems)
        patterns.append(pattern)
    return bool(re.fullmatch("|".join(patterns), file_name, re.IGNORECASE))


def _targets(file: Path) -> list[BuildTarget | str]:
    """Return the platform of each image in a shared library, or its system's name if no wheel is built for that."""
    node = host_node(file.name, str(file), os.path.realpath(file)) if file.is_file() else None
    if not node or node.is_program:
        return []
    return [target_of_image(image) or image.system_title for image in node.images]


def _sdk_folders(file: Path, root: Path) -> tuple[Path, ...]:
    """Return the SDK's folders above `file`, nearest first.

    Someone who names a slice's lib folder means that slice, whose version file is one folder up.
    """
    top = root.parent if root.name in _LIBRARY_FOLDERS else root
    return tuple(folder for folder in file.parents if folder.is_relative_to(top))


def _no_library_error(path: Path, root: Path, libraries: Sequence[LibraryConfig]) -> TruewheelError:
    """Make the error for a path with no usable library, saying what it holds instead."""
    name = libraries[0].name
    inside = [root, *root.absolute().parents]
    if root.is_dir():
        inside += root.rglob("*")
    if bundle := next((item for item in inside if item.suffix in BUNDLE_SUFFIXES), None):
        hint = f"Pass the raw dylib's folder from the macOS slice instead, such as `SDKs/macosx-arm64/{name}/lib`."
        return problem("sdk", path, f"has {name} only as the {bundle.suffix} {bundle.name}, which is for Xcode", hint)
    if any(item.suffix in STATIC_SUFFIXES and (item == root or name.lower() in item.name.lower()) for item in inside):
        hint = f"Pass the shared library instead: lib{name}.so, lib{name}.dylib or {name}.dll."
        return problem("sdk", path, f"has {name} only as a static or import library, which ctypes cannot load", hint)
    names = " or ".join(library.name for library in libraries)
    hint = "Check the path, and the name in `[tool.truewheel.library.NAME]`."
    return problem("sdk", path, f"holds no shared library named {names}", hint)
