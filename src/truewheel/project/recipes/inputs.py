"""Finds the files on this machine that a recipe reads: a source folder, what lies beside it, and the project's."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from truewheel.config.recipes import Recipe
from truewheel.project.recipes.snapshot import Snapshot, take_snapshot
from truewheel.provenance.reading import read_text

PROJECT_PLACEHOLDER = re.compile(r"(?<!\$)\{project\}")  # Not the variable ${project}.

_PROJECT_PATH = re.compile(PROJECT_PLACEHOLDER.pattern + r"([\w./\\+-]*)(.?)")
_BUILD_FILE = re.compile(r"CMakeLists\.txt|meson\.build|(GNUm|M)akefile(\.\w+)?|.*\.(cmake|mk)")
_C_FILE = re.compile(r".*\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inl|m|mm)")
# In a build file, a path that starts with .., by itself or after a variable for the source folder. Not $ORIGIN/../lib.
_UPWARD_PATH = re.compile(r"""(?:^|[\s("'=]|-I|(?:SOURCE_DIR|LIST_DIR|srcdir)[})]/)(\.\.(?![.\w])[\w./+-]*)""", re.M)
_UPWARD_INCLUDE = re.compile(r'#\s*include\s*"(\.\./[^"\n\0]+)"')


def source_snapshot(folder: Path, project_root: Path) -> Snapshot:
    """Hash a source folder, with whatever else in the repository its files name by a path that starts with `..`.

    A path that this misses is absent from the copy. So the build may fail, but cannot be stale.
    """
    folder, project_root = folder.resolve(), project_root.resolve()
    repositories = [above for above in (*folder.parents, *project_root.parents) if os.path.exists(above / ".git")]
    tops = {folder}
    scanned: set[Path] = set()
    while True:
        snapshot = take_snapshot(folder, tops)
        named = {path for file in snapshot.entries.keys() - scanned for path in _upward_paths(file)}
        scanned.update(snapshot.entries)
        beside = {path for path in named if _is_in(path, [project_root, *repositories]) and not _is_in(path, tops)}
        if not beside:
            return snapshot
        tops |= beside


def project_paths(recipe: Recipe, project_root: Path) -> set[Path]:
    """Return the files and folders that a recipe names with {project}. By itself, that names the whole project."""
    paths = set()
    for text in (*recipe.commands, *recipe.cmake.values(), *recipe.meson.values(), *recipe.configure):
        for relative, following in _PROJECT_PATH.findall(text):
            if following.strip() not in ("", *";&|)<>:,"):  # The last name goes on, as a glob does.
                relative = os.path.dirname(relative)
            paths.add(_nearest_existing(Path(os.path.normpath(f"{project_root}/{relative}"))))
    return paths


def _upward_paths(file: Path) -> Iterator[Path]:
    if _BUILD_FILE.fullmatch(file.name):
        names = _UPWARD_PATH.findall(re.sub(r"(?m)^\s*#.*", "", read_text(file)))
    elif _C_FILE.fullmatch(file.name):
        names = _UPWARD_INCLUDE.findall(read_text(file))
    else:
        return
    paths = (Path(os.path.normpath(file.parent / name)) for name in names)
    yield from filter(os.path.exists, paths)


def _is_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))
