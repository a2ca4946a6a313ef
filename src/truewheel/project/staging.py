"""A fresh copy of a wrapper project to build from, so that the source tree is never changed."""

import codecs
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

import tomlkit

from truewheel.config.project import Project

_LEFT_BEHIND = re.compile(r"\.(git|hg|tox|nox|\w+_cache)|__pycache__|node_modules|.*\.egg-info")
_OUTPUT_FOLDERS = ("build", "dist", "wheelhouse")


def stage(project: Project, folder: Path, version: str | None, leave_out: Collection[Path]) -> Path:
    excluded = {os.path.realpath(path) for path in leave_out}
    root = os.path.realpath(project.root)
    folder = _inside_repository(Path(root), folder)
    for parent, subfolders, files in os.walk(root):
        target = folder / os.path.relpath(parent, root)
        target.mkdir(parents=True, exist_ok=True)
        subfolders[:] = [name for name in subfolders if not _is_left_behind(Path(parent, name), root, excluded)]
        for name in (*files, *subfolders):
            source = Path(parent, name)
            if source.is_symlink():
                is_inner = Path(os.path.realpath(source)).is_relative_to(root) and not os.path.isabs(
                    os.readlink(source)
                )
                (target / name).symlink_to(
                    os.readlink(source) if is_inner else os.path.realpath(source), source.is_dir()
                )
            elif source.is_file() and str(source) not in excluded and name != ".git":
                shutil.copy2(source, target / name)
    if project.document and (version or project.file.read_bytes().startswith(codecs.BOM_UTF8)):
        _rewrite(folder / "pyproject.toml", version)
    return folder


def _inside_repository(root: Path, folder: Path) -> Path:
    """Where the copy goes, so that backends which ask git for the version or the files get their answer."""
    top = next((parent for parent in (root, *root.parents) if (parent / ".git").exists()), None)
    if top is None:
        return folder
    git = top / ".git"
    if git.is_file():  # In a worktree or a submodule, it only points to the repository.
        git = top / git.read_text("utf-8").removeprefix("gitdir:").strip()
    folder.mkdir(parents=True)
    (folder / ".git").write_text(f"gitdir: {git}\n", "utf-8")
    return folder / root.relative_to(top)


def _is_left_behind(folder: Path, root: str, excluded: set[str]) -> bool:
    is_output = folder.name in _OUTPUT_FOLDERS and str(folder.parent) == root and not (folder / "__init__.py").exists()
    is_generated = any((folder / marker).exists() for marker in ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"))
    return is_output or is_generated or str(folder) in excluded or bool(_LEFT_BEHIND.fullmatch(folder.name))


def _rewrite(file: Path, version: str | None) -> None:
    """Without a byte order mark, which backends refuse, and with the version that the project leaves to its SDK."""
    document = tomlkit.parse(file.read_bytes().decode("utf-8-sig")).unwrap()
    if version and isinstance(table := document.get("project"), dict):
        table["version"] = version
        table["dynamic"] = [field for field in table.get("dynamic", []) if field != "version"]
    file.unlink()  # It may be a link into the source tree.
    file.write_text(tomlkit.dumps(document), "utf-8")
