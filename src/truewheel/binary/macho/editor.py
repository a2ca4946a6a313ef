"""Rewrites the load commands of a Mach-O file and signs it afresh.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from truewheel.binary.macho import signature
from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.defects import STRING_TABLE_ALIGNMENT, Mend
from truewheel.binary.macho.layout import (
    LARGEST_PAGE,
    LoadCommand,
    Slice,
    has_appended_data,
    is_zero_fill,
    page_size,
    read_fat_table,
    read_slice,
    read_slices,
)
from truewheel.binary.records import align_up, c_string
from truewheel.errors import FormatError
from truewheel.util.limits import MIB
from truewheel.util.pieces import Buffer, Piece, Span, Zeros, patched, require_in_bounds, stream, total_size

_COMMAND_ALIGNMENT = 8
_LIBSYSTEM = "/usr/lib/libSystem.B.dylib"
_UUID_SIZE = 16
_VERSION_ONE = 0x10000
# dyld looks for repeats among this many dependencies.
_COMPARED_DEPENDENCIES = 256


@dataclass(frozen=True)
class SliceEdit:
    """The changes to make to one slice. An edit with no changes only signs it."""

    install_name: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    rpaths: tuple[str, ...] | None = None
    mends: frozenset[Mend] = frozenset()

    def rewrite(self, commands: Sequence[LoadCommand], new_uuid: bytes = bytes(_UUID_SIZE)) -> list[LoadCommand]:
        """Return the new load commands, without the signature's.

        Dependencies keep their order, since symbols bind by it.
        """
        paths = iter(self._dependency_paths(commands))
        result = []
        for command in commands:
            if command.kind == macho.LC_ID_DYLIB and self.install_name is not None:
                command = _with_path(command, self.install_name)
            elif command.kind in macho.DEPENDENCY_COMMANDS and (path := next(paths)) != command.path:
                command = _with_path(command, path)
            elif command.kind in macho.SEGMENT and self.mends:
                command = _mended_segment(command, self.mends)
            is_old_rpath = command.kind == macho.LC_RPATH and self.rpaths is not None
            if command.kind != macho.LC_CODE_SIGNATURE and not is_old_rpath:
                result.append(command)
        if "uuid" in self.mends:
            head = macho.COMMAND.pack(macho.Command(macho.LC_UUID, macho.COMMAND.size + _UUID_SIZE))
            result.append(LoadCommand(macho.LC_UUID, head + new_uuid))
        if "libsystem" in self.mends:
            dylib = macho.Dylib(macho.LC_LOAD_DYLIB, 0, macho.DYLIB.size, 0, _VERSION_ONE, _VERSION_ONE)
            result.append(_with_path(LoadCommand(macho.LC_LOAD_DYLIB, macho.DYLIB.pack(dylib)), _LIBSYSTEM))
        blank = macho.PATH_COMMAND.pack(macho.PathCommand(macho.LC_RPATH, 0, macho.PATH_COMMAND.size))
        return result + [_with_path(LoadCommand(macho.LC_RPATH, blank), path) for path in self.rpaths or ()]

    def shortfall(self, commands: Sequence[LoadCommand], room: int) -> int:
        """Return by how many bytes the new load commands and the signature's exceed `room`, or 0 if they fit."""
        return max(0, sum(len(command.raw) for command in self.rewrite(commands)) + macho.LINKEDIT_DATA.size - room)

    def _dependency_paths(self, commands: Sequence[LoadCommand]) -> list[str]:
        """Return each dependency's new path. dyld refuses one that is there twice, so a repeat gets an extra "./"."""
        paths: list[str] = []
        for command in commands:
            if command.kind in macho.DEPENDENCY_COMMANDS:
                path = self.renames.get(command.path, command.path)
                while len(paths) < _COMPARED_DEPENDENCIES and path.startswith("@loader_path/") and path in paths:
                    path = path.replace("/", "/./", 1)
                paths.append(path)
        return paths


@dataclass(frozen=True)
class MachOEdit:
    """The changes to make to one Mach-O file, thin or fat."""

    file_name: str  # Identifies a file that was not signed before.
    slices: Mapping[str, SliceEdit]  # By architecture.
    drop_other_slices: bool = False

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the edited and signed file as pieces of `data`. In a file with appended data, nothing moves."""
        slices = read_slices(data)
        if not has_appended_data(data, slices):
            return require_in_bounds(data, self._pieces(data))
        patches: dict[int, bytes] = {}
        for slice_ in slices:
            if slice_.arch in self.slices:
                patches |= _edit_in_place(slice_, self.slices[slice_.arch], self.file_name)
        return require_in_bounds(data, patched(Span(0, len(data)), patches))

    def _pieces(self, data: Buffer) -> list[Piece]:
        table = read_fat_table(data)
        if table is None:
            return self._slice(data, Span(0, len(data))) or []
        kept = [(entry, pieces) for entry in table if (pieces := self._slice(data, Span(entry.offset, entry.size)))]
        if len(kept) == 1 and self.drop_other_slices:
            return kept[0][1]
        magic = macho.FAT_HEADER.read(data, 0).magic
        position = macho.FAT_HEADER.size + macho.FAT_ARCH[magic].size * len(kept)
        entries = []
        body: list[Piece] = []
        for entry, pieces in kept:
            align = max(entry.align, page_size(entry.cputype).bit_length() - 1)
            entries.append(entry._replace(offset=align_up(position, 1 << align), size=total_size(pieces), align=align))
            body += [Zeros(entries[-1].offset - position), *pieces]
            position = entries[-1].offset + entries[-1].size
        return [macho.FAT_HEADER.pack(macho.FatHeader(magic, len(kept))), macho.FAT_ARCH[magic].pack(*entries), *body]

    def _slice(self, data: Buffer, span: Span) -> list[Piece] | None:
        """Return the pieces of one slice, or None if it is dropped."""
        slice_ = read_slice(data, span)
        if slice_ and slice_.arch in self.slices:
            return _edit_slice(slice_, self.slices[slice_.arch], self.file_name)
        return None if self.drop_other_slices else [span]


def _edit_slice(slice_: Slice, edit: SliceEdit, file_name: str) -> list[Piece]:
    """Return the edited slice, which ends in a new signature."""
    commands = _new_commands(slice_, edit)
    linkedit, code_end = slice_.segment(b"__LINKEDIT"), _code_end(slice_)
    gap_at, gap = code_end, 0
    if "string-table" in edit.mends and (symtab := slice_.find(macho.LC_SYMTAB)):
        table = macho.SYMTAB.read(symtab.raw, 0)
        gap_at, gap = table.stroff, -table.stroff % STRING_TABLE_ALIGNMENT
        code_end = table.stroff + table.strsize
        moved = macho.SYMTAB.pack(table._replace(stroff=gap_at + gap))[macho.COMMAND.size :]
        commands[commands.index(symtab)] = LoadCommand(symtab.kind, symtab.raw[: macho.COMMAND.size] + moved)

    identity = signature.read_identity(slice_, file_name)
    code_limit = align_up(code_end + gap, signature.SIGNATURE_ALIGNMENT)
    size = signature.signature_size(slice_, identity, code_limit)
    commands = [
        _with_file_size(command, code_limit + size - linkedit.fileoff) if _is_segment(command, linkedit) else command
        for command in commands
    ]
    start = slice_.span.start
    code = [
        *patched(Span(start, gap_at), _header_patches(slice_, [*commands, _signature_command(code_limit, size)])),
        Zeros(gap),
        Span(start + gap_at, code_end - gap_at),
        Zeros(code_limit - code_end - gap),
    ]
    return [*code, signature.sign(slice_, identity, require_in_bounds(slice_.data, code), code_limit)]


def _edit_in_place(slice_: Slice, edit: SliceEdit, file_name: str) -> dict[int, bytes]:
    """Return the patches, by file offset, that edit a slice and leave all of its contents where they are."""
    commands = _new_commands(slice_, edit)
    old = slice_.find(macho.LC_CODE_SIGNATURE)
    if not old and slice_.header.cputype != macho.CPU_ARM64:
        return _header_patches(slice_, commands)
    if old:
        _, _, offset, size = macho.LINKEDIT_DATA.read(old.raw, 0)
        place = slice_.locate(offset, size, "signature")
        patches = _header_patches(slice_, [*commands, old])
        code = patched(Span(slice_.span.start, offset), patches)
        if new := signature.sign_within(slice_, signature.read_identity(slice_, file_name), code, offset, size):
            return {**patches, place.start: new}
    raise FormatError("it has data after its last segment, which a new signature would displace")


def _new_commands(slice_: Slice, edit: SliceEdit) -> list[LoadCommand]:
    if edit.shortfall(slice_.commands, slice_.command_room()):
        raise FormatError("its header has no room for the new load commands")
    if "uuid" not in edit.mends:
        return edit.rewrite(slice_.commands)
    digest = hashlib.sha256()
    for chunk in stream(slice_.data, [slice_.span], MIB):
        digest.update(chunk)
    return edit.rewrite(slice_.commands, digest.digest()[:_UUID_SIZE])


def _code_end(slice_: Slice) -> int:
    """Return the offset at which the contents end, and a signature may begin."""
    linkedit = slice_.segment(b"__LINKEDIT")
    end = linkedit.fileoff + linkedit.filesize
    if any(segment.fileoff + segment.filesize > end for segment in slice_.segments()):
        raise FormatError("`__LINKEDIT` is not its last segment")
    if not (old := slice_.find(macho.LC_CODE_SIGNATURE)):
        return end
    _, _, offset, size = macho.LINKEDIT_DATA.read(old.raw, 0)
    if not linkedit.fileoff <= offset <= end < offset + size + signature.SIGNATURE_ALIGNMENT:
        raise FormatError("its signature is not at the end of `__LINKEDIT`")
    return offset


def _header_patches(slice_: Slice, commands: Sequence[LoadCommand]) -> dict[int, bytes]:
    table = b"".join(command.raw for command in commands)
    return {
        slice_.span.start: macho.HEADER.pack(slice_.header._replace(ncmds=len(commands), sizeofcmds=len(table))),
        slice_.span.start + slice_.header_size: table.ljust(slice_.header.sizeofcmds, b"\0"),
    }


def _mended_segment(command: LoadCommand, mends: frozenset[Mend]) -> LoadCommand:
    record, raw = macho.SEGMENT[command.kind], bytearray(command.raw)
    segment = record.read(command.raw, 0)
    if "data-const" in mends and segment.segname.rstrip(b"\0") == b"__DATA_CONST":
        raw[: record.size] = record.pack(segment._replace(flags=segment.flags | macho.SG_READ_ONLY))
    for index, section in enumerate(command.sections()):
        if "zero-fill" in mends and is_zero_fill(section):
            at = record.size + index * macho.SECTION[command.kind].size + macho.SECTION_OFFSET_FIELD[command.kind]
            raw[at : at + 4] = bytes(4)
    return LoadCommand(command.kind, bytes(raw))


def _is_segment(command: LoadCommand, segment: macho.Segment) -> bool:
    return command.kind == segment.cmd and macho.SEGMENT[command.kind].read(command.raw, 0) == segment


def _with_file_size(command: LoadCommand, size: int) -> LoadCommand:
    record = macho.SEGMENT[command.kind]
    segment = record.read(command.raw, 0)._replace(filesize=size, vmsize=align_up(size, LARGEST_PAGE))
    return LoadCommand(command.kind, record.pack(segment) + command.raw[record.size :])


def _with_path(command: LoadCommand, path: str) -> LoadCommand:
    head = macho.PATH_COMMAND.read(command.raw, 0)
    body = command.raw[macho.PATH_COMMAND.size : head.path_offset] + c_string(path)
    size = align_up(macho.PATH_COMMAND.size + len(body), _COMMAND_ALIGNMENT)
    return LoadCommand(command.kind, (macho.PATH_COMMAND.pack(head._replace(cmdsize=size)) + body).ljust(size, b"\0"))


def _signature_command(offset: int, size: int) -> LoadCommand:
    record = macho.LinkeditData(macho.LC_CODE_SIGNATURE, macho.LINKEDIT_DATA.size, offset, size)
    return LoadCommand(macho.LC_CODE_SIGNATURE, macho.LINKEDIT_DATA.pack(record))
