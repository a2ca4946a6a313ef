"""Finds the version file that belongs to one slice of an SDK."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from truewheel.config.project import Project
from truewheel.project.sdk.find import BUNDLE_SUFFIXES, SdkLibrary

_DEEPEST = 3  # How many folders down a version file is looked for, from each of the SDK's folders.
_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib|dll|(?<!\.dll\.)a)", re.IGNORECASE)
_OTHERS_CODE = re.compile(r"(third|3rd)[-_]?party|externals?|vendor|deps|examples?|samples?|tests?|\..*", re.IGNORECASE)
# A folder for a platform, such as win64 or linux-aarch64, even if its library is absent.
_PLATFORM = re.compile(
    r"(?<![a-z])(linux|darwin|mac(osx?)?|osx|win(dows)?|android|ios|iphone\w+|x86|x64|amd64|aarch64|arm(v\w+)?)(?![a-z])",
    re.IGNORECASE,
)


def version_files(project: Project, library: SdkLibrary) -> list[Path]:
    """Return the nearest version files of a library's slice. There are several only if they are equally near.

    The search goes straight up through what the user named, then into its side folders, and last above it.
    """
    name, root = project.sdk_version_file, project.root.resolve()
    for folder in library.sdk_folders:
        if (folder / name).is_file():
            return [folder / name]
    for folder in library.sdk_folders:
        sides = [side for side in _subfolders(folder, root) if not library.path.is_relative_to(side)]
        if found := [file for side in sides for file in _in_side_folder(side, name, library, root)]:
            return found
    for folder in library.unnamed_folders(root):
        if (folder / name).is_file():
            return [folder / name]
    return []


def _in_side_folder(side: Path, name: str, library: SdkLibrary, project_root: Path) -> list[Path]:
    """Return the version files in a folder beside the library, unless it holds another slice or another product."""
    own_words = {word.lower() for part in _path_in_sdk(library) for word in _platform_words(part)}
    found = [
        folder / name
        for folder in _folders_below(side, project_root, _DEEPEST)
        if (folder / name).is_file()
        and own_words.issuperset(word.lower() for word in _platform_words(str(folder.relative_to(side.parent))))
    ]
    return [] if not found or _holds_library(side) else found


def _path_in_sdk(library: SdkLibrary) -> tuple[str, ...]:
    return library.path.parent.relative_to(library.sdk_folders[-1].parent).parts


def _platform_words(text: str) -> list[str]:
    return [match[0] for match in _PLATFORM.finditer(text)]


def _folders_below(folder: Path, project_root: Path, depth: int) -> Iterator[Path]:
    yield folder
    if depth > 1:
        for inner in _subfolders(folder, project_root):
            yield from _folders_below(inner, project_root, depth - 1)


def _subfolders(folder: Path, project_root: Path) -> list[Path]:
    try:
        inner = sorted(filter(os.path.isdir, folder.iterdir()))
    except OSError:
        return []
    return [path for path in inner if not _OTHERS_CODE.fullmatch(path.name) and path.resolve() != project_root]


def _holds_library(folder: Path) -> bool:
    for parent, _, files in os.walk(folder):
        if parent.endswith(BUNDLE_SUFFIXES) or any(map(_LIBRARY.fullmatch, files)):
            return True
    return False
