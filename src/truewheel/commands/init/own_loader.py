"""Finds where a wrapper's own code looks for its library, on each platform."""

import ast
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from truewheel.commands.init.evaluation import Evaluator, RaisedError
from truewheel.commands.init.layout import Module
from truewheel.commands.init.stand_ins import PLATFORMS, SITE, UNKNOWN, Imported, Platform

_OPENERS = {"CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen"}
_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib|dll)", re.IGNORECASE)
_OF_THE_SYSTEM = re.compile(r"(lib)?(c|m|dl|pthread|System|kernel32|msvcrt|stdc\+\+|gomp)(\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class OwnLoader:
    """The code of a project's own that opens a library with ctypes or cffi."""

    file: Path
    paths: Mapping[Platform, Sequence[str]]  # What it opens in the wheel. Platforms with nothing are left out.
    override: str  # The environment variable that names another file for it to open, if there is one.


class _LoaderEvaluator(Evaluator):
    """Takes a file to exist if it is in one of the project's packages, where a build could put it."""

    def __init__(
        self, modules: Mapping[str, Module], platform: Platform, packages: Collection[str], variables: Mapping[str, str]
    ) -> None:
        super().__init__(modules, platform)
        self._packages, self._variables = packages, variables
        self.opened: list[str] = []
        self.handed_on: list[str] = []  # To an object, such as a loader class, that is not followed.
        self.variables_read: list[str] = []

    def outside_call(self, callee: object, method: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        dotted = ".".join(filter(None, [callee.name if isinstance(callee, Imported) else "", method]))
        name, first = dotted.rpartition(".")[2], next(iter(arguments), None)
        if dotted in ("os.environ.get", "os.getenv") and isinstance(first, str):
            self.variables_read.append(first)
            return self._variables.get(first, arguments[1] if arguments[1:] else keywords.get("default"))
        if name in ("exists", "isfile", "is_file", "isdir", "is_dir"):
            path = callee if isinstance(callee, PurePosixPath) else first
            if not isinstance(path, str | PurePosixPath):
                return UNKNOWN
            member = self._member(path)
            return bool(member) and not ("dir" in name and _LIBRARY.fullmatch(member))
        if name == "find_library":
            return None
        member = self._member(first)
        if name in _OPENERS and member:
            self.opened.append(member)
        elif name in _OPENERS and self.try_depth and first and not _OF_THE_SYSTEM.fullmatch(str(first)):
            raise RaisedError  # So that the next place is tried, as on a machine that has only the wheel.
        elif callee is UNKNOWN and not method and _LIBRARY.fullmatch(member):
            self.handed_on.append(member)
        return UNKNOWN

    def _member(self, path: object) -> str:
        """Return a path as it would be in the wheel, or "" if it is not in one of the project's packages."""
        if not isinstance(path, str | PurePosixPath):
            return ""
        text = posixpath.normpath(str(path).replace("\\", "/"))
        is_inside = any(f"{text}/".startswith(f"{SITE}/{package}/") for package in self._packages)
        # A single module keeps its library beside itself.
        if posixpath.dirname(text) == SITE and _LIBRARY.fullmatch(text):
            is_inside = any("/" not in module.path for module in self.modules.values())
        return text.removeprefix(f"{SITE}/") if is_inside else ""


def find_own_loader(modules: Mapping[str, Module], packages: Collection[str]) -> OwnLoader | None:
    """Return the project's own loader, if it has one. `packages` are the wheel's folders that may hold a library."""
    openers = [name for name, module in modules.items() if _opens_a_library(module.tree)]
    if not openers:
        return None
    runs = {platform: _evaluate(modules, openers, platform, packages, {}) for platform in PLATFORMS}
    paths = {platform: _paths(run) for platform, run in runs.items() if _paths(run)}
    override = ""
    for platform, (path, *_) in list(paths.items())[:1]:
        other = posixpath.join(posixpath.dirname(path), "liboverride.so")
        for variable in dict.fromkeys(runs[platform].variables_read):
            if other in _paths(_evaluate(modules, openers, platform, packages, {variable: f"{SITE}/{other}"})):
                override = override or variable
    return OwnLoader(modules[openers[0]].file, paths, override)


def _evaluate(
    modules: Mapping[str, Module],
    openers: Sequence[str],
    platform: Platform,
    packages: Collection[str],
    variables: Mapping[str, str],
) -> _LoaderEvaluator:
    """Import every module. If that opens nothing, call the functions that do, as a first use would."""
    evaluator = _LoaderEvaluator(modules, platform, packages, variables)
    with suppress(RecursionError):
        for name in (*openers, *modules):
            evaluator.module(name)
        if not _paths(evaluator):
            for name in openers:
                for node in ast.walk(modules[name].tree):
                    if isinstance(node, ast.FunctionDef) and _opens_a_library(node):
                        evaluator.call_alone(name, node)
    return evaluator


def _paths(evaluator: _LoaderEvaluator) -> list[str]:
    return list(dict.fromkeys(evaluator.opened or evaluator.handed_on))


def _opens_a_library(tree: ast.AST) -> bool:
    """Return whether the code calls ctypes or cffi to open something other than the system's own libraries."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [argument, *_]) if name in _OPENERS:
                if not _is_of_the_system(argument):
                    return True
            case ast.Call(ast.Attribute(ast.Name("ctypeslib") | ast.Attribute(_, "ctypeslib"), "load_library")):
                return True
            case ast.Assign(_, value) | ast.Return(value) if _is_an_opener(value):
                return True
    return False


def _is_an_opener(node: ast.expr | None) -> bool:
    """Return whether an expression stands for `CDLL` or the like, which is then called by another name."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name in _OPENERS
        case ast.IfExp(_, one, other):
            return _is_an_opener(one) or _is_an_opener(other)
    return False


def _is_of_the_system(argument: ast.expr) -> bool:
    match argument:
        case ast.Constant(value) | ast.Call(
            ast.Name("find_library") | ast.Attribute(_, "find_library"), [ast.Constant(value)]
        ):
            return value is None or bool(_OF_THE_SYSTEM.fullmatch(str(value)))
    return False
