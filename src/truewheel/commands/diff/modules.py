"""Lists a wheel's modules, and finds those that are gone although importing the package still needs them."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from truewheel.graph import Node
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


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


def still_imported(wheel: Wheel, modules: Mapping[str, Module], lost: Set[str]) -> dict[str, str]:
    """Return the `lost` modules that importing a top-level package always reaches, each with its importer."""
    reached = [name for name in modules if "." not in name]
    seen = set(reached)
    importers: dict[str, str] = {}
    for name in reached:
        if modules[name].is_extension:
            continue
        source = wheel.archive.read_small(modules[name].member)
        package = name if modules[name].member.endswith("/__init__.py") else name.rpartition(".")[0]
        for imported, is_surely_a_module in _imports(source, package):
            if imported in modules and imported not in seen:
                seen.add(imported)
                reached.append(imported)
            elif imported in lost and _is_missing(wheel, modules, imported, is_surely_a_module):
                importers.setdefault(imported, name)
    return importers


def _is_missing(wheel: Wheel, modules: Mapping[str, Module], name: str, is_surely_a_module: bool) -> bool:
    """Return whether nothing else can answer the import: not a dependency, a folder, or a name in the package."""
    parent, _, last = name.rpartition(".")
    if (
        parent not in modules
        or modules[parent].is_extension
        or wheel.has_folder(f"{places.SITE}/{name.replace('.', '/')}")
    ):
        return False
    source = wheel.archive.read_small(modules[parent].member)
    if b"__path__" in source or b"sys.modules" in source:
        return False
    if is_surely_a_module:
        return True
    for statement in _statements(source):
        is_import_from_itself = isinstance(statement, ast.ImportFrom) and statement.module in (None, parent)
        text = ast.unparse(statement)
        if not is_import_from_itself and (last in text or "import *" in text or "__getattr__" in text):
            return False
    return True


def _imports(source: bytes, package: str) -> Iterator[tuple[str, bool]]:
    """Yield what a module imports under no condition, and whether each can only be a module."""
    for statement in _statements(source):
        if isinstance(statement, ast.Import):
            bases, names = [alias.name for alias in statement.names], []
        elif isinstance(statement, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - statement.level] if statement.level else []
            bases = [".".join(filter(None, (*above, statement.module)))]
            names = [f"{bases[0]}.{alias.name}" for alias in statement.names]
        else:
            continue
        for base in bases:
            parts = base.split(".")
            yield from ((".".join(parts[: count + 1]), True) for count in range(len(parts)))
        yield from ((name, False) for name in names)


def _statements(source: bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # It may be for a newer Python than this one.
