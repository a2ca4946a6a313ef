"""Mach-O's constants and structures, named as Apple's headers name them.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

from typing import NamedTuple

from truewheel.binary.records import Record

MH_MAGIC, MH_MAGIC_64, FAT_MAGIC, FAT_MAGIC_64 = 0xFEEDFACE, 0xFEEDFACF, 0xCAFEBABE, 0xCAFEBABF
MH_EXECUTE, MH_DYLIB, MH_BUNDLE = 2, 6, 8
MH_TWOLEVEL = 0x80
HEADER_SIZE_32, HEADER_SIZE_64 = 28, 32

CPU_X86, CPU_X86_64, CPU_ARM64 = 7, 0x01000007, 0x0100000C
CPU_SUBTYPE_MASK = 0x00FFFFFF
CPU_SUBTYPE_X86_64_H, CPU_SUBTYPE_ARM64E = 8, 2

LC_SEGMENT, LC_SYMTAB, LC_DYSYMTAB, LC_LOAD_DYLIB, LC_ID_DYLIB = 0x1, 0x2, 0xB, 0xC, 0xD
LC_SEGMENT_64, LC_CODE_SIGNATURE, LC_LAZY_LOAD_DYLIB, LC_DYLD_INFO = 0x19, 0x1D, 0x20, 0x22
LC_VERSION_MIN_MACOSX, LC_VERSION_MIN_IPHONEOS, LC_VERSION_MIN_TVOS = 0x24, 0x25, 0x2F
LC_VERSION_MIN_WATCHOS, LC_BUILD_VERSION = 0x30, 0x32
LC_LOAD_WEAK_DYLIB, LC_RPATH, LC_REEXPORT_DYLIB = 0x80000018, 0x8000001C, 0x8000001F
LC_DYLD_INFO_ONLY, LC_LOAD_UPWARD_DYLIB, LC_DYLD_EXPORTS_TRIE = 0x80000022, 0x80000023, 0x80000033
LC_LOAD_DYLINKER, LC_UUID, LC_SEGMENT_SPLIT_INFO, LC_DYLD_CHAINED_FIXUPS = 0xE, 0x1B, 0x1E, 0x80000034
DEPENDENCY_COMMANDS = (LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, LC_LAZY_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB)
# From macOS 15 a dependency's kind can be in flags after the command, announced by this timestamp.
DYLIB_USE_MARKER, DYLIB_USE_WEAK_LINK, DYLIB_USE_REEXPORT = 0x1A741800, 1, 2

PLATFORM_MACOS, PLATFORM_IOS, PLATFORM_TVOS, PLATFORM_WATCHOS = 1, 2, 3, 4
PLATFORM_IOSSIMULATOR = 7
VM_PROT_READ, VM_PROT_WRITE, VM_PROT_EXECUTE = 1, 2, 4
SG_READ_ONLY = 0x10
SECTION_TYPE_MASK = 0xFF
ZERO_FILL_TYPES = (0x1, 0xC, 0x12)

N_STAB, N_TYPE, N_EXT, N_UNDF = 0xE0, 0x0E, 0x01, 0
N_WEAK_REF, N_REF_TO_WEAK = 0x40, 0x80
LIBRARY_ORDINAL_SHIFT = 8


class Header(NamedTuple):
    """The header of a slice (`mach_header`)."""

    magic: int
    cputype: int
    cpusubtype: int
    filetype: int
    ncmds: int
    sizeofcmds: int
    flags: int


class FatHeader(NamedTuple):
    """The header of a fat file (`fat_header`)."""

    magic: int
    slice_count: int


class FatArch(NamedTuple):
    """Where one slice lies in a fat file (`fat_arch`)."""

    cputype: int
    cpusubtype: int
    offset: int
    size: int
    align: int  # A power of two.


class Command(NamedTuple):
    """The start of every load command (`load_command`)."""

    cmd: int
    cmdsize: int


class PathCommand(NamedTuple):
    """The start of every command that holds a path."""

    cmd: int
    cmdsize: int
    path_offset: int


class Dylib(NamedTuple):
    """A command that names a library (`dylib_command`), without the path that follows it."""

    cmd: int
    cmdsize: int
    path_offset: int
    timestamp: int
    current_version: int
    compatibility_version: int


class DylibUse(NamedTuple):
    """The marker and flags of a `dylib_use_command`."""

    marker: int
    flags: int


class Segment(NamedTuple):
    """A segment's load command (`segment_command`)."""

    cmd: int
    cmdsize: int
    segname: bytes
    vmaddr: int
    vmsize: int
    fileoff: int
    filesize: int
    maxprot: int
    initprot: int
    nsects: int
    flags: int


class Section(NamedTuple):
    """The fields of a `section` that truewheel uses."""

    sectname: bytes
    size: int
    offset: int
    flags: int


class LinkeditData(NamedTuple):
    """A load command that points into __LINKEDIT (`linkedit_data_command`)."""

    cmd: int
    cmdsize: int
    dataoff: int
    datasize: int


class OsVersion(NamedTuple):
    """The first two fields of a command that names an OS version.

    LC_BUILD_VERSION has the platform, then the minimum; LC_VERSION_MIN_* the minimum, then the SDK.
    """

    first: int
    second: int


class BuildVersion(NamedTuple):
    """The platform and versions in a `build_version_command`."""

    platform: int
    minos: int
    sdk: int


class Symtab(NamedTuple):
    """Where the symbols and their names lie (`symtab_command`)."""

    symoff: int
    nsyms: int
    stroff: int
    strsize: int


class Run(NamedTuple):
    """A range that a load command gives, of symbols or of bytes."""

    start: int
    size: int


class Symbol(NamedTuple):
    """The fields of a symbol (`nlist`) that truewheel uses."""

    strx: int
    type: int
    desc: int


HEADER = Record(Header, "<7I", "header")
FAT_HEADER = Record(FatHeader, ">2I", "fat header")
FAT_ARCH = {FAT_MAGIC: Record(FatArch, ">5I", "slices"), FAT_MAGIC_64: Record(FatArch, ">2I2QI4x", "slices")}
COMMAND = Record(Command, "<2I", "load commands")
PATH_COMMAND = Record(PathCommand, "<3I", "load commands")
DYLIB = Record(Dylib, "<6I", "load commands")
DYLIB_USE = Record(DylibUse, "<12xI8xI", "load commands")
SEGMENT = {
    LC_SEGMENT: Record(Segment, "<2I16s8I", "segments"),
    LC_SEGMENT_64: Record(Segment, "<2I16s4Q4I", "segments"),
}
SECTION = {
    LC_SEGMENT: Record(Section, "<16s20x2I12xI8x", "sections"),
    LC_SEGMENT_64: Record(Section, "<16s24xQI12xI12x", "sections"),
}
# Where a section has its `offset` field.
SECTION_OFFSET_FIELD = {LC_SEGMENT: 40, LC_SEGMENT_64: 48}
LINKEDIT_DATA = Record(LinkeditData, "<4I", "load commands")
OS_VERSION = Record(OsVersion, "<8x2I", "load commands")
BUILD_VERSION = Record(BuildVersion, "<8x3I", "load commands")
SYMTAB = Record(Symtab, "<8x4I", "load commands")
DYSYMTAB_UNDEFINED = Record(Run, "<24x2I", "load commands")
DYLD_INFO_EXPORTS = Record(Run, "<40x2I", "load commands")
SYMBOL = {MH_MAGIC: Record(Symbol, "<IBxH4x", "symbols"), MH_MAGIC_64: Record(Symbol, "<IBxH8x", "symbols")}
