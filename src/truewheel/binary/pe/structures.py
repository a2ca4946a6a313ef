"""PE's constants and structures.

Microsoft's PE format: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format
"""

from typing import NamedTuple

from truewheel.binary.records import Record

PE_SIGNATURE = b"PE\0\0"
MACHINES = {0x14C: "x86", 0x8664: "amd64", 0xAA64: "arm64"}
FILE_DLL = 0x2000
PE32, PE32_PLUS = 0x10B, 0x20B
DIRECTORIES_OFFSET = {PE32: 96, PE32_PLUS: 112}  # In the optional header, after their count.
DIRECTORY_COUNT = 16
EXPORTS, IMPORTS, RESOURCES, SECURITY, DEBUG, LOAD_CONFIG = 0, 1, 2, 4, 6, 10
BOUND_IMPORTS, DELAY_IMPORTS, CLR = 11, 13, 14
SECTION_DATA, SECTION_READ, SECTION_WRITE = 0x40, 0x40000000, 0x80000000
SECTION_DISCARDABLE = 0x2000000
SYMBOL_SIZE = 18
SUBSYSTEM_VERSION_OFFSET, DLL_CHARACTERISTICS_OFFSET = 48, 70  # In the optional header.
FORCE_INTEGRITY = 0x80  # One of the DLL characteristics.
RT_VERSION, RT_MANIFEST = 16, 24
VERSION_ID, PROGRAM_MANIFEST_ID, DLL_MANIFEST_ID = 1, 1, 2
RESOURCE_OFFSET_MASK = 0x7FFFFFFF
DEPENDENT_LOAD_FLAGS_OFFSET = {PE32: 54, PE32_PLUS: 78}  # In the load configuration.
DELAY_USES_RVAS = 1
HINT_SIZE = 2
ORDINAL_MASK = 0xFFFF
CLR_IL_ONLY = 1
FIXED_FILE_INFO_SIGNATURE = (0xFEEF04BD).to_bytes(4, "little")


class Number(NamedTuple):
    """A structure of one integer."""

    value: int


class FileHeader(NamedTuple):
    """The PE signature and the COFF file header."""

    signature: bytes
    machine: int
    section_count: int
    timestamp: int
    symbol_table: int  # A file offset.
    symbol_count: int
    optional_size: int
    characteristics: int


class OptionalHeader(NamedTuple):
    """The optional header up to the checksum, where PE32 and PE32+ still agree."""

    magic: int
    linker_major: int
    linker_minor: int
    code_size: int
    data_size: int
    bss_size: int
    entry_point: int
    bases: bytes
    section_alignment: int
    file_alignment: int
    versions: bytes
    image_size: int
    headers_size: int
    checksum: int


class Directory(NamedTuple):
    """A data directory: where one of the file's tables lies."""

    rva: int  # A file offset in the SECURITY directory.
    size: int


class Section(NamedTuple):
    """An entry of the section table."""

    name: bytes
    virtual_size: int
    rva: int
    raw_size: int
    raw_offset: int
    object_file_fields: bytes
    characteristics: int


class Import(NamedTuple):
    """An entry of the import directory, for one DLL."""

    lookup_table: int
    timestamp: int
    forwarder_chain: int
    name: int
    address_table: int


class DelayImport(NamedTuple):
    """An entry of the delay-load directory, for one DLL."""

    attributes: int
    name: int
    module_handle: int
    address_table: int
    lookup_table: int
    bound_table: int
    unload_table: int
    timestamp: int


class Exports(NamedTuple):
    """The export directory table."""

    stamps: bytes
    name: int
    ordinal_base: int
    function_count: int
    name_count: int
    functions: int
    names: int
    ordinals: int


class Debug(NamedTuple):
    """An entry of the debug directory."""

    description: bytes
    raw_offset: int


class DebugExtent(NamedTuple):
    """Where the data of an entry of the debug directory lies."""

    size: int
    raw_offset: int


class ResourceTable(NamedTuple):
    """How many entries follow a resource directory table. The named ones come first."""

    named: int
    numbered: int


class ResourceEntry(NamedTuple):
    """An entry of a resource directory table."""

    number: int
    offset: int  # From the start of the resources.


class SubsystemVersion(NamedTuple):
    """The oldest version of Windows that will start a program."""

    major: int
    minor: int


class FileVersion(NamedTuple):
    """The first two numbers of the file version in `VS_FIXEDFILEINFO`."""

    minor: int
    major: int


HEADER_POINTER = Record(Number, "<60xI", "DOS header")
FILE_HEADER = Record(FileHeader, "<4s2H3I2H", "file header")
OPTIONAL_HEADER = Record(OptionalHeader, "<H2B4I12s2I16s3I", "optional header")
DIRECTORY = Record(Directory, "<2I", "data directories")
SECTION = Record(Section, "<8s4I12sI", "section table")
IMPORT = Record(Import, "<5I", "imports")
DELAY_IMPORT = Record(DelayImport, "<8I", "delay-load imports")
EXPORT_DIRECTORY = Record(Exports, "<12s7I", "exports")
DEBUG_ENTRY = Record(Debug, "<24sI", "debug directory")
DEBUG_EXTENT = Record(DebugExtent, "<16xI4xI", "debug directory")
RESOURCE_TABLE = Record(ResourceTable, "<12x2H", "resources")
RESOURCE_ENTRY = Record(ResourceEntry, "<2I", "resources")
SUBSYSTEM_VERSION = Record(SubsystemVersion, "<2H", "optional header")
CLR_FLAGS = Record(Number, "<16xI", ".NET header")
FILE_VERSION = Record(FileVersion, "<8x2H", "version resource")
WORD = Record(Number, "<H", "tables")
DWORD = Record(Number, "<I", "tables")
THUNK = {PE32: DWORD, PE32_PLUS: Record(Number, "<Q", "imports")}
