"""Finds a provider for each import of a side module, as Emscripten's loader does.

It follows `loadWebAssemblyModule` in https://github.com/emscripten-core/emscripten/blob/main/src/lib/libdylink.js.
The runtime's own function is bound as the module loads, and must have the same signature. Any other is looked up at
its first call, in the libraries that the same `dlopen` asked for. An address is looked up as the module loads, in all
that has been loaded so far. Pyodide's installer opens each of a wheel's libraries by itself, in the archive's order.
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
        self._groups = reach.Groups(graph)
        self._scopes = _installers_scopes(self._groups)
        wanted = {name for node in graph.links for name in node.images[0].imported_symbols()}
        self._definers: dict[str, int] = {}
        for node, bit in self._groups.bits.items():
            for name in wanted.intersection(node.images[0].exports or ()):
                self._definers[name] = self._definers.get(name, 0) | bit

    def findings(self, node: Node) -> Iterator[Finding]:
        """Report the imports of one module that have no provider, or one of another signature."""
        image = as_wasm(node.images[0])
        yield from self._refused(node, image)
        wanted = set(image.imported_symbols())
        if exceptions_imports(image, self._abi):  # That is reported, and is why these are absent.
            wanted = {name for name in wanted if not _OF_EXCEPTIONS.match(name)}
        elif not ABIS[self._abi].has_wasm_exceptions:
            wanted = {name for name in wanted if not is_javascript_exceptions_helper(name)}
        if uneven := wanted & self._runtime.uneven - self._definers.keys():
            yield unknown_symbols(node, uneven, f"only some releases of the ABI {self._abi} have it")
        yield from self._shadowed(node, wanted & self._runtime.signatures.keys())
        wanted -= self._runtime.signatures.keys()
        direct = sum(self._groups.bits[one] for one in {node, *self._groups.edges[node]})
        # An address is shared by all that is loaded. A function is certain to be found only one step down.
        found = {
            name
            for name in wanted
            if self._definers.get(name, 0) & (direct if name in image.imports.functions else self._groups.below[node])
        }
        yield from self._other_signatures(node, image, found, direct)
        yield from self._not_linked(node, image, wanted - found)

    def _shadowed(self, node: Node, names: Set[str]) -> Iterator[Finding]:
        """Report what a module means to take from a library, and gets from the runtime. C++'s inline code is alike."""
        for library in dict.fromkeys(self._groups.edges[node]):
            if own := {name for name in names & (library.images[0].exports or set()) if not name.startswith("_")}:
                cause = f"gets {format_symbols(own)} from the runtime, and not from {library.name}, which it links"
                hint = "Link that library statically, or build against the runtime's own copy of it."
                yield new_finding("shadowed-symbol", node.location, cause, hint)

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
        for library in self._groups.members(direct):
            defined = as_wasm(library.images[0]).definitions
            wrong = {
                name: defined[name]
                for name in found & image.imports.functions.keys() & defined.keys()
                if defined[name] not in (image.imports.functions[name], ANY_SIGNATURE)
            }
            if wrong:
                cause = f"may pass wrong values, or fail at a call: {_mismatches(image, wrong, library.name)}"
                yield new_finding("wrong-signature", node.location, cause, _SIGNATURE_HINT, severity="warning")

    def _not_linked(self, node: Node, image: WasmImage, names: Set[str]) -> Iterator[Finding]:
        """Report the symbols that are neither the runtime's nor those of a library that the module links."""
        if not names:
            return
        links = self._graph.with_beside()
        below = self._groups.members(self._groups.below[node])
        if unread := {link.kind for one in below for link in links[one] if not link.target}:
            if "missing" not in unread:  # A missing one is reported, and may well define them.
                yield unknown_symbols(node, names, "a library that it links cannot be looked into here")
            return
        by_definers: dict[tuple[bool, int], set[str]] = {}
        for name in names:
            by_definers.setdefault((name in image.imports.addresses, self._definers.get(name, 0)), set()).add(name)
        for (is_address, definers), own in sorted(by_definers.items()):
            yield self._unlinked_finding(node, own, definers, is_address)

    def _unlinked_finding(self, node: Node, names: Set[str], definers: int, is_address: bool) -> Finding:
        symbols, library = format_symbols(names), next(self._groups.members(definers), None)
        if is_address:
            # A module that needs this one is not yet there while this one loads.
            is_possible, is_certain = bool(definers & ~self._groups.above[node]), False
            effect = "it does not load, and nor does any library after it"
        else:
            is_in_scope = bool(definers & self._scopes[node])
            is_possible = is_in_scope or (bool(definers) and self._loads_globally)
            is_certain = is_in_scope and not self._groups.root_without(node, definers)
            effect = "it loads, and the first call ends the whole runtime"
        if not library or not is_possible:
            why = f"only {library.location} has, out of its reach" if library else f"the ABI {self._abi} lacks"
            cause = f"needs {symbols}, which {why}: {effect}"
            return new_finding("undefined-symbol", node.location, cause, _LINK_HINT)
        cause = f"takes {symbols} from {library.location}, which it does not link itself"
        if is_certain:
            return new_finding("unknown-symbol", node.location, f"{cause}, and is loaded with", severity="note")
        return new_finding("unknown-symbol", node.location, f"{cause}, so the order of loading decides", _LINK_HINT)


def _installers_scopes(groups: reach.Groups) -> dict[Node, int]:
    """Return the modules in which each one's functions are looked up, once the installer has opened all in turn."""
    scopes: dict[Node, int] = {}
    for first in groups.nodes:
        if first in scopes:
            continue
        fresh, scope = [first], groups.bits[first]
        for node in fresh:
            for target in groups.edges[node]:
                if target not in scopes and not scope & groups.bits[target]:
                    fresh.append(target)
                scope |= groups.bits[target]
        scopes |= dict.fromkeys(fresh, scope)
    return scopes


def _mismatches(image: WasmImage, theirs: Mapping[str, str], provider: str) -> str:
    first, *others = sorted(theirs)
    actual = "data" if theirs[first] == DATA else describe_signature(theirs[first])
    text = (
        f"it takes {first} for {describe_signature(image.imports.functions[first])}, and in {provider} it is {actual}"
    )
    return f"{text}\nothers differ too: {abbreviate(others)}" if others else text
