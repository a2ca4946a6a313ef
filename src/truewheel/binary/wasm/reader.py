"""Reads what a side module imports, exports and asks of Emscripten's loader.

The binary format: https://webassembly.github.io/spec/core/binary/
Dynamic linking: https://github.com/WebAssembly/tool-conventions/blob/main/DynamicLinking.md
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from truewheel.binary.image import Image, Need
from truewheel.binary.wasm import layout as wasm
from truewheel.binary.wasm.layout import Cursor, read_parts, read_sections
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Span

# A function's signature is a letter for each parameter, ">", and a letter for each result: "ij>d".
VALUE_TYPES = {"i": "i32", "j": "i64", "f": "f32", "d": "f64", "v": "v128", "e": "externref", "r": "another reference"}
# In place of a signature: for a function that takes any call, and for what is no function.
ANY_SIGNATURE, DATA, TAG, PLUMBING = "any", "data", "tag", "plumbing"

_LETTERS = {0x7F: "i", 0x7E: "j", 0x7D: "f", 0x7C: "d", 0x7B: "v", 0x6F: "e"}
_WITH_HEAP_TYPE = (0x63, 0x64)
_FUNCTION_TYPE = 0x60
_FUNCTION, _TABLE, _MEMORY, _GLOBAL, _TAG = range(5)
_HAS_MAXIMUM, _IS_SHARED, _IS_64_BIT = 1, 2, 4
_BINDING_MASK, _WEAK = 3, 1
_LOADERS_MODULES = ("env", "wasi_snapshot_preview1")
_ADDRESS_MODULES = ("GOT.mem", "GOT.func")
_MODULE_INIT = re.compile(r"Py(?:Init|ModExport)_(\w+)")
_EMBEDDED_JAVASCRIPT = "__em_js__"  # The loader makes a function of the text in such an export.


@dataclass
class Imports:
    """A module's imports, by how the loader answers them."""

    functions: dict[str, str] = field(default_factory=dict)  # With their signatures. They are looked up when called.
    addresses: set[str] = field(default_factory=set)  # Of data and of functions. They are looked up at once.
    others: dict[str, str] = field(default_factory=dict)  # Each a `TAG` or `PLUMBING`, which only the runtime can give.
    foreign: set[str] = field(default_factory=set)  # The modules that it imports from, and that no loader offers.
    weak: set[str] = field(default_factory=set)
    memory_flags: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class WasmImage(Image):
    """An image with the facts that only a side module has."""

    runtime_paths: tuple[str, ...]
    imports: Imports
    definitions: Mapping[str, str]  # `exports`, each with its signature or `DATA`.

    @property
    def uses_threads(self) -> bool:
        """Whether it imports a shared memory, as all that is built with `-pthread` does."""
        return bool(self.imports.memory_flags & _IS_SHARED)

    def imported_symbols(self) -> Iterable[str]:
        # A module reaches even its own symbols by import, so that another's can take their place.
        return (self.imports.functions.keys() | self.imports.addresses) - self.imports.weak - self.definitions.keys()


def read_wasm(data: Buffer) -> tuple[WasmImage, ...]:
    """Read the file's one image, or none if it is not a side module."""
    # Other modules are not looked into any further, so that payload is never found at fault.
    if wasm.DYLINK.encode() not in data[: len(wasm.HEADER) + 32]:
        return ()
    sections = read_sections(data)
    if not sections or sections[0].name != wasm.DYLINK:
        return ()
    bodies = {section.kind: section.body for section in sections}

    def cursor(kind: int) -> Cursor:
        return Cursor(data, bodies[kind]) if kind in bodies else Cursor(b"\0", Span(0, 1))  # An empty vector.

    types = _types(cursor(wasm.TYPE))
    imports, signatures = _imports(cursor(wasm.IMPORT), types)
    functions = cursor(wasm.FUNCTION)
    signatures += [_item(types, functions.number()) for _ in functions.items()]
    definitions = _definitions(cursor(wasm.EXPORT), signatures)
    lists: dict[int, list[str]] = {wasm.NEEDED: [], wasm.RUNTIME_PATH: []}
    for part in read_parts(data, sections[0].body):
        if part.kind in lists:
            lists[part.kind] += Cursor(data, part.body).names()
        elif part.kind == wasm.IMPORT_INFO:
            imports.weak |= _weak_names(Cursor(data, part.body))
    image = WasmImage(
        system="pyodide",
        system_title="Pyodide",
        arch="wasm64" if imports.memory_flags & _IS_64_BIT else "wasm32",
        is_program=False,
        soname=None,
        needs=tuple(map(Need, lists[wasm.NEEDED])),
        modules=frozenset(match[1] for name in definitions if (match := _MODULE_INIT.fullmatch(name))),
        exports=frozenset(definitions),
        runtime_paths=tuple(lists[wasm.RUNTIME_PATH]),
        imports=imports,
        definitions=definitions,
    )
    return (image,)


def describe_signature(signature: str) -> str:
    """Spell a signature out, as in "(i32, i64) → f64"."""
    if ">" not in signature:
        return "no function"
    parameters, results = (", ".join(VALUE_TYPES[letter] for letter in side[:20]) for side in signature.split(">"))
    return f"({parameters}) → {results or 'nothing'}"


def _types(cursor: Cursor) -> list[str]:
    types = []
    for _ in cursor.items():
        if cursor.byte() != _FUNCTION_TYPE:
            raise FormatError("it has garbage-collected or damaged types, which Emscripten does not write")
        types.append(">".join("".join(_value_type(cursor) for _ in cursor.items()) for _side in range(2)))
    return types


def _value_type(cursor: Cursor) -> str:
    if (code := cursor.byte()) in _WITH_HEAP_TYPE:
        code = cursor.number()
    return _LETTERS.get(code, "r")


def _item(table: Sequence[str], index: int) -> str:
    if index >= len(table):
        raise FormatError("it is damaged: it refers to a type or function that it does not have")
    return table[index]


def _imports(cursor: Cursor, types: Sequence[str]) -> tuple[Imports, list[str]]:
    """Return the imports, and the signatures of all the functions among them, in order."""
    imports, signatures = Imports(), []
    for _ in cursor.items():
        module, name, kind = cursor.name(), cursor.name(), cursor.byte()
        if kind == _FUNCTION:
            signatures.append(_item(types, cursor.number()))
        elif kind == _MEMORY:
            imports.memory_flags |= _limits(cursor)
        else:
            _pass_description(cursor, kind)
        if module in _ADDRESS_MODULES:
            imports.addresses.add(name)
        elif module not in _LOADERS_MODULES:
            imports.foreign.add(module)
        elif kind == _FUNCTION:
            imports.functions[name] = signatures[-1]
        else:
            imports.others[name] = TAG if kind == _TAG else PLUMBING
    return imports, signatures


def _pass_description(cursor: Cursor, kind: int) -> None:
    """Pass over the type of an imported table, global or tag."""
    if kind == _TABLE:
        _value_type(cursor)
        _limits(cursor)
    elif kind == _GLOBAL:
        _value_type(cursor)
        cursor.byte()  # Whether it is mutable.
    elif kind == _TAG:
        cursor.byte()  # Its attribute.
        cursor.number()
    else:
        raise FormatError("it is damaged: an import is of no known kind")


def _limits(cursor: Cursor) -> int:
    """Pass over the sizes of a memory or table, and return its flags."""
    flags = cursor.byte()
    cursor.number()
    if flags & _HAS_MAXIMUM:
        cursor.number()
    return flags


def _definitions(cursor: Cursor, signatures: Sequence[str]) -> dict[str, str]:
    definitions = {}
    for _ in cursor.items():
        name, kind, index = cursor.name(), cursor.byte(), cursor.number()
        if name.startswith(_EMBEDDED_JAVASCRIPT):
            definitions[name.removeprefix(_EMBEDDED_JAVASCRIPT)] = ANY_SIGNATURE
        if kind in (_FUNCTION, _GLOBAL):
            definitions[name] = _item(signatures, index) if kind == _FUNCTION else DATA
    return definitions


def _weak_names(cursor: Cursor) -> set[str]:
    flagged = [(cursor.name(), cursor.name(), cursor.number()) for _ in cursor.items()]
    return {name for _, name, flags in flagged if flags & _BINDING_MASK == _WEAK}
