"""Finds the Python code that a project ships: its packages, or its single modules."""

import ast
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

_NOT_THE_PACKAGE = {"tests", "test", "docs", "examples", "scripts", "benchmarks", "build"}
_NOT_A_MODULE = ("setup.py", "conftest.py", "noxfile.py", "test*.py")
_PACKAGE_FOLDERS = ("", "src", "lib", "python", "bindings", "bindings/python")  # Each after those above it.


class Module(NamedTuple):
    """A source file that the project ships."""

    file: Path
    path: str  # In the wheel.
    tree: ast.Module

    @property
    def package(self) -> str:
        """The dotted name of the package that holds it."""
        return self.path.rpartition("/")[0].replace("/", ".")


def top_level_packages(root: Path) -> dict[str, Path]:
    """Return the folder of each package that the project seems to ship, by its path in the wheel."""
    paths = {}
    for base in (root / name for name in _PACKAGE_FOLDERS):
        for pattern in ("*/__init__.py", "*/*/__init__.py"):  # The second is for a namespace package.
            for file in sorted(base.glob(pattern)):
                if _NOT_THE_PACKAGE.intersection(file.relative_to(base).parts):
                    continue
                if not (file.parent.parent / "__init__.py").exists():
                    paths[file.parent] = file.parent.relative_to(base).as_posix()
    return {path: folder for folder, path in paths.items()}


def single_modules(root: Path, names: Iterable[str]) -> dict[str, Path]:
    """Return the file of each of the named modules that is outside any package, by its path in the wheel."""
    files = [root / folder / f"{name}.py" for folder in _PACKAGE_FOLDERS for name in names if name.isidentifier()]
    return {file.name: file for file in files if file.is_file() and not any(map(file.match, _NOT_A_MODULE))}


def read_modules(tops: Mapping[str, Path]) -> dict[str, Module]:
    """Parse the given packages and single modules, and return each module by its dotted name."""
    modules = {}
    for top, location in tops.items():
        files = {top: location}
        if location.is_dir():
            files = {f"{top}/{file.relative_to(location).as_posix()}": file for file in sorted(location.rglob("*.py"))}
        for path, file in files.items():
            if not {"test", "tests"}.intersection(path.split("/")) and (tree := parse(file)):
                modules[path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")] = Module(file, path, tree)
    return modules


def parse(file: Path) -> ast.Module | None:
    """Return a file's syntax tree, or None if it is absent or is not Python that this interpreter knows."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of an invalid escape, say, which is not ours to report.
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
