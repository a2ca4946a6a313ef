"""Reads package managers' files, any of which may be absent."""

import codecs
from collections.abc import Iterable
from pathlib import Path

Texts = tuple[tuple[str, bytes], ...]  # Each licence file's name and contents.


def read_bytes(path: str | Path) -> bytes:
    """Return a file's contents, or nothing if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def read_text(path: str | Path) -> str:
    """Return a file's contents decoded as UTF-8, or an empty string if it cannot be read."""
    return read_bytes(path).decode("utf-8", "replace")


def license_texts(paths: Iterable[Path]) -> Texts:
    """Return the name and contents of each file that can be read and is not empty."""
    return tuple((path.name, content) for path in paths if (content := read_bytes(path)).strip())


def wording(text: bytes) -> bytes:
    """Return what is left of a text without its layout, so that copies compare equal however they were saved."""
    return text.removeprefix(codecs.BOM_UTF8).translate(None, b" \t\n\r\v\f")
