"""Checks that a project's sdist holds the files that its configuration names."""

from collections.abc import Iterator
from pathlib import Path

from truewheel.config.project import Project, load_project
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.project.cargo import built_crates
from truewheel.project.frontend import is_wrapped
from truewheel.project.unpack import unpack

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


def _missing_for_our_backend(project: Project, unpacked: Project) -> Iterator[str]:
    recipes = [recipe for by_name in unpacked.recipes.values() for recipe in by_name.values()]
    for recipe in recipes:
        source = Path(recipe.source, recipe.subdirectory)
        is_there = source.is_dir() if recipe.commands else (source / "CMakeLists.txt").is_file()
        if recipe.source_kind == "path" and not (is_there and source.is_relative_to(unpacked.root)):
            yield f"the source of {recipe.name}"
    names = [project.sdk_version_file, project.suffix_file]
    names += [name for library in project.libraries for name in library.licensing.files]
    for recipe in recipes:
        names += [name for name in recipe.license_files if not Path(recipe.source, recipe.subdirectory, name).is_file()]
    yield from (name for name in names if (project.root / name).is_file() and not (unpacked.root / name).is_file())
