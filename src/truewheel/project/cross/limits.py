"""Finds, before anything is compiled, why a project cannot be built for a target."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from truewheel.config.project import Project
from truewheel.errors import Finding, new_finding
from truewheel.platforms.host import host_target
from truewheel.project import frontend
from truewheel.project.cargo import built_crates
from truewheel.project.cross.targets import platform_named
from truewheel.project.recipes.credits import is_shared
from truewheel.provenance.reading import read_bytes

_CXX_BINDINGS = ("pybind11", "nanobind")
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt", "meson.build")
_NAMES_CXX_SOURCE = re.compile(rb"\.(cpp|cxx|cc)\b")
_CXX_HEADER = re.compile(rb"^\s*#\s*include\s*<[a-z_]+>", re.MULTILINE)
_CONDA_SUBDIR = re.compile(rb'"subdir":\s*"linux-(\w+)"')
_NOT_BUILT = re.compile(r"\..*|.*(test|example|sample|bench|fuzz).*|docs?|tools|contrib|build|target|venv", re.I)


def obstacles(project: Project, name: str) -> Iterator[Finding]:
    """Report what is known to keep a project from being built for the target `name`."""
    platform = platform_named(name)
    where = "Windows" if platform.system.name == "windows" else "a musl system, such as Alpine"
    elsewhere = f"Leave this target out, and run `truewheel build` on {where}."
    if platform.flavour and built_crates(project, {}, {}):
        cause = "cannot be built from Rust: no standard library for this compiler can be fetched"
        yield new_finding("toolchain", name, cause, elsewhere)
    elif platform.flavour == "musl" and (evidence := _cxx_evidence(project)):
        yield new_finding("toolchain", name, f"has no C++ library, and the project {evidence}", elsewhere)
    for recipe in project.recipes[platform.system.name].values():
        if recipe.source_kind == "prefix" and _is_this_machines(Path(recipe.source).resolve()):
            cause = f"cannot take {recipe.name} from {recipe.source}, which holds this machine's libraries"
            yield new_finding("toolchain", name, cause, "Give the recipe a source, or build without `--target`.")


def _is_this_machines(prefix: Path) -> bool:
    """Return whether many packages share a prefix, unless conda filled it for another CPU."""
    if not is_shared(prefix):
        return False
    records = (read_bytes(file) for file in prefix.glob("conda-meta/*.json"))
    subdirs = {subdir for record in records for subdir in _CONDA_SUBDIR.findall(record)}
    own = b"64" if host_target().arch == "x86_64" else host_target().arch.encode()
    return not subdirs or own in subdirs


def _cxx_evidence(project: Project) -> str | None:
    """Say what shows that a project uses the C++ library, in words that continue "the project ..."."""
    if binding := next((name for name in _CXX_BINDINGS if name in frontend.requires(project)), None):
        return f"uses {binding}"
    local = [
        Path(one.source, one.subdirectory) for one in project.recipes["linux"].values() if one.source_kind == "path"
    ]
    for top in (project.root, *local):
        if source := _built_cxx_source(top):
            return f"compiles {os.path.relpath(source, project.root)}"
    return None


def _built_cxx_source(top: Path) -> Path | None:
    """Return a source that includes a standard C++ header, and that a build file in or above its folder names."""
    build_texts: dict[str, bytes] = {}
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not _NOT_BUILT.fullmatch(name))
        own = b"".join(read_bytes(Path(folder, name)) for name in _BUILD_FILES if name in names)
        text = build_texts[folder] = build_texts.get(os.path.dirname(folder), b"") + own
        for name in sorted(filter(_NAMES_CXX_SOURCE.search, map(os.fsencode, names))):
            source = Path(folder, os.fsdecode(name))
            if name in text and not _NOT_BUILT.fullmatch(source.stem) and _CXX_HEADER.search(read_bytes(source)):
                return source
    return None
