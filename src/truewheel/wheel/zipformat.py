"""ZIP's constants and structures.

PKWARE's APPNOTE: https://pkware.cachefly.net/webdocs/casestudies/APPNOTE.TXT
"""

import struct
from typing import NamedTuple

STORED, DEFLATED = 0, 8
FLAG_ENCRYPTED, FLAG_DATA_DESCRIPTOR, FLAG_UTF8 = 0x1, 0x8, 0x800
EXTRA_ZIP64 = 0x0001
VERSION_DEFLATE, VERSION_ZIP64 = 20, 45
MADE_ON_UNIX = 3 << 8
MODE_SHIFT = 16
# A field with this value says that the real one is in a ZIP64 record.
IN_ZIP64, COUNT_IN_ZIP64 = 0xFFFFFFFF, 0xFFFF

LOCAL_SIGNATURE, CENTRAL_SIGNATURE, END_SIGNATURE = b"PK\3\4", b"PK\1\2", b"PK\5\6"
END64_SIGNATURE, LOCATOR64_SIGNATURE = b"PK\6\6", b"PK\6\7"

LOCAL = struct.Struct("<4s5H3I2H")
CENTRAL = struct.Struct("<4s6H3I5H2I")
END = struct.Struct("<4s4H2IH")
END64 = struct.Struct("<4sQ2H2I4Q")
LOCATOR64 = struct.Struct("<4sIQI")
EXTRA = struct.Struct("<2H")
END64_UNCOUNTED = 12  # The record's size field leaves out itself and the signature.
LONGEST_COMMENT = 0xFFFF


def extra_kinds(extra: bytes) -> list[int]:
    """Return the header IDs of the records in a member's extra field."""
    kinds, position = [], 0
    while position + EXTRA.size <= len(extra):
        kind, size = EXTRA.unpack_from(extra, position)
        kinds.append(kind)
        position += EXTRA.size + size
    return kinds


class LocalHeader(NamedTuple):
    """The local file header, which comes before each member's data."""

    signature: bytes
    version: int
    flags: int
    method: int
    time: int
    date: int
    crc: int
    compressed_size: int
    size: int
    name_size: int
    extra_size: int


class End(NamedTuple):
    """The end of central directory record."""

    signature: bytes
    disk: int
    directory_disk: int
    disk_entries: int
    entries: int
    directory_size: int
    directory_offset: int
    comment_size: int


class End64(NamedTuple):
    """The ZIP64 end of central directory record."""

    signature: bytes
    record_size: int
    made_by: int
    version: int
    disk: int
    directory_disk: int
    disk_entries: int
    entries: int
    directory_size: int
    directory_offset: int
