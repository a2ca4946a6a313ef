"""Rules for the Python half of a tag: the claimed interpreters have what the binaries use of them."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from truewheel.analysis.python_tags import python_tag_findings
from truewheel.commands.check.subject import SurveyedWheel
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.platforms.auditing import format_symbols, is_python_symbol, loaded_with, undefined_finding
from truewheel.util.files import read_name_groups

_LIMITED_API_HINT = "Build it with `Py_LIMITED_API`, or tag it for one Python version."


def python_tag(native: SurveyedWheel) -> Iterator[Finding]:
    """Report extensions that a claimed Python cannot import, going by their suffix or the Python that they link."""
    return python_tag_findings(native.subject.wheel.name, native.survey.graph, native.survey.platform)


def stable_abi(native: SurveyedWheel) -> Iterator[Finding]:
    """Report symbols in an abi3 wheel that are outside the stable ABI, or newer than the tagged version."""
    name = native.subject.wheel.name
    minors = [int(match[1]) for tag in name.pythons if (match := re.fullmatch(r"cp3(\d+)", tag))]
    if not {"abi3", "abi3t"} & set(name.abis) or not minors:
        return
    stable, minor = _stable_since(), min(minors)
    for node in native.survey.graph.links:
        used = _python_symbols(native, node)
        if outside := used - stable.keys():
            cause = f"uses {format_symbols(outside)}, outside the stable ABI that the abi3 tag promises"
            yield new_finding("abi3", node.location, cause, _LIMITED_API_HINT)
        if newer := {symbol: stable[symbol] for symbol in used - outside if stable[symbol] > minor}:
            needed = max(newer.values())
            symbols = format_symbols(newer)
            cause = f"uses {symbols}, which the stable ABI has only from 3.{needed}, but the tag says 3.{minor}"
            hint = f"Tag it `cp3{needed}-abi3`, or set `Py_LIMITED_API` lower."
            yield new_finding("abi3", node.location, cause, hint)


def any_python(native: SurveyedWheel) -> Iterator[Finding]:
    """Report extensions in a `py3` wheel that use more than the stable ABI.

    An extension whose suffix names one Python is left to `python_tag`.
    """
    if "py3" not in native.subject.wheel.name.pythons:
        return
    for node in native.survey.graph.links:
        is_for_any = node.is_extension and re.fullmatch(r"[^.]+(\.abi3)?\.\w+", node.name)
        if is_for_any and (outside := _python_symbols(native, node) - _stable_since().keys()):
            cause = f"uses {format_symbols(outside)}, outside the stable ABI, but the wheel claims every Python 3"
            yield new_finding("python-tag", node.location, cause, _LIMITED_API_HINT)


def interpreter_symbols(native: SurveyedWheel) -> Iterator[Finding]:
    """Report symbols of Python's C API that the tagged CPython does not export.

    Only public symbols count, since private ones come and go with patch releases. A DLL's imports were checked by its
    linker.
    """
    graph, name = native.survey.graph, native.subject.wheel.name
    if len(name.abis) > 1 or not (exported := _public_symbols().get(name.abis[0])):
        return
    for node in graph.links:
        unknown = {symbol for symbol in _python_symbols(native, node) if symbol.startswith("Py")} - exported
        if not unknown:
            continue
        kinds = {link.kind for _, link in loaded_with(graph, node, node.images[0].arch)}
        if kinds & {"interpreter", "external", "provided", "missing"}:
            continue  # A library that cannot be read here may define them.
        for other in graph.links:
            unknown = {symbol for symbol in unknown if symbol not in (other.images[0].exports or ())}
        if unknown:
            yield undefined_finding(node, unknown, f"neither the wheel nor {name.abis[0]}")


def narrow_tag(native: SurveyedWheel) -> Iterator[Finding]:
    """Report a wheel that is tagged for CPython, though none of its binaries uses the C API."""
    name, nodes = native.subject.wheel.name, native.survey.graph.links
    uses_python = any(node.images[0].modules or _python_symbols(native, node) for node in nodes)
    if not uses_python and all(python.startswith("cp") for python in name.pythons):
        cause = f"is tagged {name.pythons[0]}-{name.abis[0]}, though none of its binaries uses Python's C API"
        hint = "Tag it `py3-none`, so that one wheel serves every Python."
        yield new_finding("narrow-tag", native.subject.distribution.path.name, cause, hint)


def _python_symbols(native: SurveyedWheel, node: Node) -> set[str]:
    """Return the C API symbols that `node` imports, except those that a library that it links defines."""
    linked_exports = [link.target.images[0].exports or () for link in native.survey.graph.links[node] if link.target]
    imported = {symbol for image in node.images for symbol in image.imported_symbols() if is_python_symbol(symbol)}
    return {symbol for symbol in imported if not any(symbol in exports for exports in linked_exports)}


@cache
def _stable_since() -> Mapping[str, int]:
    """Return the minor version of Python 3 in which each symbol joined the stable ABI."""
    import abi3info

    tables = (abi3info.FUNCTIONS, abi3info.DATAS)
    return {symbol.name: item.added.minor for table in tables for symbol, item in table.items()}


@cache
def _public_symbols() -> Mapping[str, set[str]]:
    """Return CPython's public symbols by ABI tag, from the file that scripts/update-python-exports writes."""
    symbols: dict[str, set[str]] = {}
    for abis, names in read_name_groups(__file__, "python_exports.txt"):
        for abi in abis.split():
            symbols.setdefault(abi, set()).update(names)
    return symbols


RULES = (
    python_tag,
    stable_abi,
    any_python,
    interpreter_symbols,
    narrow_tag,
)
