"""Identifies a recipe's source, and makes a copy of it to build in."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from truewheel.config.recipes import Recipe
from truewheel.errors import TruewheelError, problem
from truewheel.project.recipes.inputs import source_snapshot
from truewheel.project.recipes.snapshot import copy_unchanged, file_hash
from truewheel.util import processes
from truewheel.util.cache import cached, key_of, lookup
from truewheel.util.unpack import unpack

_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Source:
    """One state of a recipe's source."""

    identity: str  # Changes whenever the source does.
    copy_to: Callable[[Path], Path]  # Fetches it if need be, copies it into a folder, and returns the copy's top.
    sha256: str = ""  # Of its archive.


def find_source(recipe: Recipe, project_root: Path) -> Source:
    """Identify a recipe's source as it is now. Only a git branch, or a tag's first use, needs the network."""
    if recipe.source_kind == "git":
        recipe = replace(recipe, rev=_fixed_rev(recipe))
        identity = key_of(recipe.source, recipe.rev)
        return Source(identity, partial(_copy_fetched, recipe, identity, _clone))
    if recipe.source_kind != "path":
        return Source(recipe.sha256, partial(_copy_fetched, recipe, recipe.sha256, _download), recipe.sha256)
    if os.path.isdir(recipe.source):
        snapshot = source_snapshot(Path(recipe.source), project_root)
        return Source(snapshot.key, snapshot.copy_to)
    if not os.path.isfile(recipe.source):
        cause = f"is not a folder or an archive, but is the source of {recipe.name}"
        raise problem("recipe", recipe.source, cause, "Correct `path`.")
    digest = file_hash(Path(recipe.source))
    if recipe.sha256 not in ("", digest):
        cause = f"has the sha256 {digest}, not the pinned {recipe.sha256}"
        raise problem("recipe", recipe.source, cause, "If the file was changed on purpose, pin the new hash.")
    return Source(digest, partial(_unpack_local, Path(recipe.source), digest), digest)


def without_repository(variables: Mapping[str, str]) -> dict[str, str]:
    """Return `variables` without those by which a git hook would turn our git commands on the user's repository."""
    return {name: value for name, value in variables.items() if name not in _REPOSITORY_VARIABLES}


def _unpack_local(archive: Path, sha256: str, folder: Path) -> Path:
    folder.mkdir()
    copy_unchanged(archive, folder / archive.name, sha256)
    try:
        unpack(folder / archive.name, folder / "unpacked")
    except TruewheelError as error:
        hint = "Replace the file, or correct `path`."
        raise TruewheelError(replace(error.findings[0], file=str(archive), hint=hint)) from None
    return _top_folder(folder / "unpacked")


def _copy_fetched(recipe: Recipe, identity: str, fetch: Callable[[Recipe, Path], None], folder: Path) -> Path:
    fetched = cached("sources", f"{recipe.name}-{identity[:16]}", partial(fetch, recipe)) / "source"
    # Even CMake projects write into their source, which the next build must not inherit.
    shutil.copytree(fetched, folder, symlinks=True)
    return folder if recipe.source_kind == "git" else _top_folder(folder)


def _top_folder(unpacked: Path) -> Path:
    entries = list(unpacked.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else unpacked


def _fixed_rev(recipe: Recipe) -> str:
    """Return `rev` if it is a commit or a tag, which is taken never to move, or else the commit that it now names."""
    known_tag = f"{recipe.name}-tag-{key_of(recipe.source, recipe.rev)}"
    if re.fullmatch(r"[0-9a-fA-F]{40,64}", recipe.rev) or lookup("sources", known_tag):
        return recipe.rev
    listing = _git(recipe, ["ls-remote", "--", recipe.source, recipe.rev], Path.cwd())
    commits: dict[str, str] = {
        ref: commit for commit, ref in re.findall(r"^([0-9a-f]{40,})\t(\S+)", listing, re.MULTILINE)
    }
    # In the order in which git tries them: https://git-scm.com/docs/gitrevisions
    refs = [f"{start}{recipe.rev}" for start in ("", "refs/", "refs/tags/", "refs/heads/")]
    ref = next((ref for ref in refs if ref in commits), "")
    if not ref.startswith("refs/tags/"):
        return commits.get(ref, recipe.rev)
    cached("sources", known_tag, lambda folder: None)
    return recipe.rev


def _git(recipe: Recipe, arguments: list[str], folder: Path) -> str:
    finished = processes.run(["git", *arguments], env=without_repository(processes.child_environment()), cwd=folder)
    if finished.status != 0:
        hint = "Check `git`, and that `rev` is a tag, a branch or a whole commit hash."
        raise problem("recipe", recipe.name, f"could not be fetched:\n{finished.tail(10)}", hint)
    return finished.output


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
        _git(recipe, step, folder / "source")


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
