"""Changes a side module's needed libraries and run paths. Only its first section, `dylink.0`, is written anew.

Dynamic linking: https://github.com/WebAssembly/tool-conventions/blob/main/DynamicLinking.md
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from truewheel.binary.wasm import layout as wasm
from truewheel.binary.wasm.layout import Cursor, packed_name, packed_number, packed_part, read_parts, read_sections
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Piece, Span


@dataclass(frozen=True)
class WasmEdit:
    """The changes to make to one side module."""

    renames: Mapping[str, str] = field(default_factory=dict)
    runtime_paths: tuple[str, ...] = ()  # They replace the old ones.

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the edited file as pieces of `data`."""
        sections = read_sections(data)
        if not sections or sections[0].name != wasm.DYLINK:
            raise FormatError("it is not a side module")
        contents = [packed_name(wasm.DYLINK)]
        for part in read_parts(data, sections[0].body):
            if part.kind == wasm.NEEDED:
                names = Cursor(data, part.body).names()
                contents.append(_list(wasm.NEEDED, [self.renames.get(name, name) for name in names]))
            elif part.kind != wasm.RUNTIME_PATH:
                contents.append(bytes(data[part.whole.start : sum(part.whole)]))
        if self.runtime_paths:
            contents.append(_list(wasm.RUNTIME_PATH, self.runtime_paths))
        end = sum(sections[0].whole)
        return [wasm.HEADER, packed_part(wasm.CUSTOM, contents), Span(end, len(data) - end)]


def wasm_debug_size(data: Buffer) -> int:
    """Return the bytes in a module's DWARF sections."""
    return sum(section.whole.size for section in read_sections(data) if section.name.startswith(".debug_"))


def _list(kind: int, names: Sequence[str]) -> bytes:
    return packed_part(kind, [packed_number(len(names)), *map(packed_name, names)])
