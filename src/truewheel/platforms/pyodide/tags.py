"""Works out which Pyodide tags are true. A tag names one ABI, so it is confirmed or refuted, and never widened."""

import re
from collections.abc import Iterator, Sequence

from truewheel.binary.image import Image
from truewheel.binary.wasm.reader import TAG, WasmImage
from truewheel.errors import Finding, merged, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.auditing import format_symbols
from truewheel.platforms.base import Target, Verdict
from truewheel.platforms.pyodide.abis import ABIS, abi_of_tag, is_pyodide_tag, standard_tag
from truewheel.util.versions import Version

_JAVASCRIPT_EXCEPTIONS = re.compile(r"invoke_[vijfde]+|__cxa_find_matching_catch_\d+|__resumeException")
_SUFFIX = re.compile(r"\.cpython-(3\d+)-wasm32-emscripten\.so$")


def as_wasm(image: Image) -> WasmImage:
    """Narrow the type of an image that is known to be a side module."""
    assert isinstance(image, WasmImage)
    return image


def abis_of(target: Target, nodes: Sequence[Node]) -> list[str]:
    """Return the ABIs that a wheel claims or, if it claims none, the one whose Python its tags or suffixes name."""
    if any(map(is_pyodide_tag, target.claims)):
        return list(dict.fromkeys(filter(None, map(abi_of_tag, target.claims))))
    pythons = {*(target.wheel.name.abis if target.wheel else ())}
    pythons |= {f"cp{match[1]}" for node in nodes if (match := _SUFFIX.search(node.name))}
    return [name for name, abi in ABIS.items() if abi.python in pythons][:1]


def judge(graph: Graph, target: Target, abis: Sequence[str], declared: Version | None) -> Verdict:
    """Hold the binaries against their ABIs. A `declared` ABI gets the standard spelling of its tag."""
    file = target.wheel.archive.path.name if target.wheel else graph.roots[0].location
    findings = list(merged(_threads(graph)))
    # Runtimes from before PEP 783 know only `pyodide_`, so that spelling stays unless the maintainer asks.
    claims = [tag for tag in target.claims if is_pyodide_tag(tag)]
    tags = [standard_tag(abi) if (abi := abi_of_tag(tag)) and tag.startswith("emscripten") else tag for tag in claims]
    if declared:
        name = f"{declared[0]}_{declared[1]}"
        if abis and name not in abis:
            cause = f"is for the ABI {abis[0]}, but {name} is declared"
            findings.append(new_finding("support", file, cause, f"Build it for {name}; no ABI runs another's wheels."))
        abis, tags = [name], [standard_tag(name)]
    tags = tags or list(map(standard_tag, abis))
    if not tags:
        hint = Hint("Name it with ", Option("--support", "pyodide=2026_0"), ", or the like.")
        cause = "does not show which of Pyodide's ABIs it is for"
        if target.wheel:
            findings.append(new_finding("no-policy", file, cause, hint))
        else:  # A bare library is shown all the same.
            findings.append(new_finding("unknown-platform", file, cause, hint))
    elif unknown := [tag for tag in tags if abi_of_tag(tag) not in ABIS]:
        cause = f"is for {unknown[0]}, an ABI whose exceptions and symbols truewheel does not know"
        findings.append(new_finding("unknown-platform", file, cause, "Upgrade truewheel, and test the wheel there."))
    for abi in filter(ABIS.__contains__, abis):
        findings += [*merged(_exceptions(graph, abi)), *_other_python(target, abi)]
    return Verdict(tuple(sorted(set(tags))), findings=tuple(findings))


def exceptions_imports(image: WasmImage, abi: str) -> set[str]:
    """Return the imports by which a module shows the exceptions model that the ABI does not have."""
    if ABIS[abi].has_wasm_exceptions:
        return set(filter(is_javascript_exceptions_helper, image.imports.functions)) - image.definitions.keys()
    return {name for name, kind in image.imports.others.items() if kind == TAG}


def is_javascript_exceptions_helper(name: str) -> bool:
    """Return whether an import is one of those that a loader with that model makes up as they are asked for."""
    return bool(_JAVASCRIPT_EXCEPTIONS.fullmatch(name))


def _threads(graph: Graph) -> Iterator[Finding]:
    for node in graph.links:
        if as_wasm(node.images[0]).uses_threads:
            cause = "is built for threads, which no ABI of Pyodide has, so it does not load"
            yield new_finding("wasm-features", node.location, cause, "Build it without `-pthread` and `-fopenmp`.")


def _exceptions(graph: Graph, abi: str) -> Iterator[Finding]:
    if ABIS[abi].has_wasm_exceptions:
        cause = f"uses JavaScript's exceptions, which {abi} lacks: it loads, and the first `try` ends the whole runtime"
        hint = "Compile and link it with `-fwasm-exceptions -sSUPPORT_LONGJMP=wasm`, in place of `-fexceptions`."
    else:
        cause = f"uses WebAssembly's exceptions, which {abi} lacks, so it does not load"
        hint = "Compile and link it with `-fexceptions`, in place of `-fwasm-exceptions`."
    for node in graph.links:
        if names := exceptions_imports(as_wasm(node.images[0]), abi):
            yield new_finding("wasm-features", node.location, f"{cause}\nit imports {format_symbols(names)}", hint)


def _other_python(target: Target, abi: str) -> Iterator[Finding]:
    """Report Python tags that the ABI's one Python does not take."""
    if not target.wheel:
        return
    name, minor = target.wheel.name, int(ABIS[abi].python.removeprefix("cp3"))
    for python in name.pythons:
        match = re.fullmatch(r"(cp|py)3(\d{0,3})", python)
        is_open_ended = match and (match[1] == "py" or {"abi3", "abi3t"} & set(name.abis))
        if match and (python == ABIS[abi].python or (is_open_ended and int(match[2] or 0) <= minor)):
            return
    cause = f"is for {'.'.join(name.pythons)}, but the ABI {abi} has Python 3.{minor}, so nothing installs it"
    hint = "Build it with the Pyodide release that the tag names, and let that set the tags."
    yield new_finding("python-tag", target.wheel.archive.path.name, cause, hint)
