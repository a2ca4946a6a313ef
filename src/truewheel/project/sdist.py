"""Checks that a project's sdist holds the files that its configuration names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from truewheel.config.project import Project, load_project
from truewheel.config.recipes import Recipe
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.project.cargo import built_crates
from truewheel.project.frontend import is_wrapped
from truewheel.project.recipes.build_systems import build_system_of
from truewheel.project.recipes.inputs import project_paths
from truewheel.util.unpack import unpack

_HINT = "Have the backend include it: `MANIFEST.in` for setuptools, `include` or a git commit for the others."


def check_contents(sdist: Path, project: Project, out_dir: Path, scratch: Path) -> Iterator[Finding]:
    """Unpack an sdist, and report the files that it needs but lacks, and any earlier wheels in it."""
    unpack(sdist, scratch)
    top = scratch / sdist.name.removesuffix(".tar.gz")
    if out_dir.resolve().is_relative_to(project.root.resolve()):
        relative = out_dir.resolve().relative_to(project.root.resolve())
        if any((top / relative).glob("*.whl")):
            cause = f"holds the earlier wheels in {relative}"
            hint = f"Add `{relative}` to `.gitignore`, or empty it, and build again."
            yield new_finding("sdist-contents", sdist.name, cause, hint, severity="warning")
    for what in dict.fromkeys(_missing_files(project, top)):
        yield new_finding("sdist-contents", sdist.name, f"cannot be built, since it lacks {what}", _HINT)
    # The project's own backend does not read the recipes, so only `truewheel build` would miss their files.
    if project.has_recipes and not is_wrapped(project):
        for what in dict.fromkeys(_missing_for_truewheel_build(project, top)):
            cause = f"cannot be built by `truewheel build`, since it lacks {what}"
            yield new_finding("sdist-contents", sdist.name, cause, _HINT, severity="warning")


def _missing_files(project: Project, top: Path) -> Iterator[str]:
    try:
        unpacked = load_project(top, use_config=is_wrapped(project))
    except TruewheelError as error:
        yield f"a file that its configuration names ({error.findings[0].message})"
        return
    if len(built_crates(unpacked, {}, {})) < len(built_crates(project, {}, {})):
        yield "Cargo.toml"
    if is_wrapped(project):
        yield from _missing_for_our_backend(project, unpacked)


def _missing_for_truewheel_build(project: Project, top: Path) -> Iterator[str]:
    try:
        unpacked = load_project(top)
    except TruewheelError as error:
        yield f"a file that its configuration names ({error.findings[0].message})"
        return
    yield from _missing_for_recipes(project, unpacked)


def _missing_for_our_backend(project: Project, unpacked: Project) -> Iterator[str]:
    yield from _missing_for_recipes(project, unpacked)
    names = [project.sdk_version_file, project.suffix_file]
    names += [name for library in project.libraries for name in library.licensing.files]
    yield from _missing_of(names, project, unpacked)


def _missing_of(names: Iterable[str], project: Project, unpacked: Project) -> Iterator[str]:
    yield from (name for name in names if (project.root / name).is_file() and not (unpacked.root / name).is_file())


def _missing_for_recipes(project: Project, unpacked: Project) -> Iterator[str]:
    """Yield what the sdist lacks of the recipes' files, for any system."""
    for recipes in unpacked.recipes.values():
        for name, recipe in recipes.items():
            if recipe.source_kind == "path" and not _has_source(recipe, unpacked):
                yield f"the source of {name}"
            for patch in map(Path, recipe.patches):
                if not (patch.is_file() and patch.is_relative_to(unpacked.root)):
                    yield f"the patch {patch.name} of {name}"
            for path in project_paths(recipe, project.root):
                relative = os.path.relpath(path, project.root)
                if not path.is_relative_to(project.root) or not (unpacked.root / relative).exists():
                    yield f"{relative}, which {name} names with `{{project}}`"
            source = Path(recipe.source, recipe.subdirectory)
            outside = [file for file in recipe.license_files if not os.path.isfile(source / file)]
            yield from _missing_of(outside, project, unpacked)


def _has_source(recipe: Recipe, unpacked: Project) -> bool:
    top = Path(recipe.source)
    is_there = top.is_file() or bool(build_system_of(recipe, top / recipe.subdirectory))
    return is_there and top.is_relative_to(unpacked.root)
