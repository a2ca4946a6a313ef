"""Gets a recipe's source onto this machine."""

import hashlib
import os
import re
from functools import partial
from pathlib import Path

from truewheel.config.recipes import Recipe
from truewheel.errors import problem
from truewheel.project.unpack import unpack
from truewheel.util import processes
from truewheel.util.cache import cached, key_of
from truewheel.util.files import map_file, walk_files

_NOT_SOURCE = re.compile(r"\.git|__pycache__|.*\.egg-info")
_DIST_FILES = (".whl", ".tar.gz", ".gitignore")
_OUTPUT_MARKERS = ("CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg")


def source_identity(recipe: Recipe) -> str:
    """Return a hash that changes whenever the source does, without the network. A git rev is taken never to move."""
    if recipe.source_kind != "path":
        return recipe.sha256 or key_of(recipe.source, recipe.rev)
    if not os.path.isdir(recipe.source):
        cause = f"is not a folder, but is the source of {recipe.name}"
        raise problem("recipe", recipe.source, cause, "Correct `path`.")
    digest = hashlib.sha256()
    for path in walk_files(Path(recipe.source), _is_not_source):
        if os.path.isfile(path):
            digest.update(os.fsencode(path.relative_to(recipe.source)) + hashlib.sha256(map_file(path)).digest())
    return digest.hexdigest()


def fetch(recipe: Recipe) -> Path:
    """Return the folder of a recipe's source, cloning or downloading it into the cache if need be."""
    if recipe.source_kind == "path":
        return Path(recipe.source, recipe.subdirectory)
    fill = _clone if recipe.source_kind == "git" else _download
    folder = cached("sources", f"{recipe.name}-{source_identity(recipe)[:16]}", partial(fill, recipe)) / "source"
    entries = list(folder.iterdir())
    has_top_folder = recipe.source_kind != "git" and len(entries) == 1 and entries[0].is_dir()
    return (entries[0] if has_top_folder else folder) / recipe.subdirectory


def _is_not_source(folder: Path) -> bool:
    """Return whether a folder holds build output or tools' files.

    The source may enclose the Python project, and so the wheels that were built from it.
    """
    is_generated = any(os.path.exists(folder / marker) for marker in _OUTPUT_MARKERS)
    is_dist = any(folder.glob("*.whl")) and all(path.name.endswith(_DIST_FILES) for path in folder.iterdir())
    return is_generated or is_dist or bool(_NOT_SOURCE.fullmatch(folder.name))


def _clone(recipe: Recipe, folder: Path) -> None:
    (folder / "source").mkdir()
    steps = (
        ["init", "--quiet"],
        ["remote", "add", "--", "origin", recipe.source],
        ["fetch", "--quiet", "--depth=1", "--", "origin", recipe.rev],
        ["checkout", "--quiet", "FETCH_HEAD"],
        ["submodule", "update", "--quiet", "--init", "--recursive", "--depth=1"],
    )
    for step in steps:
        finished = processes.run(["git", *step], env=processes.child_environment(), cwd=folder / "source")
        if finished.status != 0:
            hint = "Check `git`, and that `rev` is a tag, a branch or a whole commit hash."
            raise problem("recipe", recipe.name, f"could not be fetched:\n{finished.tail(10)}", hint)


def _download(recipe: Recipe, folder: Path) -> None:
    from truewheel.util import network

    with network.new_session() as session:
        url = recipe.source
        if recipe.source_kind == "pypi":
            project = recipe.source.partition("==")[0].strip()
            files = network.list_files(session, network.default_index(), project) or []
            url = next((file.url for file in files if file.digests.get("sha256") == recipe.sha256), "")
            if not url:
                cause = f"the index has no file of {project} with that sha256"
                raise problem("recipe", recipe.name, cause, "Check `pypi` and `sha256`.")
        digest = network.download(session, url, folder / "archive")
    if digest != recipe.sha256:
        cause = f"its download has the sha256 {digest}, not the pinned {recipe.sha256}"
        raise problem("recipe", recipe.name, cause, "If the file was changed on purpose, pin the new hash.")
    unpack(folder / "archive", folder / "source")
    (folder / "archive").unlink()
