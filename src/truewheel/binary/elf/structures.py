"""ELF's constants and structures, named as the System V ABI names them.

The ELF gABI: https://www.sco.com/developers/gabi/latest/contents.html
GNU symbol versions: https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/symversion.html
Other GNU extensions: https://gitlab.com/x86-psABIs/Linux-ABI
"""

from functools import cache
from typing import Literal, NamedTuple

from truewheel.binary.records import Record

EI_CLASS, EI_DATA, EI_OSABI, EI_NIDENT = 4, 5, 7, 16
ELFCLASS32, ELFCLASS64 = 1, 2
ELFDATA2LSB, ELFDATA2MSB = 1, 2
ELFOSABI_NONE, ELFOSABI_GNU = 0, 3

ET_EXEC, ET_DYN = 2, 3

EM_386, EM_PPC, EM_PPC64, EM_S390, EM_ARM, EM_X86_64 = 3, 20, 21, 22, 40, 62
EM_AARCH64, EM_RISCV, EM_LOONGARCH = 183, 243, 258
EF_ARM_EABIMASK, EF_ARM_EABI_VER5, EF_ARM_ABI_FLOAT_SOFT = 0xFF000000, 0x05000000, 0x200

SMALL_PAGE, LARGE_PAGE = 0x1000, 0x10000
LARGE_PAGE_MACHINES = (EM_AARCH64, EM_PPC, EM_PPC64, EM_LOONGARCH)  # Their kernels may use pages of up to 64 KiB.

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR, PT_TLS = 1, 2, 3, 4, 6, 7
PT_GNU_STACK, PT_GNU_PROPERTY = 0x6474E551, 0x6474E553
PF_X, PF_W, PF_R = 1, 2, 4

SHT_SYMTAB, SHT_STRTAB, SHT_HASH, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 3, 5, 7, 8, 11
SHT_GNU_HASH, SHT_GNU_VERDEF, SHT_GNU_VERNEED, SHT_GNU_VERSYM = 0x6FFFFFF6, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
SHT_PROGBITS, SHT_RELA, SHT_REL = 1, 4, 9
SHF_ALLOC = 2
SHN_UNDEF, SHN_ABS = 0, 0xFFF1

DT_NULL, DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_STRSZ = 0, 1, 4, 5, 6, 7, 10
DT_SONAME, DT_RPATH, DT_REL, DT_DEBUG, DT_JMPREL, DT_RUNPATH, DT_RELR = 14, 15, 17, 21, 23, 29, 36
DT_GNU_HASH, DT_VERSYM, DT_FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB
DT_VERDEF, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFFC, 0x6FFFFFFE, 0x6FFFFFFF
DT_AUXILIARY, DT_FILTER = 0x7FFFFFFD, 0x7FFFFFFF
DT_PLTRELSZ, DT_RELASZ, DT_SYMENT, DT_RELSZ, DT_PLTREL = 2, 8, 11, 18, 20
DT_RELAENT, DT_FLAGS, DT_RELRSZ, DT_RELRENT = 9, 30, 35, 37
DT_X86_64_PLT, DT_X86_64_PLTSZ, DT_X86_64_PLTENT = 0x70000000, 0x70000001, 0x70000003
DT_AARCH64_VARIANT_PCS = 0x70000005
DT_RELACOUNT, DT_RELCOUNT = 0x6FFFFFF9, 0x6FFFFFFA
DT_ANDROID_REL, DT_ANDROID_RELA, DT_ANDROID_RELR = 0x6000000F, 0x60000011, 0x6FFFE000
DF_BIND_NOW = 8
DF_1_NOW, DF_1_NOOPEN, DF_1_NODEFLIB, DF_1_PIE = 1, 0x40, 0x800, 0x08000000
LIBRARY_TAGS = (DT_NEEDED, DT_FILTER, DT_AUXILIARY)

STB_LOCAL, STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 0, 1, 2, 10
STB_SHIFT = 4
STT_MASK, STT_GNU_IFUNC = 0xF, 10
VER_NEED_CURRENT, VER_FLG_WEAK = 1, 2
VER_NDX_GLOBAL = 1
VERSYM_INDEX_MASK, VERSYM_HIDDEN = 0x7FFF, 0x8000

NT_GNU_BUILD_ID, NT_GNU_PROPERTY_TYPE_0 = 3, 5
GNU_PROPERTY_X86_ISA_1_NEEDED = 0xC0008002


class Header(NamedTuple):
    """The ELF header (`Elf_Ehdr`)."""

    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Segment(NamedTuple):
    """A program header (`Elf64_Phdr`). Those of 32-bit files are converted to this field order."""

    type: int
    flags: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    align: int


class Segment32(NamedTuple):
    """A program header as a 32-bit file stores it (`Elf32_Phdr`)."""

    type: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    flags: int
    align: int


class Section(NamedTuple):
    """A section header (`Elf_Shdr`)."""

    name: int
    type: int
    flags: int
    addr: int
    offset: int
    size: int
    link: int
    info: int
    addralign: int
    entsize: int


class Dynamic(NamedTuple):
    """An entry of the dynamic table (`Elf_Dyn`)."""

    tag: int
    value: int


class Verneed(NamedTuple):
    """A library from which symbol versions are needed (`Elf_Verneed`)."""

    version: int
    aux_count: int
    file: int
    aux: int
    next: int


class Vernaux(NamedTuple):
    """One version that is needed from a library (`Elf_Vernaux`)."""

    hash: int
    flags: int
    other: int
    name: int
    next: int


class Verdef(NamedTuple):
    """The index of a version definition, and its two offsets (from `Elf_Verdef`)."""

    number: int
    aux: int  # Leads to the offset of its name.
    next: int


class Verdaux(NamedTuple):
    """The name of a version definition (`Elf_Verdaux`)."""

    name: int
    next: int


class GnuHash(NamedTuple):
    """The header of the DT_GNU_HASH table."""

    bucket_count: int
    first_symbol: int
    bloom_words: int
    bloom_shift: int


class Note(NamedTuple):
    """The header of a note (`Elf_Nhdr`)."""

    name_size: int
    description_size: int
    type: int


class Property(NamedTuple):
    """The header of one property in a GNU property note."""

    type: int
    size: int


class SymbolLayout(NamedTuple):
    """Where each field lies in a symbol. Symbols are read a column at a time, for speed."""

    size: int
    name: int
    value: int
    extent: int  # st_size
    info: int
    section: int


class Encoding(NamedTuple):
    """The structures of one word size and byte order."""

    word_size: int
    byte_order: Literal["little", "big"]
    header: Record[Header]
    segment64: Record[Segment]
    segment32: Record[Segment32]
    section: Record[Section]
    dynamic: Record[Dynamic]
    verneed: Record[Verneed]
    vernaux: Record[Vernaux]
    verdef: Record[Verdef]
    verdaux: Record[Verdaux]
    gnu_hash: Record[GnuHash]
    note: Record[Note]
    property: Record[Property]
    symbol: SymbolLayout


@cache
def encoding(is_64_bit: bool, is_little_endian: bool) -> Encoding:
    """Return the structures for a word size and byte order."""
    order = "<" if is_little_endian else ">"
    word = "Q" if is_64_bit else "I"
    if is_64_bit:
        symbol = SymbolLayout(size=24, name=0, info=4, section=6, value=8, extent=16)
    else:
        symbol = SymbolLayout(size=16, name=0, value=4, extent=8, info=12, section=14)
    return Encoding(
        word_size=8 if is_64_bit else 4,
        byte_order="little" if is_little_endian else "big",
        header=Record(Header, f"{order}16s2HI3{word}I6H", "ELF header"),
        segment64=Record(Segment, f"{order}2I6Q", "program header table"),
        segment32=Record(Segment32, f"{order}8I", "program header table"),
        section=Record(Section, f"{order}2I4{word}2I2{word}", "section header table"),
        dynamic=Record(Dynamic, f"{order}2{word}", "dynamic table"),
        verneed=Record(Verneed, f"{order}2H3I", "version needs"),
        vernaux=Record(Vernaux, f"{order}I2H2I", "version needs"),
        verdef=Record(Verdef, f"{order}4xH6x2I", "version definitions"),
        verdaux=Record(Verdaux, f"{order}2I", "version definitions"),
        gnu_hash=Record(GnuHash, f"{order}4I", "hash table"),
        note=Record(Note, f"{order}3I", "notes"),
        property=Record(Property, f"{order}2I", "notes"),
        symbol=symbol,
    )
