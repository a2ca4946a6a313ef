"""Rewrites the load commands of a Mach-O file and signs it afresh.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from truewheel.binary.macho import signature
from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import LoadCommand, Slice, read_fat_table, read_slice
from truewheel.binary.records import align_up, c_string
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer, Piece, Span, Zeros, patched, require_in_bounds, total_size

_COMMAND_ALIGNMENT = 8
_LARGEST_PAGE = 0x4000


@dataclass(frozen=True)
class SliceEdit:
    """The changes to make to one slice. An edit with no changes only signs it."""

    install_name: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    rpaths: tuple[str, ...] | None = None

    def rewrite(self, commands: Sequence[LoadCommand]) -> list[LoadCommand]:
        """Return the new load commands, the last being a placeholder for the signature's.

        Dependencies keep their order, since symbols bind by it.
        """
        result = []
        for command in commands:
            if command.kind == macho.LC_ID_DYLIB and self.install_name is not None:
                command = _with_path(command, self.install_name)
            elif command.kind in macho.DEPENDENCY_COMMANDS and command.path in self.renames:
                command = _with_path(command, self.renames[command.path])
            is_old_rpath = command.kind == macho.LC_RPATH and self.rpaths is not None
            if command.kind != macho.LC_CODE_SIGNATURE and not is_old_rpath:
                result.append(command)
        blank = macho.PATH_COMMAND.pack(macho.PathCommand(macho.LC_RPATH, 0, macho.PATH_COMMAND.size))
        result += [_with_path(LoadCommand(macho.LC_RPATH, blank), path) for path in self.rpaths or ()]
        return [*result, _signature_command(offset=0, size=0)]

    def shortfall(self, commands: Sequence[LoadCommand], room: int) -> int:
        """Return by how many bytes the new load commands exceed `room`, or 0 if they fit."""
        return max(0, sum(len(command.raw) for command in self.rewrite(commands)) - room)


@dataclass(frozen=True)
class MachOEdit:
    """The changes to make to one Mach-O file, thin or fat."""

    file_name: str  # Identifies a file that was not signed before.
    slices: Mapping[str, SliceEdit]  # By architecture.
    drop_other_slices: bool = False

    def apply(self, data: Buffer) -> list[Piece]:
        """Return the edited and signed file as pieces of `data`."""
        return require_in_bounds(data, self._pieces(data))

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
            entries.append(entry._replace(offset=align_up(position, 1 << entry.align), size=total_size(pieces)))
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
    if edit.shortfall(slice_.commands, slice_.command_room()):
        raise FormatError("its header has no room for the new load commands")
    linkedit = slice_.segment(b"__LINKEDIT")
    code_end = linkedit.fileoff + linkedit.filesize
    if any(segment.fileoff + segment.filesize > code_end for segment in slice_.segments()):
        raise FormatError("`__LINKEDIT` is not its last segment")
    if slice_.span.size - code_end >= _LARGEST_PAGE:
        raise FormatError("it has data after its last segment, which a signature cannot cover")
    if old := slice_.find(macho.LC_CODE_SIGNATURE):
        _, _, old_offset, old_size = macho.LINKEDIT_DATA.read(old.raw, 0)
        if not linkedit.fileoff <= old_offset <= code_end < old_offset + old_size + signature.SIGNATURE_ALIGNMENT:
            raise FormatError("its signature is not at the end of `__LINKEDIT`")
        code_end = old_offset

    identity = signature.read_identity(slice_, file_name)
    code_limit = align_up(code_end, signature.SIGNATURE_ALIGNMENT)
    size = signature.signature_size(slice_, identity, code_limit)
    commands = [
        _with_file_size(command, code_limit + size - linkedit.fileoff) if _is_segment(command, linkedit) else command
        for command in edit.rewrite(slice_.commands)[:-1]
    ]
    table = b"".join(command.raw for command in [*commands, _signature_command(code_limit, size)])
    start = slice_.span.start
    patches = {
        start: macho.HEADER.pack(slice_.header._replace(ncmds=len(commands) + 1, sizeofcmds=len(table))),
        start + slice_.header_size: table.ljust(slice_.header.sizeofcmds, b"\0"),
    }
    code = [*patched(Span(start, code_end), patches), Zeros(code_limit - code_end)]
    return [*code, signature.sign(slice_, identity, code, code_limit)]


def _is_segment(command: LoadCommand, segment: macho.Segment) -> bool:
    return command.kind == segment.cmd and macho.SEGMENT[command.kind].read(command.raw, 0) == segment


def _with_file_size(command: LoadCommand, size: int) -> LoadCommand:
    record = macho.SEGMENT[command.kind]
    segment = record.read(command.raw, 0)._replace(filesize=size, vmsize=align_up(size, _LARGEST_PAGE))
    return LoadCommand(command.kind, record.pack(segment) + command.raw[record.size :])


def _with_path(command: LoadCommand, path: str) -> LoadCommand:
    head = macho.PATH_COMMAND.read(command.raw, 0)
    body = command.raw[macho.PATH_COMMAND.size : head.path_offset] + c_string(path)
    size = align_up(macho.PATH_COMMAND.size + len(body), _COMMAND_ALIGNMENT)
    return LoadCommand(command.kind, (macho.PATH_COMMAND.pack(head._replace(cmdsize=size)) + body).ljust(size, b"\0"))


def _signature_command(offset: int, size: int) -> LoadCommand:
    record = macho.LinkeditData(macho.LC_CODE_SIGNATURE, macho.LINKEDIT_DATA.size, offset, size)
    return LoadCommand(macho.LC_CODE_SIGNATURE, macho.LINKEDIT_DATA.pack(record))
