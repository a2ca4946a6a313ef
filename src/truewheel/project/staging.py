"""Copies a wrapper project to build from, so that its source tree is never changed."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import tomlkit

from truewheel.binary import looks_like_binary
from truewheel.config.project import Project
from truewheel.project.sdk.find import STATIC_SUFFIXES
from truewheel.project.sdk.versions import Versions
from truewheel.util import processes
from truewheel.util.files import map_file
from truewheel.util.text import without_bom

_NOT_COPIED = re.compile(r"\.(git|hg|tox|nox|\w+_cache)|__pycache__|node_modules|.*\.egg-info")
_OUTPUT_FOLDERS = ("build", "dist", "wheelhouse")
_FOLDERS_WITHOUT_GIT = 3  # The project's own, and two above it.


def stage(
    project: Project, folder: Path, versions: Versions | None, sdks: Sequence[Path], out_dir: Path | None
) -> Path:
    """Copy the project into `folder`, stating its `versions` if they are given, and return the copy's root.

    Of an SDK inside the project only the binaries are left out, since the project may package its other files.
    """
    root = project.root.resolve()
    repository = repository_of(root)
    top = repository or [root, *root.parents][:_FOLDERS_WITHOUT_GIT][-1]
    copy = folder / root.relative_to(top)
    _copy_project(root, copy, [path.resolve() for path in sdks], out_dir and out_dir.resolve())
    if repository:
        _point_to_git(repository, folder)
        if not versions and "version" not in project.document.get("project", {}):
            _copy_tracked_files(repository, folder)
    for above in root.parents:
        if above.is_relative_to(top):
            _link_entries(above, folder / above.relative_to(top))
    if project.document:
        _rewrite_pyproject(copy / "pyproject.toml", versions.wheel if versions else None)
    if versions:
        _supply_version_file(copy / project.sdk_version_file, folder, versions.sdk)
    return copy


def repository_of(folder: Path) -> Path | None:
    """Return the root of the git repository that holds `folder`, if there is one."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def _copy_project(root: Path, copy: Path, sdks: Sequence[Path], out_dir: Path | None) -> None:
    for parent, subfolders, files in os.walk(root):
        target = copy / os.path.relpath(parent, root)
        target.mkdir(parents=True, exist_ok=True)
        subfolders[:] = [name for name in subfolders if not _is_not_copied(Path(parent, name), root, out_dir)]
        for name in (*files, *subfolders):
            source = Path(parent, name)
            if name == ".git" or (any(map(source.is_relative_to, sdks)) and _is_binary(source)):
                continue
            if source.is_symlink():
                link, real = os.readlink(source), os.path.realpath(source)
                stays_inside = Path(real).is_relative_to(root) and not os.path.isabs(link)
                (target / name).symlink_to(link if stays_inside else real, source.is_dir())
            elif source.is_file():
                shutil.copy2(source, target / name)


def _is_binary(file: Path) -> bool:
    return file.is_file() and (file.suffix in STATIC_SUFFIXES or looks_like_binary(map_file(file)))


def _point_to_git(repository: Path, folder: Path) -> None:
    """Link the copy to the git repository, for backends that ask git for the version or the files."""
    git = repository / ".git"
    if git.is_file():  # In a worktree or a submodule, it only points to the repository.
        git = repository / git.read_text("utf-8").removeprefix("gitdir:").strip()
    (folder / ".git").write_text(f"gitdir: {git}\n", "utf-8")


def _copy_tracked_files(repository: Path, folder: Path) -> None:
    """Copy the rest of the files that git tracks.

    Git takes a tree with any of them missing for an edited one, and that changes a version made from it.
    """
    if not shutil.which("git"):
        return
    listing = bytearray()
    command = ["git", "ls-files", "-z"]
    if processes.run(command, env=processes.child_environment(), cwd=repository, on_output=listing.extend).status:
        return
    for name in map(os.fsdecode, bytes(listing).split(b"\0")):
        source, target = repository / name, folder / name
        if os.path.lexists(source) and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir() and not source.is_symlink():  # A submodule.
                target.mkdir()
            else:
                shutil.copy2(source, target, follow_symlinks=False)


def _link_entries(source: Path, target: Path) -> None:
    """Link to each entry of a folder above the project, for a setup.py that reads ../VERSION.

    Where links are not allowed, the backend names the file that it lacks.
    """
    with suppress(OSError):
        for entry in source.iterdir():
            if not os.path.lexists(target / entry.name):
                (target / entry.name).symlink_to(entry, os.path.isdir(entry))


def _is_not_copied(folder: Path, root: Path, out_dir: Path | None) -> bool:
    is_output = folder.name in _OUTPUT_FOLDERS and folder.parent == root and not (folder / "__init__.py").exists()
    is_generated = any((folder / marker).exists() for marker in ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"))
    return is_output or is_generated or folder == out_dir or bool(_NOT_COPIED.fullmatch(folder.name))


def _supply_version_file(file: Path, folder: Path, version: str) -> None:
    """Write the SDK's version where a setup.py would read it, if the SDK's own build has not generated that file."""
    # A link in the copy may lead back into the source tree.
    if not os.path.lexists(file) and file.parent.is_dir() and file.resolve().is_relative_to(folder.resolve()):
        file.write_text(f"{version}\n", "utf-8")


def _rewrite_pyproject(file: Path, version: str | None) -> None:
    """Drop a byte order mark, which backends refuse, and state the version that the project leaves to its SDK."""
    content = without_bom(file.read_bytes())
    if version:
        document = tomlkit.parse(content).unwrap()
        if isinstance(table := document.get("project"), dict):
            table["version"] = version
            table["dynamic"] = [field for field in table.get("dynamic", []) if field != "version"]
        content = tomlkit.dumps(document).encode()
    if content == file.read_bytes():
        return
    file.unlink()  # It may be a link into the source tree.
    file.write_bytes(content)
