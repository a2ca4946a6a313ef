"""What in a wheel can be imported or loaded."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from truewheel.graph import Node
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


@dataclass(frozen=True)
class Targets:
    packages: tuple[str, ...]  # The outermost regular packages, and the modules that are in none.
    extensions: dict[str, Node]  # By module name.
    libraries: tuple[Node, ...]
    skipped: tuple[str, ...]


def find_targets(wheel: Wheel, nodes: Collection[Node], skip: Sequence[str]) -> Targets:
    """`skip` has globs for modules' names and members' paths."""
    extensions, libraries = {}, []
    for node in nodes:
        if node.in_wheel and node.is_extension and (module := _module(node.place)):
            extensions[module] = node
        elif not node.is_program:
            libraries.append(node)
    sources = [wheel.place_of(member) for member in wheel.archive.members if member.endswith(".py")]
    modules = {module for place in sources if (module := _module(place))}
    regular = {_module(place) for place in sources if place.endswith("/__init__.py")}
    # In a namespace package, loose modules are as often examples as they are API. Those above a binary are API.
    above_binaries = {
        parent for n in nodes for parent in _parents(places.in_site_path(n.folder).replace("/", ".") + ".")
    }
    outermost = [
        module
        for module in sorted(modules)
        if (module in regular or module.rpartition(".")[0] in {"", *above_binaries})
        and not regular & set(_parents(module))
    ]
    names = {**{m: [m] for m in outermost}, **{m: [m, node.location] for m, node in extensions.items()}}
    names |= {node.location: [node.location] for node in libraries}
    skipped = [key for key, own in names.items() if any(fnmatchcase(name, glob) for name in own for glob in skip)]
    return Targets(
        packages=tuple(module for module in outermost if module not in skipped),
        extensions={module: node for module, node in extensions.items() if module not in skipped},
        libraries=tuple(node for node in libraries if node.location not in skipped),
        skipped=tuple(skipped),
    )


def _module(place: str) -> str | None:
    *folders, file = places.in_site_path(place).split("/")
    parts = [*folders, file.partition(".")[0]]
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    is_importable = places.in_site(place) and parts and all(map(str.isidentifier, folders)) and parts[-1] != "__main__"
    return ".".join(parts) if is_importable else None


def _parents(module: str) -> Sequence[str]:
    parts = module.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts))]
