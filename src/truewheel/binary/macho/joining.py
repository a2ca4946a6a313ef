"""Joins the code for two architectures into one fat file, as lipo does. Each slice keeps its bytes and its signature.

Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

from collections.abc import Mapping

from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import read_fat_table
from truewheel.binary.records import align_up
from truewheel.util.pieces import Buffer

# Each architecture's cputype and usual cpusubtype, and its page size as a power of two.
_ARCHITECTURES = {"x86_64": (0x0100_0007, 3, 12), "arm64": (0x0100_000C, 0, 14)}
_ARCHIVE_MAGIC = b"!<arch>\n"


def join(files: Mapping[str, Buffer]) -> bytes | None:
    """Return a fat file with each architecture's code from its own file, or None if one of them has no such code."""
    content = bytearray(macho.FAT_HEADER.size + len(files) * macho.FAT_ARCH[macho.FAT_MAGIC].size)
    table = []
    for arch, (cputype, usual_subtype, alignment) in _ARCHITECTURES.items():
        if not (code := _code_for(files[arch], cputype)):
            return None
        subtype = usual_subtype if code.startswith(_ARCHIVE_MAGIC) else macho.HEADER.read(code, 0).cpusubtype
        offset = align_up(len(content), 1 << alignment)
        table.append(macho.FatArch(cputype, subtype, offset, len(code), alignment))
        content += bytes(offset - len(content)) + code
    header = macho.FAT_HEADER.pack(macho.FatHeader(macho.FAT_MAGIC, len(table)))
    header += macho.FAT_ARCH[macho.FAT_MAGIC].pack(*table)
    content[: len(header)] = header
    return bytes(content)


def _code_for(data: Buffer, cputype: int) -> bytes | None:
    """Return the slice for a CPU. A static library does not say its own, and is taken to be for its wheel's."""
    if len(data) < macho.HEADER.size:
        return None
    if table := read_fat_table(data):
        return next((bytes(data[one.offset : one.offset + one.size]) for one in table if one.cputype == cputype), None)
    header = macho.HEADER.read(data, 0)
    is_own = header.magic == macho.MH_MAGIC_64 and header.cputype == cputype
    return bytes(data) if is_own or data[: len(_ARCHIVE_MAGIC)] == _ARCHIVE_MAGIC else None
