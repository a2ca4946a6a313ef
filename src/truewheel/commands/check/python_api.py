"""Rules for the Python half of a tag: the claimed interpreters have what the binaries use of them."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from truewheel.analysis.python_tags import python_tag_findings
from truewheel.commands.check.subject import SurveyedWheel
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.platforms.auditing import is_pythons, listed, loaded_with, undefined
from truewheel.util.files import grouped_names

_LIMITED_API_HINT = "Build it with Py_LIMITED_API, or tag it for one Python."


def python_tag(native: SurveyedWheel) -> Iterator[Finding]:
    return python_tag_findings(native.subject.wheel.name, native.survey.graph, native.survey.platform)


def stable_abi(native: SurveyedWheel) -> Iterator[Finding]:
    name = native.subject.wheel.name
    minors = [int(match[1]) for tag in name.pythons if (match := re.fullmatch(r"cp3(\d+)", tag))]
    if not {"abi3", "abi3t"} & set(name.abis) or not minors:
        return
    stable, minor = _stable_since(), min(minors)
    for node in native.survey.graph.links:
        used = _python_symbols(native, node)
        if outside := used - stable.keys():
            cause = f"uses {listed(outside)}, outside the stable ABI that the abi3 tag promises"
            yield new_finding("abi3", node.location, cause, _LIMITED_API_HINT)
        if newer := {symbol: stable[symbol] for symbol in used - outside if stable[symbol] > minor}:
            needed = max(newer.values())
            cause = f"uses {listed(newer)}, which the stable ABI has only from 3.{needed}, but the tag says 3.{minor}"
            hint = f"Tag it cp3{needed}-abi3, or set Py_LIMITED_API lower."
            yield new_finding("abi3", node.location, cause, hint)


def any_python(native: SurveyedWheel) -> Iterator[Finding]:
    """An extension whose suffix names a Python is `python_tag`'s affair."""
    for node in native.survey.graph.links if "py3" in native.subject.wheel.name.pythons else ():
        is_for_any = node.is_extension and re.fullmatch(r"[^.]+(\.abi3)?\.\w+", node.name)
        if is_for_any and (outside := _python_symbols(native, node) - _stable_since().keys()):
            cause = f"uses {listed(outside)}, outside the stable ABI, but the wheel claims every Python 3"
            yield new_finding("python-tag", node.location, cause, _LIMITED_API_HINT)


def interpreter_symbols(native: SurveyedWheel) -> Iterator[Finding]:
    """Public symbols only: private ones come and go with patch releases. A DLL's imports were checked by its linker."""
    graph, name = native.survey.graph, native.subject.wheel.name
    if len(name.abis) > 1 or not (exported := _public_symbols().get(name.abis[0])):
        return
    for node in graph.links:
        left = {symbol for symbol in _python_symbols(native, node) if symbol.startswith("Py")} - exported
        kinds = {link.kind for _, link in loaded_with(graph, node, node.images[0].arch)} if left else set()
        left = {s for s in left if not any(s in (other.images[0].exports or ()) for other in graph.links)}
        if left and not kinds & {"interpreter", "external", "provided", "missing"}:
            yield undefined(node, left, f"neither the wheel nor {name.abis[0]}")


def narrow_tag(native: SurveyedWheel) -> Iterator[Finding]:
    name, nodes = native.subject.wheel.name, native.survey.graph.links
    uses_python = any(node.images[0].modules or _python_symbols(native, node) for node in nodes)
    if not uses_python and all(python.startswith("cp") for python in name.pythons):
        cause = f"is tagged {name.pythons[0]}-{name.abis[0]}, though none of its binaries uses Python's C API"
        hint = "py3-none would do, and serve every Python."
        yield new_finding("narrow-tag", native.subject.distribution.path.name, cause, hint)


def _python_symbols(native: SurveyedWheel, node: Node) -> set[str]:
    own = [link.target.images[0].exports or () for link in native.survey.graph.links[node] if link.target]
    imported = {symbol for image in node.images for symbol in image.imported_symbols() if is_pythons(symbol)}
    return {symbol for symbol in imported if not any(symbol in exports for exports in own)}


@cache
def _stable_since() -> Mapping[str, int]:
    """The minor version of Python 3 in which each symbol joined the stable ABI."""
    import abi3info

    return {s.name: item.added.minor for table in (abi3info.FUNCTIONS, abi3info.DATAS) for s, item in table.items()}


@cache
def _public_symbols() -> Mapping[str, set[str]]:
    """By ABI tag. python_exports.txt is written by scripts/update-python-exports."""
    symbols: dict[str, set[str]] = {}
    for abis, names in grouped_names(__file__, "python_exports.txt"):
        for abi in abis.split():
            symbols.setdefault(abi, set()).update(names)
    return symbols


RULES = (python_tag, stable_abi, any_python, interpreter_symbols, narrow_tag)
