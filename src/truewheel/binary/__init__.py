"""Reads and edits ELF, Mach-O, PE and WebAssembly files.

Readers turn bytes into images, and editors return the edited file as pieces. Nothing here touches the file system.
"""

from dataclasses import replace

from truewheel.binary.image import Detail, Image
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Piece, Span, require_in_bounds

MAGIC_SIZE = 4
WASM_MAGIC = b"\0asm"

_ELF_MAGIC = b"\x7fELF"
_PE_MAGIC = b"MZ"
_MACHO_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")


def looks_like_binary(head: Buffer) -> bool:
    """Return whether a file that opens with these `MAGIC_SIZE` bytes is worth reading whole."""
    return head[:MAGIC_SIZE].startswith((_ELF_MAGIC, _PE_MAGIC, WASM_MAGIC, *_MACHO_MAGICS))


def read_images(data: Buffer, detail: Detail = Detail.LINKS) -> tuple[Image, ...]:
    """Read the loadable images in a file. Data, object files and debug information have none."""
    images = read_tables(data, detail)
    if detail < Detail.SYMBOLS or not any(image.is_x86_64 for image in images):
        return images
    from truewheel.binary.x86.reader import read_cpu_uses

    return tuple(replace(image, cpu_uses=read_cpu_uses(data, image)) if image.is_x86_64 else image for image in images)


def read_tables(data: Buffer, detail: Detail) -> tuple[Image, ...]:
    """Read the images as `read_images` does, without looking at their code."""
    magic = data[:MAGIC_SIZE]
    if magic == _ELF_MAGIC:
        from truewheel.binary.elf.reader import read_elf

        return read_elf(data, detail)
    if magic.startswith(_MACHO_MAGICS):
        from truewheel.binary.macho.reader import read_macho

        return read_macho(data, detail)
    if magic.startswith(_PE_MAGIC):
        from truewheel.binary.pe.reader import read_pe

        return read_pe(data, detail)
    if magic == WASM_MAGIC:
        from truewheel.binary.wasm.reader import read_wasm

        return read_wasm(data)
    return ()


def slice_of(data: Buffer, arch: str) -> Span:
    """Return the part of a file that is a whole binary for one architecture."""
    if data[:MAGIC_SIZE].startswith(_MACHO_MAGICS):
        from truewheel.binary.macho.layout import read_slices

        return next(slice_.span for slice_ in read_slices(data) if slice_.arch == arch)
    return Span(0, len(data))


def strip(data: Buffer, keep_symbols: bool) -> list[Piece]:
    """Return an ELF or PE file without its debug information and, unless `keep_symbols`, its static symbols."""
    from truewheel.binary.elf.strip import strip_elf
    from truewheel.binary.pe.strip import strip_pe

    strip_format = strip_elf if data[:MAGIC_SIZE] == _ELF_MAGIC else strip_pe
    return require_in_bounds(data, strip_format(data, keep_symbols))


def debug_size(data: Buffer) -> int:
    """Return how many of a file's bytes are debug sections. Mach-O's linker leaves those out."""
    try:
        if data[:MAGIC_SIZE] == _ELF_MAGIC:
            from truewheel.binary.elf.strip import elf_debug_size

            return min(elf_debug_size(data), len(data))
        if data[:MAGIC_SIZE].startswith(_PE_MAGIC):
            from truewheel.binary.pe.strip import pe_debug_size

            return min(pe_debug_size(data), len(data))
        if data[:MAGIC_SIZE] == WASM_MAGIC:
            from truewheel.binary.wasm.editor import wasm_debug_size

            return wasm_debug_size(data)
    except FormatError:
        pass  # Loaders do not read these tables, so damage in them is no fault of the binary.
    return 0
