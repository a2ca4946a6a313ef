"""Lists a wheel's modules, and finds those that are gone although others still import them."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from truewheel.graph import Node
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_TEST_MODULE = re.compile(r"(^|\.)(tests?|conftest|test_\w+)(\.|$)")
_REDIRECTS_IMPORTS = re.compile(rb"__path__\s*(\+?=[^=]|\.(append|insert|extend))|sys\.modules\[.{1,200}\]\s*=[^=]")
_FROM_IMPORT = re.compile(rb"from +(\.*)([\w.]*) +import *(\([^)]{0,9999}|(?:\\\n|[^\n]){0,999})")
_PLAIN_IMPORT = re.compile(rb"import +([\w., ]{1,999})")


class Module(NamedTuple):
    """The member that an import finds."""

    member: str
    is_extension: bool


def modules_of(wheel: Wheel, nodes: Sequence[Node]) -> dict[str, Module]:
    """Return the wheel's modules by name. An extension comes before a source file, as it does for Python."""
    modules = [Module(member, is_extension=False) for member in wheel.archive.members if member.endswith(".py")]
    modules += [Module(node.location, is_extension=True) for node in nodes if node.is_extension]
    by_name = {}
    for module in modules:
        if places.in_site(place := wheel.place_of(module.member)):
            *folders, file = places.in_site_path(place).split("/")
            parts = [*folders, file.partition(".")[0]]
            if all(part.isidentifier() for part in parts):
                by_name[".".join(parts).removesuffix(".__init__")] = module
    return by_name


class Importer(NamedTuple):
    """A module that cannot be imported without one that is lost."""

    name: str
    is_vital: bool  # Whether importing a top-level package always reaches it.


def still_imported(wheel: Wheel, modules: Mapping[str, Module], lost: Mapping[str, Module]) -> dict[str, Importer]:
    """Return the `lost` modules that a remaining one imports under no condition, each with such an importer."""

    @cache
    def source_of(name: str) -> bytes:
        return b"" if modules[name].is_extension else wheel.archive.read_small(modules[name].member)

    def package_of(name: str) -> str:
        return name if modules[name].member.endswith("/__init__.py") else name.rpartition(".")[0]

    def imports_of(name: str) -> Iterator[tuple[str, bool]]:
        return _imports(_statements(source_of(name)), package_of(name))

    @cache
    def is_missing(name: str, is_surely_a_module: bool) -> bool:
        parent, _, last = name.rpartition(".")
        if not lost[name].is_extension and wheel.has_folder(f"{places.SITE}/{name.replace('.', '/')}"):
            return False  # It is now a namespace package.
        if parent not in modules:  # A dependency may have another part of a namespace package.
            return not parent and name not in sys.stdlib_module_names
        return not modules[parent].is_extension and not _may_provide(source_of(parent), last, is_surely_a_module)

    importers: dict[str, list[str]] = {}
    for name in modules:
        # Parsing is slow, so it is kept for those whose text seems to import a lost module.
        if not _TEST_MODULE.search(name) and any(
            map(lost.__contains__, _seemingly_imported(source_of(name), package_of(name)))
        ):
            for imported, is_surely_a_module in imports_of(name):
                if imported in lost and is_missing(imported, is_surely_a_module):
                    importers.setdefault(imported, []).append(name)
    reached = [name for name in modules if "." not in name] if importers else []
    seen = set(reached)
    for name in reached:
        fresh = dict.fromkeys(one for one, _ in imports_of(name) if one in modules and one not in seen)
        seen.update(fresh)
        reached += fresh
    return {
        name: max((Importer(one, one in seen) for one in own), key=lambda importer: importer.is_vital)
        for name, own in importers.items()
    }


def _seemingly_imported(source: bytes, package: str) -> Iterator[str]:
    """Yield all that a module may import, and more, going by its text."""
    for dots, module, names in _FROM_IMPORT.findall(source):
        base = _absolute(module.decode(), len(dots), package)
        yield from _with_parents(base)
        yield from (f"{base}.{name}" for name in re.findall(r"\w+", names.decode(errors="replace")))
    for names in _PLAIN_IMPORT.findall(source):
        for name in re.findall(r"[\w.]+", names.decode()):
            yield from _with_parents(name)


def _absolute(module: str, level: int, package: str) -> str:
    """Return the full name of what an import with `level` dots names, inside `package`."""
    above = package.split(".")[: package.count(".") + 2 - level] if level else []
    return ".".join(filter(None, (*above, module)))


def _with_parents(module: str) -> Iterator[str]:
    return accumulate(module.split("."), "{}.{}".format)


def _may_provide(source: bytes, name: str, is_surely_a_module: bool) -> bool:
    """Return whether a package's own code may answer an import of `name` from it."""
    if _REDIRECTS_IMPORTS.search(source):
        return True
    if is_surely_a_module:
        return False
    bound = {one for statement in _statements(source) for node in ast.walk(statement) for one in _bound_names(node)}
    return bool(bound & {name, "__getattr__"}) or ("*" in bound and not name.startswith("_"))


def _bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that a piece of code gives a value, other than by importing the package's own modules."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Import | ast.ImportFrom):
        is_from_itself = isinstance(node, ast.ImportFrom) and not node.module
        yield from filter(None, (alias.asname or (None if is_from_itself else alias.name) for alias in node.names))


def _imports(statements: Sequence[ast.stmt], package: str) -> Iterator[tuple[str, bool]]:
    """Yield what a module imports under no condition, and whether each can only be a module."""
    for statement in statements:
        if isinstance(statement, ast.Try) and all(isinstance(one.body[-1], ast.Raise) for one in statement.handlers):
            yield from _imports(statement.body, package)
            continue
        if isinstance(statement, ast.Import):
            bases, names = [alias.name for alias in statement.names], []
        elif isinstance(statement, ast.ImportFrom):
            bases = [_absolute(statement.module or "", statement.level, package)]
            names = [f"{bases[0]}.{alias.name}" for alias in statement.names]
        else:
            continue
        yield from ((one, True) for base in bases for one in _with_parents(base))
        yield from ((name, False) for name in names)


def _statements(source: bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # It may be for a newer Python than this one.
