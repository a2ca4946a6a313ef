"""Finds a provider for each import of a side module, as Emscripten's loader does.

It follows `loadWebAssemblyModule` in https://github.com/emscripten-core/emscripten/blob/main/src/lib/libdylink.js.
The runtime's own function is bound as the module loads, and must have the same signature. Any other is looked up at
its first call, in the libraries that the same `dlopen` asked for. An address is looked up as the module loads, in all
that has been loaded so far. Pyodide's installer opens each of a wheel's libraries by itself, in an order of its own.
"""

import re
from collections.abc import Iterator, Mapping, Set

from truewheel.binary.wasm.reader import ANY_SIGNATURE, DATA, PLUMBING, WasmImage, describe_signature
from truewheel.errors import Finding, new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms import reach
from truewheel.platforms.auditing import format_symbols, unknown_symbols
from truewheel.platforms.pyodide.abis import ABIS
from truewheel.platforms.pyodide.exports import exports_of
from truewheel.platforms.pyodide.tags import as_wasm, exceptions_imports, is_javascript_exceptions_helper
from truewheel.util.text import abbreviate

_FROM_THE_LOADER = ("__memory_base", "__table_base")
_OF_EXCEPTIONS = re.compile(r"invoke_|__cxa_|_Unwind_|__resumeException|__wasm_(lpad|[a-z]+jmp)|llvm_eh_|\w*[Jj]mp$")
_LINK_HINT = "Link it against the library that defines this, built for the same ABI."
_SIGNATURE_HINT = "Declare it by including its header, and build with the headers of this ABI."


class Linker:
    """The symbols of one wheel's side modules, under one ABI."""

    def __init__(self, graph: Graph, abi: str, loads_globally: bool) -> None:
        """`loads_globally` tells that the wheel's Python code may open a library for all to use."""
        self._graph = graph
        self._abi = abi
        self._loads_globally = loads_globally
        self._runtime = exports_of(abi)
        self._edges = reach.downward(graph)
        self._nodes = list(self._edges)
        self._bits = {node: 1 << number for number, node in enumerate(self._nodes)}
        self._below = reach.gathered(self._edges, self._bits)
        self._above = reach.gathered(reach.reversed_edges(self._edges), self._bits)
        # All that is loaded along with each, under any root.
        self._beside = reach.gathered(reach.reversed_edges(self._edges), self._below)
        wanted = {name for node in graph.links for name in node.images[0].imported_symbols()}
        self._definers: dict[str, int] = {}
        for node in self._nodes:
            for name in wanted.intersection(node.images[0].exports or ()):
                self._definers[name] = self._definers.get(name, 0) | self._bits[node]

    def findings(self, node: Node) -> Iterator[Finding]:
        """Report the imports of one module that have no provider, or one of another signature."""
        image = as_wasm(node.images[0])
        yield from self._refused(node, image)
        wanted = set(image.imported_symbols())
        if exceptions_imports(image, self._abi):  # That is reported, and is why these are absent.
            wanted -= set(filter(_OF_EXCEPTIONS.match, wanted))
        elif not ABIS[self._abi].has_wasm_exceptions:
            wanted -= set(filter(is_javascript_exceptions_helper, wanted))
        if uneven := wanted & self._runtime.uneven - self._definers.keys():
            yield unknown_symbols(node, uneven, f"only some releases of the ABI {self._abi} have it")
        wanted -= self._runtime.signatures.keys()
        direct = self._bits[node]
        for target in self._edges[node]:
            direct |= self._bits[target]
        # An address is shared by all that is loaded. A function is found only one step down, once that is loaded.
        found = {
            name
            for name in wanted
            if self._definers.get(name, 0) & (direct if name in image.imports.functions else self._below[node])
        }
        yield from self._other_signatures(node, image, found, direct)
        yield from self._not_found(node, image, wanted - found)

    def _refused(self, node: Node, image: WasmImage) -> Iterator[Finding]:
        """Report what makes the module's instantiation fail."""
        imports, offered = image.imports, self._runtime.signatures
        if imports.foreign:
            cause = (
                f"imports from {format_symbols(imports.foreign)}, which the loader does not offer, so it cannot load"
            )
            hint = "Build it for `wasm32-unknown-emscripten`, with no code that is meant for a browser or for WASI."
            yield new_finding("undefined-symbol", node.location, cause, hint)
        plumbing = {
            name for name, kind in imports.others.items() if kind == PLUMBING or ABIS[self._abi].has_wasm_exceptions
        }
        if lacking := plumbing - offered.keys() - set(_FROM_THE_LOADER):
            cause = f"imports {format_symbols(lacking)}, which the ABI {self._abi} lacks, so it cannot load"
            hint = f"Build it with Emscripten {ABIS[self._abi].emscripten}."
            yield new_finding("undefined-symbol", node.location, cause, hint)
        wrong = {
            name: offered[name]
            for name, signature in imports.functions.items()
            if offered.get(name, signature) not in (signature, ANY_SIGNATURE)
        }
        if wrong:
            cause = f"cannot load: {_mismatches(image, wrong, 'the runtime')}"
            yield new_finding("wrong-signature", node.location, cause, _SIGNATURE_HINT)

    def _other_signatures(self, node: Node, image: WasmImage, found: Set[str], direct: int) -> Iterator[Finding]:
        """Report functions that a linked library defines otherwise. Such calls go through JavaScript, unchecked."""
        for library in reach.chosen(self._nodes, direct):
            defined = as_wasm(library.images[0]).definitions
            wrong = {
                name: defined[name]
                for name in found & image.imports.functions.keys() & defined.keys()
                if defined[name] not in (image.imports.functions[name], ANY_SIGNATURE)
            }
            if wrong:
                cause = f"may pass wrong values, or fail at a call: {_mismatches(image, wrong, library.name)}"
                yield new_finding("wrong-signature", node.location, cause, _SIGNATURE_HINT, severity="warning")

    def _not_found(self, node: Node, image: WasmImage, names: Set[str]) -> Iterator[Finding]:
        if not names:
            return
        kinds = {
            link.kind
            for one in reach.chosen(self._nodes, self._below[node])
            for link in self._graph.with_beside()[one]
            if not link.target
        }
        if "missing" in kinds:
            return  # That library is reported, and may well define them.
        if kinds:
            yield unknown_symbols(node, names, "a library that it links cannot be looked into here")
            return
        # A module that needs this one is not yet there while this one loads.
        for_addresses = ~self._above[node]
        for_functions = -1 if self._loads_globally else self._beside[node]
        by_chance = {
            name: definers
            for name in names
            if (
                definers := self._definers.get(name, 0)
                & (for_addresses if name in image.imports.addresses else for_functions)
            )
        }
        if by_chance:
            library = next(reach.chosen(self._nodes, by_chance[min(by_chance)]))
            cause = (
                f"takes {format_symbols(by_chance)} from {library.location}, which it does not link itself, "
                "so it works only if the modules are loaded in the right order"
            )
            yield new_finding("unknown-symbol", node.location, cause, _LINK_HINT)
        lacking = names - by_chance.keys()
        if addresses := lacking & image.imports.addresses:
            yield self._undefined(node, addresses, "it does not load, and nor does any library after it")
        if functions := lacking - image.imports.addresses:
            yield self._undefined(node, functions, "it loads, and the first call ends the whole runtime")

    def _undefined(self, node: Node, names: Set[str], effect: str) -> Finding:
        cause = f"needs {format_symbols(names)}, which neither the ABI {self._abi} nor what it links defines: {effect}"
        return new_finding("undefined-symbol", node.location, cause, _LINK_HINT)


def _mismatches(image: WasmImage, theirs: Mapping[str, str], provider: str) -> str:
    first, *others = sorted(theirs)
    actual = "data" if theirs[first] == DATA else describe_signature(theirs[first])
    text = (
        f"it takes {first} for {describe_signature(image.imports.functions[first])}, and in {provider} it is {actual}"
    )
    return f"{text}\nothers differ too: {abbreviate(others)}" if others else text
