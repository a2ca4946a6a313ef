"""Whether the Pythons that a wheel claims can import its extension modules."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from truewheel.errors import Finding, new_finding
from truewheel.graph import EXTENSION_NAME, Graph, Node
from truewheel.platforms.base import Platform
from truewheel.wheel.wheelfile import WheelName

_CPYTHON_SUFFIX = re.compile(r"\.(?:cpython-|cp)(3\d+)([a-z]*)(?:-([\w-]+))?\.(?:so|pyd)")
_LIKE_A_PYTHON_TAG = re.compile(r"\.(abi3|cp\d|cpython)")
_PYPY_SUFFIX = re.compile(r"\.pypy(3\d+)-")
_PYTHON_DLL = re.compile(r"python(3\d+)(t?)(?:_d)?\.dll")
_STABLE_ABIS = ("abi3", "abi3t")


class _Build(NamedTuple):
    """The one interpreter that a file is for."""

    python: str  # As a tag: cp312.
    flags: str  # "t" for free-threaded, "d" for debug.
    evidence: str


def python_tag_findings(name: WheelName, graph: Graph, platform: Platform) -> Iterator[Finding]:
    modules: dict[str, list[Node]] = {}
    yield from misnamed_extensions(graph)
    for node in graph.links:
        if node.in_wheel and node.is_extension:
            modules.setdefault(f"{node.folder}/{node.name.partition('.')[0]}", []).append(node)
    # A wheel may carry one module for several Pythons. Each claimed Python needs one that fits.
    linked = _linked(graph)
    for named in modules.values():
        if not (builds := [node for node in named if platform.extension_suffix.fullmatch(_suffix(node))]):
            yield from (_unimportable(node, platform) for node in named[:1] if node not in linked)
            continue
        for python, abi in ((python, abi) for python in name.pythons for abi in name.abis):
            causes = [_misfit(node, python, abi) or _foreign_suffix(node, platform) for node in builds]
            if all(causes):
                hint = "Build with the interpreter that the tag names, and let the build backend set the tag."
                yield new_finding(
                    "python-tag", builds[0].location, f"{causes[0]}, but the wheel claims {python}-{abi}", hint
                )
                break


def misnamed_extensions(graph: Graph) -> Iterator[Finding]:
    """Only a warning: setuptools gives plain ctypes libraries such names too."""
    linked = _linked(graph)
    for node in (node for node in graph.links if node.in_wheel and not node.is_extension):
        module = node.name.partition(".")[0]
        if EXTENSION_NAME.search(node.name):
            cause = f"is named like an extension, but cannot be imported: it exports no PyInit_{module}"
            hint = "Check the module's name, and that the function is visible."
        elif node not in linked and (meant := module.removeprefix("lib")) in node.images[0].modules:
            cause = f"is the extension {meant}, but cannot be imported under the name that its linker gave it"
            hint = "Drop the lib from its name."
        else:
            continue
        yield new_finding("no-module-init", node.location, cause, hint)


def _linked(graph: Graph) -> set[Node | None]:
    return {link.target for _, link in graph.all_links("wheel")}


def _suffix(node: Node) -> str:
    return node.name.removeprefix(node.name.partition(".")[0])


def _unimportable(node: Node, platform: Platform) -> Finding:
    """A package with an importer of its own may put a word of its own before the suffix: MPI.mpich.abi3.so."""
    suffix = _suffix(node)
    rest = suffix[suffix.find(".", 1) :]
    may_be_meant = not _LIKE_A_PYTHON_TAG.match(suffix) and platform.extension_suffix.fullmatch(rest)
    cause = f"is an extension, but this system's Python imports no file that ends in '{suffix}'"
    hint = "Let the build backend name it."
    return new_finding("python-tag", node.location, cause, hint, severity="warning" if may_be_meant else "error")


def _misfit(node: Node, python: str, abi: str) -> str | None:
    for build in _builds(node):
        claimed = abi.lstrip("cp0123456789")
        # A debug build imports a release build's extensions, but not the other way round.
        has_other_flags = ("t" in build.flags) != ("t" in claimed) or ("d" in build.flags and "d" not in claimed)
        if build.python != python or abi in _STABLE_ABIS or (abi.startswith("cp") and has_other_flags):
            return f"is only for {build.python}{build.flags} ({build.evidence})"
    return (
        "has the suffix .abi3.so, which free-threaded Python does not import"
        if abi == "abi3t" and ".abi3." in node.name
        else None
    )


def _builds(node: Node) -> Iterator[_Build]:
    suffix = _suffix(node)
    if match := _CPYTHON_SUFFIX.fullmatch(suffix):
        yield _Build(f"cp{match[1]}", match[2], "by its suffix")
    if match := _PYPY_SUFFIX.match(suffix):
        yield _Build(f"pp{match[1]}", "", "by its suffix")
    for need in node.images[0].needs:
        if match := _PYTHON_DLL.fullmatch(need.name.lower()):
            yield _Build(f"cp{match[1]}", match[2], f"it imports {need.name}")


def _foreign_suffix(node: Node, platform: Platform) -> str | None:
    """A cross-build that took the suffix from the build machine's Python."""
    match = _CPYTHON_SUFFIX.fullmatch(_suffix(node))
    if match and match[3] and not platform.fits_suffix(match[3], int(match[1][1:])):
        return f"has a suffix that only a Python for {match[3]} imports"
    return None
