"""Writes the lines that let an included library be opened by its bare name, where no run path can.

ctypes searches from the interpreter, and on musl so does every other caller of `dlopen`. But both loaders take a
library that was loaded under that name before, and opening an alias of it by path does that.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from truewheel.errors import FormatError, problem
from truewheel.graph import Graph, Node
from truewheel.platforms import reach
from truewheel.platforms.auditing import openers
from truewheel.platforms.base import Placement, Target
from truewheel.platforms.linux.libc import Libc
from truewheel.platforms.source_blocks import BEGIN, END, with_block
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

# It runs on any Python 3, and leaves no name behind in the module.
_TEMPLATE = f"""\
{BEGIN}. Loads the bundled libraries that this module opens by name.
def _truewheel_preload(paths):
    import ctypes
    import os

    for path in paths:
        try:
            ctypes.CDLL(os.path.join(os.path.dirname(os.path.abspath(__file__)), path))
        except OSError:
            pass  # It may be optional. If it is not, its first use will say so.


_truewheel_preload({{paths!a}})
del _truewheel_preload
{END}
"""


def preloaders(name: str, graph: Graph, target: Target, libc: Libc) -> tuple[str, ...]:
    """Return the places of the Python files that run before something may open the library `name`."""
    assert target.wheel
    files = [target.wheel.place_of(member) for member in target.python_code.openers_by_name(name)]
    if libc == "musl":
        files += filter(None, (_outermost_init(node, target.wheel) for node in _opening_in_python(graph)))
    return tuple(dict.fromkeys(filter(places.in_site, files)))


def without_preloader(placements: Sequence[Placement], wheel: Wheel) -> set[Node]:
    """Return the wheel's libraries and extensions that may open included ones, which no `__init__.py` can load first.

    Either none runs before them, or an included library needs the symbols of what opens it. On musl they must link the
    included libraries instead.
    """
    edges = _edges(placements)
    own = (one.node for one in placements if one.included and one.node.in_wheel and one.place not in one.included)
    calls_back = _included_call_back(placements, edges)
    outside = [node for node in own if not node.is_program and (calls_back or not _outermost_init(node, wheel))]
    if not outside:
        return set()
    return set(outside).intersection(openers(edges))


def included_with_needs(placements: Sequence[Placement]) -> tuple[Node, ...]:
    """Return the included libraries, and all that they link."""
    edges, included = _edges(placements), {place for one in placements for place in one.included}
    return tuple(reach.reached(edges, (one.node for one in placements if one.place in included and one.node in edges)))


def preloading_sources(placements: Sequence[Placement], wheel: Wheel) -> Iterator[tuple[str, bytes]]:
    """Yield the place and the new source of each Python file that must load libraries beforehand."""
    paths: dict[str, list[str]] = {}
    for placement in placements:
        for place in placement.loaded_by:
            paths.setdefault(place, []).append(places.route(posixpath.dirname(place), placement.place).lstrip("/"))
    for place, own in sorted(paths.items()):
        member = wheel.member_at(place)
        assert member
        try:
            yield (
                place,
                with_block(wheel.archive.read_small(member), _TEMPLATE.format(paths=sorted(own)), replaces=False),
            )
        except FormatError as error:
            cause = f"cannot be given the code that loads the included libraries: {error}"
            raise problem("cannot-edit", member, cause, "Fix the file and build again.") from None


def _edges(placements: Sequence[Placement]) -> dict[Node, list[Node]]:
    return {one.node: [link.target for link, _ in one.links if link.target] for one in placements if not one.alias_of}


def _included_call_back(placements: Sequence[Placement], edges: Mapping[Node, Sequence[Node]]) -> bool:
    """Return whether the included libraries, or what they link, use a file of the wheel without linking it."""
    loaded = set(included_with_needs(placements))
    wanted = {symbol for node in loaded for symbol in node.images[0].imported_symbols()}
    for node in loaded:
        wanted -= node.exports(node.images[0].arch) or set()
    others = (node for node in edges if node.in_wheel and not node.is_program and node not in loaded)
    return any(not wanted.isdisjoint(node.exports(node.images[0].arch) or ()) for node in others)


def _opening_in_python(graph: Graph) -> list[Node]:
    """Return the wheel's libraries and extensions that call `dlopen`, or load one that does."""
    return [node for node in openers(reach.downward(graph)) if node.in_wheel and not node.is_program]


def _outermost_init(node: Node, wheel: Wheel) -> str | None:
    """Return the place of the first `__init__.py` that runs when the package that holds `node` is imported."""
    steps = places.in_site_path(node.place).split("/")[:-1] if places.in_site(node.place) else []
    inits = ("/".join([places.SITE, *steps[:depth], "__init__.py"]) for depth in range(1, len(steps) + 1))
    return next(filter(wheel.member_at, inits), None)
