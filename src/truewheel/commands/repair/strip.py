"""Stripping, as an edit that comes before the others: tools that strip an edited file can corrupt it."""

from collections.abc import Callable
from dataclasses import dataclass

from truewheel.binary import strip
from truewheel.platforms.base import Edit
from truewheel.util.files import map_open_file
from truewheel.util.pieces import Buffer, Piece, Span, assemble, stream, total_size
from truewheel.wheel import codec


@dataclass(frozen=True)
class Strip:
    """An edit that strips a binary, and then applies the edit `then` if there is one."""

    keep_symbols: bool
    then: Edit | None

    def apply_both(
        self, data: Buffer, stripper: Callable[[Buffer, bool], list[Piece]] = strip
    ) -> tuple[Buffer, list[Piece]]:
        """Strip and edit `data`. Return the pieces of the result, after the buffer that they refer to."""
        pieces = stripper(data, self.keep_symbols)
        if not self.then:
            return data, pieces
        if pieces != [Span(0, len(data))]:
            data = _materialised(data, pieces)
        return data, self.then.apply(data)


def _materialised(data: Buffer, pieces: list[Piece]) -> Buffer:
    """Join the pieces into one buffer, which is a mapped temporary file if they are large."""
    if total_size(pieces) <= codec.WHOLE_FILE_BYTES:
        return assemble(data, pieces)
    import tempfile  # It is slow to import, and few repairs get here.

    with tempfile.TemporaryFile(prefix="truewheel-") as spool:
        spool.writelines(stream(data, pieces, codec.CHUNK_BYTES))
        spool.flush()
        return map_open_file(spool)
