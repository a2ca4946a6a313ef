"""Decodes the files that people save, and formats sizes and lists for messages."""

import codecs
import json
from collections.abc import Sequence


def decode_text(content: bytes) -> str:
    """Decode a file that a person saved: UTF-8 with or without a byte order mark, or PowerShell's UTF-16."""
    return content.decode(json.detect_encoding(content), "replace")


def decode_utf8(content: bytes) -> str:
    """Decode a file whose format demands UTF-8, dropping a byte order mark. Raises UnicodeDecodeError."""
    return content.decode("utf-8-sig")


def without_bom(content: bytes) -> bytes:
    """Drop a UTF-8 byte order mark, for a file that goes on to a reader which would trip over it."""
    return content.removeprefix(codecs.BOM_UTF8)


def human_size(size: int) -> str:
    """Write a number of bytes in decimal units, such as "1.5 MB"."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def abbreviate(names: Sequence[str], most: int = 3) -> str:
    """Join the first `most` names and count the rest: "a, b, c and 2 more"."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def join_with_and(names: Sequence[str]) -> str:
    """Join names as a sentence does: "a, b and c"."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
