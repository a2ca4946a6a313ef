"""Reads package managers' files, any of which may be absent."""

from collections.abc import Iterable
from pathlib import Path


def read_bytes(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def read_text(path: str | Path) -> str:
    return read_bytes(path).decode("utf-8", "replace")


def license_texts(paths: Iterable[Path]) -> tuple[tuple[str, bytes], ...]:
    return tuple((path.name, content) for path in paths if (content := read_bytes(path)))
