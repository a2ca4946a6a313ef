"""Reads package managers' files, any of which may be absent."""

from collections.abc import Iterable
from pathlib import Path


def read_bytes(path: str | Path) -> bytes:
    """Return a file's contents, or nothing if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def read_text(path: str | Path) -> str:
    """Return a file's contents decoded as UTF-8, or an empty string if it cannot be read."""
    return read_bytes(path).decode("utf-8", "replace")


def license_texts(paths: Iterable[Path]) -> tuple[tuple[str, bytes], ...]:
    """Return the name and contents of each file that can be read and is not empty."""
    return tuple((path.name, content) for path in paths if (content := read_bytes(path)))
