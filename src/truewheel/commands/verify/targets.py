"""Finds what in a wheel can be imported or loaded."""

from collections.abc import Collection, Sequence
from configparser import Error as ParserError
from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from truewheel.commands.verify.attempts import Attempt, parents
from truewheel.graph import Node
from truewheel.wheel import places
from truewheel.wheel.entry_points import SCRIPT_GROUPS, read_entry_points
from truewheel.wheel.wheelfile import Wheel


@dataclass(frozen=True)
class Targets:
    """The modules that `verify` imports and the libraries that it loads, and those that it was told to skip."""

    packages: tuple[str, ...]  # The outermost regular packages, and the modules that are in none.
    extensions: dict[str, Node]  # By module name.
    libraries: tuple[Node, ...]
    entry_points: tuple[Attempt, ...]
    skipped: tuple[str, ...]
    loose: tuple[str, ...]  # The modules of namespace packages that are not taken for API.
    top_names: frozenset[str]  # Of every module in the wheel.
    main_packages: frozenset[str]  # Those that users install the wheel for.


def find_targets(wheel: Wheel, nodes: Collection[Node], skip: Sequence[str]) -> Targets:
    """List what to import and load, except what a glob in `skip` matches by module name or by member path."""
    extensions, libraries = {}, []
    for node in nodes:
        if node.in_wheel and node.is_extension and (module := module_at(node.place)):
            extensions[module] = node
        elif not node.is_program:
            libraries.append(node)
    sources = [wheel.place_of(member) for member in wheel.archive.members if member.endswith(".py")]
    modules = {module for place in sources if (module := module_at(place))}
    regular = {module_at(place) for place in sources if place.endswith("/__init__.py")}
    # In a namespace package, loose modules are as often examples as they are API. Those above a binary are API.
    above_binaries = {package for node in nodes for package in _packages_above(node)}
    outermost: list[str] = []
    loose: list[str] = []
    for module in sorted(modules):
        parent = module.rpartition(".")[0]
        is_api = module in regular or not parent or parent in above_binaries
        if regular.isdisjoint(parents(module)):
            (outermost if is_api else loose).append(module)
    # Each target, with the names by which a glob can mean it.
    aliases = {module: [module] for module in outermost}
    aliases |= {module: [module, node.location] for module, node in extensions.items()}
    aliases |= {node.location: [node.location] for node in libraries}
    entry_points = _entry_points(wheel)
    aliases |= {entry.subject: [entry.subject, entry.module, *parents(entry.module)] for entry in entry_points}
    skipped = [
        target for target, names in aliases.items() if any(fnmatchcase(name, glob) for name in names for glob in skip)
    ]
    public = [module for module in outermost if not module.startswith("_")]
    namesakes = [module for module in public if canonicalize_name(module) == canonicalize_name(wheel.name.distribution)]
    return Targets(
        packages=tuple(module for module in outermost if module not in skipped),
        extensions={module: node for module, node in extensions.items() if module not in skipped},
        libraries=tuple(node for node in libraries if node.location not in skipped),
        entry_points=tuple(entry for entry in entry_points if entry.subject not in skipped),
        skipped=tuple(skipped),
        loose=tuple(loose),
        top_names=frozenset(module.partition(".")[0] for module in (*modules, *extensions)),
        main_packages=frozenset(namesakes or (public if len(public) == 1 else ())),
    )


def _entry_points(wheel: Wheel) -> list[Attempt]:
    """Return an attempt for each entry point that names a module or an object."""
    try:
        groups = read_entry_points(wheel)
    except (ParserError, UnicodeDecodeError):
        return []  # The installer refuses it.
    attempts = []
    for group, entries in groups.items():
        for name, value in entries.items():
            target = value.partition("[")[0].replace(" ", "")
            module = target.partition(":")[0]
            if group in SCRIPT_GROUPS:
                attempts.append(Attempt("script", f"script {name}", f"script:{target}", module))
            elif all(map(str.isidentifier, module.split("."))):
                attempts.append(Attempt("plugin", f"{group} {name}", f"entry:{target}", module))
    return attempts


def module_at(place: str) -> str | None:
    """Return the name by which the file at `place` is imported, or None if it cannot be."""
    *folders, file = places.in_site_path(place).split("/")
    parts = [*folders, file.partition(".")[0]]
    if parts[-1] == "__init__":
        parts.pop()
    is_importable = places.in_site(place) and parts and all(map(str.isidentifier, folders)) and parts[-1] != "__main__"
    return ".".join(parts) if is_importable else None


def _packages_above(node: Node) -> Sequence[str]:
    """Return the dotted names of a binary's folder and of every folder above it."""
    package = places.in_site_path(node.folder).replace("/", ".")
    return [*parents(package), package]
