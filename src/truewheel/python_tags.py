"""Whether the Pythons that a wheel claims can import its extension modules."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from truewheel.errors import Finding
from truewheel.graph import Graph, Node
from truewheel.platforms.base import Platform
from truewheel.wheel.wheelfile import WheelName

_CPYTHON_SUFFIX = re.compile(r"\.(?:cpython-|cp)(3\d+)([a-z]*)(?:-([\w-]+))?\.(?:so|pyd)")
_EXTENSION_NAME = re.compile(r"\.(pyd|(abi3t?|cpython-[\w-]+)\.so)$")
_PYPY_SUFFIX = re.compile(r"\.pypy(3\d+)-")
_PYTHON_DLL = re.compile(r"python(3\d+)(t?)(?:_d)?\.dll")
_STABLE_ABIS = ("abi3", "abi3t")


class _Build(NamedTuple):
    """The one interpreter that a file is for."""

    python: str  # As a tag: cp312.
    is_free_threaded: bool
    evidence: str


def python_tag_findings(name: WheelName, graph: Graph, platform: Platform) -> Iterator[Finding]:
    modules: dict[str, list[Node]] = {}
    yield from misnamed_extensions(graph)
    for node in graph.links:
        if node.place and node.is_extension:
            modules.setdefault(f"{node.folder}/{node.name.partition('.')[0]}", []).append(node)
    # A wheel may carry one module for several Pythons. Each claimed Python needs one that fits.
    for builds in modules.values():
        for python, abi in ((python, abi) for python in name.pythons for abi in name.abis):
            causes = [_misfit(node, python, abi) or _foreign_suffix(node, platform) for node in builds]
            if all(causes):
                hint = "Build with the interpreter that the tag names, and let the build backend set the tag."
                yield Finding(
                    "python-tag", "error", builds[0].location, f"{causes[0]}, but the wheel claims {python}-{abi}", hint
                )
                break


def misnamed_extensions(graph: Graph) -> Iterator[Finding]:
    """Only a warning: setuptools gives plain ctypes libraries such names too."""
    for node in graph.links:
        if node.place and not node.is_extension and _EXTENSION_NAME.search(node.name):
            module = node.name.partition(".")[0]
            cause = f"is named like an extension, but cannot be imported: it exports no PyInit_{module}"
            yield Finding(
                "no-module-init",
                "warning",
                node.location,
                cause,
                "Check the module's name, and that the function is visible.",
            )


def _misfit(node: Node, python: str, abi: str) -> str | None:
    for build in _builds(node):
        has_other_threading = abi.startswith("cp") and build.is_free_threaded != ("t" in abi.lstrip("cp0123456789"))
        if build.python != python or abi in _STABLE_ABIS or has_other_threading:
            return f"is only for {build.python}{'t' * build.is_free_threaded} ({build.evidence})"
    return (
        "has the suffix .abi3.so, which free-threaded Python does not import"
        if abi == "abi3t" and ".abi3." in node.name
        else None
    )


def _builds(node: Node) -> Iterator[_Build]:
    suffix = node.name[node.name.find(".") :]
    if match := _CPYTHON_SUFFIX.fullmatch(suffix):
        yield _Build(f"cp{match[1]}", "t" in match[2], "by its suffix")
    if match := _PYPY_SUFFIX.match(suffix):
        yield _Build(f"pp{match[1]}", False, "by its suffix")
    for need in node.images[0].needs:
        if match := _PYTHON_DLL.fullmatch(need.name.lower()):
            yield _Build(f"cp{match[1]}", bool(match[2]), f"it imports {need.name}")


def _foreign_suffix(node: Node, platform: Platform) -> str | None:
    """A cross-build that took the suffix from the build machine's Python."""
    match = _CPYTHON_SUFFIX.fullmatch(node.name[node.name.find(".") :])
    if match and match[3] and not platform.fits_suffix(match[3], int(match[1][1:])):
        return f"has a suffix that only a Python for {match[3]} imports"
    return None
