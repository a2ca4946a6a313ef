"""What in a wheel can be imported or loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from truewheel.graph import Node
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


@dataclass(frozen=True)
class Targets:
    packages: tuple[str, ...]  # The outermost regular packages, and the modules that are in none.
    extensions: dict[str, Node]  # By module name.
    libraries: tuple[Node, ...]


def find_targets(wheel: Wheel, nodes: Iterable[Node]) -> Targets:
    extensions, libraries = {}, []
    for node in nodes:
        if node.place and node.is_extension and (module := _module(node.place)):
            extensions[module] = node
        elif not node.is_program:
            libraries.append(node)
    sources = [wheel.place_of(member) for member in wheel.archive.members if member.endswith(".py")]
    modules = {module for place in sources if (module := _module(place))}
    regular = {_module(place) for place in sources if place.endswith("/__init__.py")}
    # In a namespace package, loose modules are as often scripts and examples as they are API.
    outermost = [m for m in modules if (m in regular or "." not in m) and not regular & set(_parents(m))]
    return Targets(tuple(sorted(outermost)), extensions, tuple(libraries))


def _module(place: str) -> str | None:
    *folders, file = places.in_site_path(place).split("/")
    parts = [*folders, file.partition(".")[0]]
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    is_importable = places.in_site(place) and parts and all(map(str.isidentifier, folders)) and parts[-1] != "__main__"
    return ".".join(parts) if is_importable else None


def _parents(module: str) -> Sequence[str]:
    parts = module.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts))]
