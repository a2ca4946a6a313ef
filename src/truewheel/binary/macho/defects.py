"""Finds what makes dyld refuse a slice that linkers and older systems accept.

dyld holds a file only to the rules that existed when its SDK came out. The rules are those of `valid` in
mach_o/UnsafeHeader.cpp, and their dates those of mach_o/Policy.cpp, in https://github.com/apple-oss-distributions/dyld.
The two rules for the SDK of macOS 27 come from reports of its messages.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import LoadCommand, Slice, is_zero_fill, page_size
from truewheel.util.versions import Version

Mend = Literal["uuid", "libsystem", "data-const", "zero-fill", "string-table", "slice-offset"]

STRING_TABLE_ALIGNMENT = 8

_ANY_SDK, _NEWEST_SDK = (0, 0), (27, 0)
_READ_WRITE, _READ_EXECUTE = macho.VM_PROT_READ | macho.VM_PROT_WRITE, macho.VM_PROT_READ | macho.VM_PROT_EXECUTE
# The sections that nothing writes to once dyld has bound them. Linkers that set SG_READ_ONLY put these under it.
_CONSTANT_SECTIONS = {
    *(b"__got", b"__const", b"__cfstring", b"__mod_init_func", b"__mod_term_func", b"__objc_imageinfo"),
    *(b"__objc_classlist", b"__objc_nlclslist", b"__objc_catlist", b"__objc_nlcatlist", b"__objc_protolist"),
}


class Defect(NamedTuple):
    """One of dyld's rules that a slice breaks."""

    description: str  # It follows the file's name, as in "has no LC_UUID".
    cure: str  # What the build can do about it.
    mend: Mend | None  # The edit that removes it, if there is a safe one.
    from_sdk: Version  # The first SDK whose files are held to the rule.
    disputed_from_sdk: Version | None = None  # An earlier one, if some releases of dyld begin there.


def enforced_sdk(sdk: Version) -> Version:
    """Return the SDK whose rules dyld applies to a file that names `sdk`.

    To dyld, 16 is another name for 26. It takes 0, and the other numbers that macOS skipped, for newer than that.
    """
    major, minor, *_ = sdk
    if major == 16:
        return 26, minor
    return _NEWEST_SDK if major < 10 or 16 < major < 26 else (major, minor)


def find_defects(slice_: Slice, sdk: Version, *, can_move: bool) -> tuple[Defect, ...]:
    """Return the rules that a slice breaks, of those that bind its `enforced_sdk`.

    `can_move` says whether an edit may change the offsets of the file's contents.
    """
    defects = [*_command_defects(slice_), *_alignment_defects(slice_, can_move)]
    if not _is_static_program(slice_):
        is_for_shared_cache = _is_for_shared_cache(slice_)
        for command in slice_.commands:
            if command.kind in macho.SEGMENT:
                defects += _segment_defects(command, is_for_shared_cache)
    return tuple(dict.fromkeys(defect for defect in defects if sdk >= (defect.disputed_from_sdk or defect.from_sdk)))


def _command_defects(slice_: Slice) -> Iterator[Defect]:
    if not slice_.find(macho.LC_UUID):
        yield Defect("has no LC_UUID", "Link it without `-no_uuid`.", "uuid", (12, 0))
    if not slice_.find(*macho.DEPENDENCY_COMMANDS) and not _is_static_program(slice_):
        yield Defect("links no library, not even libSystem", "Link it with `-lSystem`.", "libsystem", (15, 4))


def _alignment_defects(slice_: Slice, can_move: bool) -> Iterator[Defect]:
    page = page_size(slice_.header.cputype)
    cure = "Leave out `-segalign`."
    if slice_.span.start % page:
        description = "does not start on a page boundary of the universal file"
        yield Defect(description, cure, "slice-offset" if can_move else None, _ANY_SDK)
    if any(s.filesize and s.vmsize and (s.fileoff % page or s.vmaddr % page) for s in slice_.segments()):
        yield Defect(f"has segments that are not aligned for pages of {page // 1024} KiB", cure, None, _ANY_SDK)
    if command := slice_.find(macho.LC_SYMTAB):
        table = macho.SYMTAB.read(command.raw, 0)
        if table.strsize and table.stroff % STRING_TABLE_ALIGNMENT and slice_.header.magic == macho.MH_MAGIC_64:
            mend: Mend | None = "string-table" if can_move and _ends_with_strings(slice_, table) else None
            cure = "Link and strip it with newer tools, or do not strip it."
            yield Defect("has a misaligned string table", cure, mend, _NEWEST_SDK)


def _segment_defects(command: LoadCommand, is_for_shared_cache: bool) -> Iterator[Defect]:
    segment = macho.SEGMENT[command.kind].read(command.raw, 0)
    name, sections = segment.segname.rstrip(b"\0"), command.sections()
    newer_linker, no_segprot = "Link it with a newer linker.", "Link it without `-segprot`."
    if any(section.offset and is_zero_fill(section) for section in sections):
        yield Defect("has a zero-fill section with a file offset", newer_linker, "zero-fill", _NEWEST_SDK)
    if name == b"__TEXT" and segment.initprot != _READ_EXECUTE:
        yield Defect("has a __TEXT segment whose permissions are not r-x", no_segprot, None, (10, 15))
    if name in (b"__DATA", b"__DATA_CONST") and segment.initprot != _READ_WRITE:
        description = f"has a {name.decode()} segment whose permissions are not rw-"
        yield Defect(description, no_segprot, None, (26, 0), disputed_from_sdk=(14, 0))
    if name == b"__DATA_CONST" and not segment.flags & macho.SG_READ_ONLY and not is_for_shared_cache:
        is_constant = all(section.sectname.rstrip(b"\0") in _CONSTANT_SECTIONS for section in sections)
        description = "has a __DATA_CONST segment without the SG_READ_ONLY flag"
        yield Defect(description, newer_linker, "data-const" if is_constant else None, (26, 0), (14, 0))


def _is_static_program(slice_: Slice) -> bool:
    return slice_.header.filetype == macho.MH_EXECUTE and not slice_.find(macho.LC_LOAD_DYLINKER)


def _is_for_shared_cache(slice_: Slice) -> bool:
    command = slice_.find(macho.LC_SEGMENT_SPLIT_INFO)
    if not command or slice_.header.filetype != macho.MH_DYLIB:
        return False
    return bool(macho.LINKEDIT_DATA.read(command.raw, 0).datasize)


def _ends_with_strings(slice_: Slice, table: macho.Symtab) -> bool:
    """Return whether only padding and the signature follow the string table, so that it can move by itself."""
    end = max((segment.fileoff + segment.filesize for segment in slice_.segments()), default=0)
    if command := slice_.find(macho.LC_CODE_SIGNATURE):
        end = macho.LINKEDIT_DATA.read(command.raw, 0).dataoff
    start = table.stroff + table.strsize
    return start <= end <= min(start + 16, slice_.span.size) and not any(slice_.read(start, end - start, "padding"))
