"""Builds recipes in dependency order, each once for its source, options, toolchain and target."""

import graphlib
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.config.libraries import Variant
from truewheel.config.project import Project
from truewheel.config.recipes import Recipe
from truewheel.errors import problem, usage_error
from truewheel.platforms.host import host_target
from truewheel.project.cures import cure_for_target
from truewheel.project.logs import new_log_folder
from truewheel.project.recipes.build_systems import Job, Steps, even_out_times, steps_of
from truewheel.project.recipes.credits import is_shared, recipe_component, with_installed_owner
from truewheel.project.recipes.environment import with_prefixes
from truewheel.project.recipes.inputs import project_paths
from truewheel.project.recipes.patches import apply_patches
from truewheel.project.recipes.prefix import Prefix, inspect_prefix, installed_version, link_scripts
from truewheel.project.recipes.snapshot import Snapshot, changed_error, copy_unchanged, file_hash, take_snapshot
from truewheel.project.recipes.sources import Source, find_source, without_repository
from truewheel.project.recipes.toolchain import Toolchain
from truewheel.project.recipes.tools import with_tools
from truewheel.provenance.owners import read_marker, write_marker
from truewheel.results import Progress
from truewheel.util import processes
from truewheel.util.cache import cached, key_of, lookup, remove_tree

_CMAKE_DEFAULTS = {"CMAKE_BUILD_TYPE": "Release", "BUILD_SHARED_LIBS": "ON", "CMAKE_POSITION_INDEPENDENT_CODE": "ON"}
_NINJA_PROGRESS = re.compile(rb"\[(\d+)/(\d+)\]")
_FIRST_ERROR = re.compile(r"^FAILED:|CMake Error|\bERROR: |\berror\b[: ]")
_TOOL_TOO_OLD = re.compile(r"CMake \S+ or higher is required|Meson version is \S+ but project requires")
_ABSENT_FILE = re.compile(r"No such file|does not exist|not an existing|[Cc]annot\s+(find|open)|not found")
_LOG_LINES = 25


@dataclass(frozen=True)
class _Context:
    """What the recipes of one build share."""

    project: Project
    toolchain: Toolchain
    settings: Settings
    progress: Progress | None
    log_folder: Callable[[], Path]  # Called only when something has to be built.

    def announce(self, step: str, done: int = 0, total: int = 1) -> None:
        if self.progress:
            self.progress(step, done, total)

    def log_of(self, recipe: Recipe) -> Path:
        return self.log_folder() / f"recipe-{recipe.name}.log"


@dataclass(frozen=True)
class _Inputs:
    """The files that a recipe is built from, as they were when its key was made."""

    source: Source
    project_files: Snapshot
    patches: Sequence[str]  # The hash of each.
    license_files: Sequence[str]  # The hash of each that may lie outside the source.

    @property
    def key(self) -> str:
        return key_of(self.source.identity, self.project_files.key, self.patches, self.license_files)


def build_recipes(
    project: Project,
    toolchain: Toolchain,
    settings: Settings,
    variant: Variant | None,
    progress: Progress | None,
    logs: Path | None,
) -> list[Prefix]:
    """Build the project's recipes, or take them from the cache, and return their prefixes in build order.

    Their logs go into the folder `logs`, or else into a new one.
    """
    context = _Context(project, toolchain, settings, progress, cache(lambda: logs or new_log_folder(project.root)))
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
        prefixes[name] = _prefix(recipes[name], needed, context)
    return list(prefixes.values())


def _build_order(project: Project, recipes: Mapping[str, Recipe]) -> list[str]:
    sorter = graphlib.TopologicalSorter({name: recipe.needs for name, recipe in recipes.items()})
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cause = f"dependencies need each other: {' → '.join(error.args[1])}"
        raise usage_error(project.file, cause, "Break the cycle in `needs`.") from None


def _for_variant(project: Project, recipe: Recipe, variant: Variant) -> Recipe:
    if not variant.cmake:
        return recipe
    if recipe.build_system not in ("", "cmake") or recipe.source_kind == "prefix":
        cause = f"the variant {variant.name} has CMake options, but truewheel does not run CMake for {recipe.name}"
        hint = "Make it a CMake recipe, or build the variant yourself and pass `--sdk`."
        raise usage_error(project.file, cause, hint)
    return replace(recipe, build_system="cmake", cmake={**recipe.cmake, **variant.cmake})


def _prefix(recipe: Recipe, needs: Sequence[Prefix], context: _Context) -> Prefix:
    """Return a recipe's prefix, building it first unless it is prebuilt or cached."""
    project, toolchain = context.project, context.toolchain
    if recipe.source_kind == "prefix":
        return _existing_prefix(recipe, project)
    options = {
        **_CMAKE_DEFAULTS,
        **toolchain.target.cmake_options(host_target(), context.settings.support, [need.lib for need in needs]),
        "CMAKE_PREFIX_PATH": ";".join(need.root.as_posix() for need in needs),
        **recipe.cmake,
    }
    root = project.root.resolve()
    inputs = _Inputs(
        find_source(recipe, root),
        take_snapshot(root, project_paths(recipe, root)),
        [file_hash(Path(patch)) for patch in recipe.patches],
        _license_hashes(recipe, project),
    )
    # The key leaves out where the files lie, and what only the backend is told: neither changes what is built.
    described = replace(recipe, source="", patches=(), env={}, libs=())
    needs_keys = [(need.key, need.recipe.env, need.libs) for need in needs]
    key = key_of(described, inputs.key, options, toolchain.identity, toolchain.target, needs_keys)
    name = f"{recipe.name}-{key}"
    if not lookup("recipes", name):
        context.announce(f"Preparing {recipe.name}")  # This includes any wait for another build of it.
    prefix = cached("recipes", name, partial(_build, recipe, inputs, options, needs, context)) / "prefix"
    return inspect_prefix(recipe, prefix, read_marker(prefix) or Component(recipe.name), key)


def _existing_prefix(recipe: Recipe, project: Project) -> Prefix:
    root = Path(recipe.source)
    recipe = replace(recipe, licensing=replace(recipe.licensing, version=installed_version(recipe, root)))
    prefix = inspect_prefix(recipe, root, recipe_component(recipe, [root], [project.root], ""), "")
    prefix = with_installed_owner(prefix)
    # What needs it may hold its code, so is built again when that is replaced.
    libraries = [file_hash(file) for file in prefix.library_files()]
    if is_shared(root.resolve()):  # The rest there belongs to other packages.
        return replace(prefix, key=key_of(recipe, libraries))
    headers = take_snapshot(root.resolve(), [root.resolve() / "include"]).key
    # An SDK may hold gigabytes of these, so they are not read.
    archives = sorted([*prefix.lib.glob("*.a"), *prefix.lib.glob("*.lib")])
    states = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in archives if file.is_file()]
    return replace(prefix, key=key_of(recipe, libraries, headers, [] if recipe.libs else states))


def _license_folders(recipe: Recipe, project: Project) -> list[Path]:
    """Return where a licence file is looked for if the copy of the source lacks it, as it may `../LICENSE`."""
    if recipe.source_kind == "path":
        return [Path(recipe.source, recipe.subdirectory), project.root]
    return [project.root]


def _license_hashes(recipe: Recipe, project: Project) -> list[str]:
    paths = [folder / name for name in recipe.license_files for folder in _license_folders(recipe, project)]
    return [file_hash(path) for path in paths if os.path.isfile(path)]


def _build(
    recipe: Recipe,
    inputs: _Inputs,
    cmake_options: Mapping[str, str],
    needs: Sequence[Prefix],
    context: _Context,
    folder: Path,
) -> None:
    """Copy a recipe's inputs into its cache folder, and build and install it there."""
    project, log = context.project, context.log_of(recipe)
    scratch, prefix = folder / "tmp", folder / "prefix"
    (scratch / "work").mkdir(parents=True)
    prefix.mkdir()
    variables = without_repository(with_prefixes(context.toolchain, needs))
    # If the cache lies in some repository, the build must not take its version from there.
    variables |= {"PREFIX": str(prefix), "GIT_CEILING_DIRECTORIES": str(folder.resolve())}
    variables.pop("DESTDIR", None)  # It would move what is installed out of the prefix.

    top = inputs.source.copy_to(scratch / "source")
    source, project_copy = top / recipe.subdirectory, inputs.project_files.copy_to(scratch / "project")
    if not source.is_dir():
        raise problem("recipe", recipe.name, f"its source has no {recipe.subdirectory}", "Correct `subdirectory`.")
    even_out_times(source)
    patches = {scratch / f"{number}.patch": patch for number, patch in enumerate(recipe.patches)}
    for (copy, patch), digest in zip(patches.items(), inputs.patches, strict=True):
        copy_unchanged(Path(patch), copy, digest)
    apply_patches(patches, top, variables, log)
    in_source = [source, *(above for above in source.parents if above.is_relative_to(top))]
    # Before the long part, in case a file is misnamed.
    component = recipe_component(recipe, in_source, _license_folders(recipe, project), inputs.source.sha256)
    if _license_hashes(recipe, project) != inputs.license_files:
        raise changed_error(f"a licence file of {recipe.name}")

    jobs, work = context.settings.jobs, scratch / "work"
    steps = steps_of(Job(recipe, context.toolchain, cmake_options, variables, jobs, source, project_copy, work, prefix))
    _run(recipe, steps, context)
    write_marker(prefix, component)
    if context.toolchain.is_cross:
        link_scripts(prefix)
    remove_tree(scratch)


def _run(recipe: Recipe, steps: Steps, context: _Context) -> None:
    """Run a recipe's commands, with the tools that they need."""
    log = context.log_of(recipe)
    variables = with_tools(steps.variables, steps.tools, recipe.tools, context.project.root, log, context.progress)
    title = f"Building {recipe.name} (log: {log})"

    def count_steps(chunk: bytes) -> None:
        if counts := _NINJA_PROGRESS.findall(chunk):
            context.announce(title, *map(int, counts[-1]))

    commands = [_located(command, recipe, variables) for command in steps.commands]
    context.announce(title)
    for command in commands:
        finished = processes.run(command, env=variables, cwd=steps.cwd, on_output=count_steps, log=log)
        if finished.status != 0:
            cause = f"its build {finished.describe_exit()}:\n{_log_excerpt(finished.output)}"
            cure = _cure(recipe, finished.output)
            if target := variables.get("TRUEWHEEL_TARGET"):
                cure = cure_for_target(target, finished.output) or cure
            raise problem("recipe", recipe.name, cause, f"{cure}The whole log is {log}.")


def _located(command: str | Sequence[str], recipe: Recipe, variables: Mapping[str, str]) -> str | Sequence[str]:
    """Return a command with its program's full path, since Windows would not search the child's PATH."""
    if isinstance(command, str) or command[0].startswith("./"):
        return command
    if program := shutil.which(command[0], path=variables["PATH"]):
        return [program, *command[1:]]
    hint = "Install autoconf, automake and libtool." if command[0] == "autoreconf" else "Install it."
    raise problem("missing-tool", command[0], f"is needed to build {recipe.name}, and is not on PATH", hint)


def _cure(recipe: Recipe, output: str) -> str:
    """Return advice for the failures that truewheel's way of building can cause, as a sentence and a space."""
    if _TOOL_TOO_OLD.search(output):
        return 'For a current build tool, add `tools = ["cmake"]` or `tools = ["meson"]`. '
    if recipe.source_kind == "path" and os.path.isdir(recipe.source) and _ABSENT_FILE.search(output):
        return (
            "It is built from a copy of `path`, without `.git`. If it reads files outside, "
            "set `path` to a folder that holds them too, and use `subdirectory`. "
        )
    return ""


def _log_excerpt(output: str) -> str:
    """Return the lines of a build's output that start at its first error, or else its last lines.

    The end alone would not do: in a parallel build, other jobs' output follows the error.
    """
    lines = [line[:300] for line in output.strip().splitlines()]
    first = next((index for index, line in enumerate(lines) if _FIRST_ERROR.search(line)), len(lines))
    start = min(first, max(0, len(lines) - _LOG_LINES))
    return "\n".join(lines[start : start + _LOG_LINES])
