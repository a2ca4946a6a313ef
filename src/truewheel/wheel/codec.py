"""Compresses and decompresses deflate streams, by the fastest library at hand. All of these calls release the GIL.

libdeflate is the fastest and the smallest, but wants a whole file at once. zlib-ng works in chunks.

Deflate: https://www.rfc-editor.org/rfc/rfc1951
"""

import zlib as _standard_zlib
from typing import TYPE_CHECKING

from truewheel.errors import FormatError
from truewheel.util.limits import MIB
from truewheel.util.pieces import Buffer

try:
    import deflate
except ImportError:
    _HAVE_LIBDEFLATE = False
else:
    _HAVE_LIBDEFLATE = True

if TYPE_CHECKING:
    zlib = _standard_zlib
else:
    try:
        from zlib_ng import zlib_ng as zlib
    except ImportError:
        zlib = _standard_zlib

# Larger files go in chunks. The bound must not depend on the host, or the output would.
WHOLE_FILE_BYTES = 48 * MIB
CHUNK_BYTES = MIB
WINDOW_BYTES = 1 << 15
RAW_DEFLATE = -15

# On native code, 5 is libdeflate's fastest level that is no larger than zlib's default, which is 6.
_LIBDEFLATE_LEVEL = 5
_ZLIB_LEVEL = 6

crc32 = zlib.crc32
decompressobj = zlib.decompressobj
READ_ERRORS = (zlib.error, deflate.DeflateError, ValueError) if _HAVE_LIBDEFLATE else (zlib.error,)


def compressor_name() -> str:
    """Name the compressors with their versions and levels. Under one name, the same input gives the same bytes."""
    whole = f"libdeflate {deflate.__version__} {_LIBDEFLATE_LEVEL}" if _HAVE_LIBDEFLATE else ""
    chunks = getattr(zlib, "ZLIBNG_RUNTIME_VERSION", zlib.ZLIB_RUNTIME_VERSION)
    return f"{whole} {zlib.__name__} {chunks} {_ZLIB_LEVEL}"


def compress(data: Buffer, level: int | None = None) -> bytes | bytearray:
    """Compress a whole file to a raw deflate stream."""
    if _HAVE_LIBDEFLATE:
        return deflate.deflate_compress(data, _LIBDEFLATE_LEVEL if level is None else level)
    return zlib.compress(data, _ZLIB_LEVEL if level is None else level)[2:-4]  # Without zlib's own header and checksum.


def compress_chunk(chunk: bytes, window: bytes, is_last: bool, level: int | None = None) -> bytes:
    """Compress one chunk, so that the results join into one stream. `window` is the data just before this chunk."""
    compressor = zlib.compressobj(_ZLIB_LEVEL if level is None else level, zlib.DEFLATED, RAW_DEFLATE, zdict=window)
    return compressor.compress(chunk) + compressor.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)


def decompress(data: bytes, size: int) -> bytes | bytearray:
    """Decompress a stream that should hold `size` bytes. At most `size` + 1 come back, whatever it holds."""
    try:
        if _HAVE_LIBDEFLATE and size:
            return deflate.deflate_decompress(data, size)
        return decompressobj(RAW_DEFLATE).decompress(data, size + 1)
    except READ_ERRORS:
        raise FormatError("its compressed data is damaged") from None
