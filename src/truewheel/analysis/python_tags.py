"""Checks that the Pythons which a wheel's tags claim can import its extension modules.

The Python and ABI tags are those of PEP 425 (https://peps.python.org/pep-0425/), and the file suffixes those of
PEP 3149 (https://peps.python.org/pep-3149/).
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from truewheel.errors import Finding, merged, new_finding
from truewheel.graph import EXTENSION_NAME, Graph, Node
from truewheel.platforms.auditing import is_python_symbol
from truewheel.platforms.base import Platform
from truewheel.wheel.python_code import PythonCode
from truewheel.wheel.wheelfile import WheelName

_CPYTHON_SUFFIX = re.compile(r"\.(?:cpython-|cp)(3\d+)([a-z]*)(?:-([\w-]+))?\.(?:so|pyd)")
_LIKE_A_PYTHON_TAG = re.compile(r"\.(abi3|cp\d|cpython)")
_PYPY_SUFFIX = re.compile(r"\.pypy(3\d+)-")
_PYTHON_DLL = re.compile(r"python(3\d+)(t?)(?:_d)?\.dll")
_LIBPYTHON = re.compile(r"libpython3\.(\d+)(t?)")
_STABLE_ABIS = ("abi3", "abi3t")


class _Interpreter(NamedTuple):
    """The one interpreter that a file is for."""

    python: str  # As a tag: cp312.
    flags: str  # "t" for free-threaded, "d" for debug.
    evidence: str


def python_tag_findings(name: WheelName, graph: Graph, platform: Platform) -> Iterator[Finding]:
    """Report the extension modules that one of the claimed Pythons cannot import."""
    yield from misnamed_extensions(graph, platform.target.python_code)
    modules: dict[str, list[Node]] = {}
    for node in graph.links:
        if node.in_wheel and node.is_extension:
            modules.setdefault(f"{node.folder}/{node.name.partition('.')[0]}", []).append(node)
    # A wheel may carry one module for several Pythons. Each claimed Python needs one that fits.
    linked = _linked(graph)
    for files in modules.values():
        importable = [node for node in files if platform.extension_suffix.fullmatch(_suffix(node))]
        if not importable:
            if files[0] not in linked:
                yield _unless_loaded_by_path(_unimportable(files[0], platform), files[0], platform)
            continue
        unused = dict.fromkeys(importable, "")
        for python, abi in itertools.product(name.pythons, name.abis):
            causes = [_version_mismatch(node, python, abi) or _platform_mismatch(node, platform) for node in importable]
            unused = {node: cause for node, cause in zip(importable, causes, strict=True) if cause and node in unused}
            if all(causes):
                cause = f"{causes[0]}, but the wheel claims {python}-{abi}-{name.platforms[0]}"
                hint = "Build with the interpreter that the tag names, and let the build backend set the tag."
                finding = new_finding("python-tag", importable[0].location, cause, hint)
                fitting = [node for node in importable if not _version_mismatch(node, python, abi)]
                yield _unless_loaded_by_path(finding, fitting[0], platform) if fitting else finding
                break
        else:
            for node, cause in unused.items():
                cause += ", so no Python that installs the wheel imports it"
                hint = "It may be left over from another build. Build in a clean folder."
                yield new_finding("python-tag", node.location, cause, hint, severity="warning")


def misnamed_extensions(graph: Graph, python_code: PythonCode) -> Iterator[Finding]:
    """Report files whose name and module init function disagree.

    It is only a warning, because setuptools gives plain ctypes libraries an extension's name too. Where the package
    does open libraries, those that know nothing of Python get one note.
    """
    linked = _linked(graph)
    plain = []
    for node in graph.links:
        if not node.in_wheel or node.is_extension:
            continue
        module, image = node.name.partition(".")[0], node.images[0]
        # For PyPy, cffi gives a module an init function of another name.
        if EXTENSION_NAME.search(node.name) and ".pypy" not in node.name:
            uses_python = image.modules or any(map(is_python_symbol, image.imported_symbols()))
            if node in linked or (not uses_python and python_code.openers):
                plain.append(node.location)
                continue
            cause = f"is named like an extension, but cannot be imported: it exports no PyInit_{module}"
            hint = "Name the file after its `PyInit_` function, and make sure that the function is exported."
        elif node not in linked and (meant := module.removeprefix("lib")) in image.modules:
            cause = f"is the extension {meant}, but cannot be imported under the name that its linker gave it"
            hint = "Drop the lib prefix from its file name."
        elif node not in linked and _is_misnamed_module(node, python_code):
            cause = f"is the extension {min(image.modules)}, but Python would look in it for PyInit_{module}"
            hint = "Name the file after its `PyInit_` function."
        else:
            continue
        yield new_finding("no-module-init", node.location, cause, hint)
    cause = "is named like an extension, and is taken for a plain library, which is linked or opened and not imported"
    yield from merged(new_finding("no-module-init", file, cause, severity="note") for file in plain)


def other_pythons(name: WheelName, graph: Graph) -> Iterator[Finding]:
    """Report extensions that link the library of another CPython than the wheel's, and so were compiled for it.

    This stops a repair, which would remove the link, and with it the only sign of the mistake.
    """
    if not all(re.fullmatch(r"cp3\d+[a-z]*", abi) for abi in name.abis):
        return
    claimed = {re.sub("[dmu]", "", abi) for abi in name.abis}
    for node, link in graph.all_links("interpreter"):
        match = _LIBPYTHON.search(link.need.name)
        if match and f"cp3{match[1]}{match[2]}" not in claimed and ".abi3" not in node.name:
            cause = f"was built against {link.need.name}, but the wheel claims {'.'.join(name.abis)}"
            hint = "Build with the headers and the library of the interpreter that the tag names."
            yield new_finding("python-tag", node.location, cause, hint)


def _is_misnamed_module(node: Node, python_code: PythonCode) -> bool:
    """Return whether a file has a module's init function, and a name such as `ext.so` that is not a library's."""
    has_module_name = bool(re.fullmatch(r"(?!lib)\w+\.so", node.name)) and not node.is_program
    return has_module_name and bool(node.images[0].modules) and not python_code.names(node.name)


def _linked(graph: Graph) -> set[Node | None]:
    """Return the wheel's files that another binary links."""
    return {link.target for _, link in graph.all_links("wheel")}


def _suffix(node: Node) -> str:
    return node.name.removeprefix(node.name.partition(".")[0])


def _unimportable(node: Node, platform: Platform) -> Finding:
    """Report an extension whose suffix no Python of this system imports."""
    suffix = _suffix(node)
    rest = suffix[suffix.find(".", 1) :]
    # A package with its own importer may put a word before the suffix, as in MPI.mpich.abi3.so.
    may_be_intended = not _LIKE_A_PYTHON_TAG.match(suffix) and platform.extension_suffix.fullmatch(rest)
    cause = f"is an extension, but this system's Python imports no file that ends in `{suffix}`"
    hint = "Let the build backend name the file."
    return new_finding("python-tag", node.location, cause, hint, severity="warning" if may_be_intended else "error")


def _unless_loaded_by_path(finding: Finding, node: Node, platform: Platform) -> Finding:
    """Make a warning of a finding about an extension's suffix, if Python code may load it whatever its name is."""
    if loader := platform.target.python_code.loader_by_path(node.name.partition(".")[0]):
        return replace(finding, message=f"{finding.message}; {loader} may load it by its path", severity="warning")
    return finding


def _version_mismatch(node: Node, python: str, abi: str) -> str | None:
    """Say why the Python with these tags cannot import `node`; None if it can."""
    for built_for in _interpreters_for(node):
        claimed = abi.lstrip("cp0123456789")
        # A debug build imports a release build's extensions, but not the other way round.
        needs_debug = "d" in built_for.flags and "d" not in claimed
        has_other_flags = needs_debug or ("t" in built_for.flags) != ("t" in claimed)
        if built_for.python != python or abi in _STABLE_ABIS or (abi.startswith("cp") and has_other_flags):
            return f"is only for {built_for.python}{built_for.flags} ({built_for.evidence})"
    if abi == "abi3t" and ".abi3." in node.name:
        return "has the suffix .abi3.so, which free-threaded Python does not import"
    return None


def _interpreters_for(node: Node) -> Iterator[_Interpreter]:
    """Yield the interpreters that a file is tied to, by its suffix or by the Python DLL that it imports."""
    suffix = _suffix(node)
    if match := _CPYTHON_SUFFIX.fullmatch(suffix):
        yield _Interpreter(f"cp{match[1]}", match[2], "by its suffix")
    if match := _PYPY_SUFFIX.match(suffix):
        yield _Interpreter(f"pp{match[1]}", "", "by its suffix")
    for need in node.images[0].needs:
        if match := _PYTHON_DLL.fullmatch(need.name.lower()):
            yield _Interpreter(f"cp{match[1]}", match[2], f"it imports {need.name}")


def _platform_mismatch(node: Node, platform: Platform) -> str | None:
    """Say so if the suffix is another platform's, as when a cross-build takes it from the build machine's Python."""
    match = _CPYTHON_SUFFIX.fullmatch(_suffix(node))
    if match and match[3] and not platform.fits_suffix(match[3], int(match[1][1:])):
        return f"has a suffix that only a Python for {match[3]} imports"
    return None
