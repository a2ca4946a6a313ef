"""Builds recipes in dependency order, each once for its source, options, toolchain and target."""

import graphlib
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from truewheel.config import Settings
from truewheel.config.component import Component, purl
from truewheel.config.libraries import Variant
from truewheel.config.project import Project
from truewheel.config.recipes import Recipe
from truewheel.config.table import component_from
from truewheel.errors import problem, usage_error
from truewheel.platforms.host import host_target
from truewheel.project.recipes.environment import with_prefixes
from truewheel.project.recipes.prefix import Prefix, inspect_prefix, installed_version
from truewheel.project.recipes.sources import fetch, source_identity
from truewheel.project.recipes.toolchain import Toolchain, has_compiler
from truewheel.provenance.owners import read_marker, write_marker
from truewheel.results import Progress
from truewheel.util import processes
from truewheel.util.cache import cached, key_of
from truewheel.util.files import map_file

_CMAKE_DEFAULTS = {"CMAKE_BUILD_TYPE": "Release", "BUILD_SHARED_LIBS": "ON", "CMAKE_POSITION_INDEPENDENT_CODE": "ON"}
_NINJA_PROGRESS = re.compile(rb"\[(\d+)/(\d+)\]")
_FIRST_ERROR = re.compile(r"^FAILED:|CMake Error|\berror\b[: ]")
_LOG_LINES = 25


def build_recipes(
    project: Project, toolchain: Toolchain, settings: Settings, variant: Variant | None, progress: Progress | None
) -> list[Prefix]:
    """Build the project's recipes, or take them from the cache, and return their prefixes in build order."""
    recipes = dict(project.recipes[toolchain.target.system.name])
    if variant:
        for name in {library.recipe for library in project.libraries if library.recipe}:
            recipes[name] = _for_variant(project, recipes[name], variant)
    prefixes: dict[str, Prefix] = {}
    all_needs: dict[str, list[str]] = {}  # Direct and indirect.
    for name in _build_order(project, recipes):
        needs = []
        for need in recipes[name].needs:
            needs += [need, *all_needs[need]]
        all_needs[name] = list(dict.fromkeys(needs))
        needed = [prefixes[need] for need in all_needs[name]]
        prefixes[name] = _prefix(recipes[name], needed, project, toolchain, settings, progress)
    return list(prefixes.values())


def _build_order(project: Project, recipes: Mapping[str, Recipe]) -> list[str]:
    sorter = graphlib.TopologicalSorter({name: recipe.needs for name, recipe in recipes.items()})
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cause = f"dependencies need each other: {' → '.join(error.args[1])}"
        raise usage_error(project.file, cause, "Break the cycle in `needs`.") from None


def _for_variant(project: Project, recipe: Recipe, variant: Variant) -> Recipe:
    if variant.cmake and (recipe.commands or recipe.source_kind == "prefix"):
        cause = f"the variant {variant.name} has CMake options, but truewheel does not run CMake for {recipe.name}"
        hint = "Make it a CMake recipe, or build the variant yourself and pass `--sdk`."
        raise usage_error(project.file, cause, hint)
    return replace(recipe, cmake={**recipe.cmake, **variant.cmake})


def _prefix(
    recipe: Recipe,
    needs: Sequence[Prefix],
    project: Project,
    toolchain: Toolchain,
    settings: Settings,
    progress: Progress | None,
) -> Prefix:
    """Return a recipe's prefix, building it first unless it is prebuilt or cached."""
    if recipe.source_kind == "prefix":
        root = Path(recipe.source)
        recipe = replace(recipe, licensing=replace(recipe.licensing, version=installed_version(recipe, root)))
        return inspect_prefix(recipe, root, _component(recipe, [root, project.root]), key_of(recipe))
    options = {
        **_CMAKE_DEFAULTS,
        **toolchain.target.cmake_options(host_target(), settings.support, [need.lib for need in needs]),
        "CMAKE_PREFIX_PATH": ";".join(need.root.as_posix() for need in needs),
        **recipe.cmake,
    }
    # The key leaves out where the source lies, and what only the backend is told: neither changes what is built.
    inputs = replace(recipe, source="", env={}, libs=())
    needs_keys = [(need.key, need.recipe.env, need.libs) for need in needs]
    own_texts = [map_file(path)[:] for name in recipe.license_files if (path := project.root / name).is_file()]
    key = key_of(inputs, source_identity(recipe), options, toolchain.identity, toolchain.target, needs_keys, own_texts)
    fill = partial(
        _build, recipe, options, with_prefixes(toolchain, needs), toolchain, settings.jobs, project, progress
    )
    root = cached("recipes", f"{recipe.name}-{key}", fill) / "prefix"
    return inspect_prefix(recipe, root, read_marker(root) or Component(recipe.name), key)


def _build(
    recipe: Recipe,
    options: Mapping[str, str],
    variables: Mapping[str, str],
    toolchain: Toolchain,
    jobs: int,
    project: Project,
    progress: Progress | None,
    folder: Path,
) -> None:
    """Fetch, build and install a recipe in its cache folder."""
    if progress:
        progress(f"Fetching {recipe.name}", 0, 1)
    source, work, prefix, log_file = fetch(recipe), folder / "work", folder / "prefix", folder / "build.log"
    component = _component(recipe, [source, project.root])  # Before the long part, in case a file is misnamed.
    prefix.mkdir()
    if recipe.commands:
        shutil.copytree(source, work, symlinks=True)  # Commands may build in the tree.
    else:
        work.mkdir()

    with log_file.open("wb", buffering=0) as log:

        def on_output(chunk: bytes) -> None:
            log.write(chunk)
            if progress and (steps := _NINJA_PROGRESS.findall(chunk)):
                progress(f"Building {recipe.name}", *map(int, steps[-1]))

        for command in _commands(recipe, options, source, prefix, toolchain, jobs):
            if progress:
                progress(f"Building {recipe.name}", 0, 1)
            log.write(f"$ {command if isinstance(command, str) else shlex.join(command)}\n".encode())
            finished = processes.run(command, env={**variables, "PREFIX": str(prefix)}, cwd=work, on_output=on_output)
            if finished.status != 0:
                cause = f"its build {finished.describe_exit()}:\n{_log_excerpt(finished.output)}"
                raise problem("recipe", recipe.name, cause, f"The whole log is {log_file}.")
    write_marker(prefix, component)
    shutil.rmtree(work, ignore_errors=True)


def _commands(
    recipe: Recipe, options: Mapping[str, str], source: Path, prefix: Path, toolchain: Toolchain, jobs: int
) -> Iterator[str | list[str]]:
    if recipe.commands:
        for command in recipe.commands:
            yield command.replace("{prefix}", processes.quoted(prefix)).replace("{jobs}", str(jobs))
        return
    cmake = shutil.which("cmake", path=toolchain.variables["PATH"]) or "cmake"
    definitions = [
        f"-D{name}={value}" for name, value in {**options, "CMAKE_INSTALL_PREFIX": prefix.as_posix()}.items()
    ]
    generator = toolchain.target.cmake_generator(has_compiler(toolchain.variables))
    yield [cmake, "-S", str(source), "-B", ".", *generator, *definitions]
    yield [cmake, "--build", ".", "--config", "Release", "--parallel", str(jobs)]
    yield [cmake, "--install", ".", "--config", "Release"]


def _component(recipe: Recipe, folders: list[Path]) -> Component:
    where = f"tool.truewheel.deps.{recipe.name}"
    own = component_from(recipe.name, recipe.licensing, folders, where)
    parts = tuple(
        component_from(name, licensing, folders, f"{where}.contains.{name}")
        for name, licensing in recipe.contains.items()
    )
    checksum = f"sha256:{recipe.sha256}" if recipe.sha256 else ""
    return replace(own, purl=purl("generic", own.name, own.version, checksum=checksum), contains=parts)


def _log_excerpt(output: str) -> str:
    """Return the lines of a build's output that start at its first error, or else its last lines.

    The end alone would not do: in a parallel build, other jobs' output follows the error.
    """
    lines = [line[:300] for line in output.strip().splitlines()]
    first = next((index for index, line in enumerate(lines) if _FIRST_ERROR.search(line)), len(lines))
    start = min(first, max(0, len(lines) - _LOG_LINES))
    return "\n".join(lines[start : start + _LOG_LINES])
