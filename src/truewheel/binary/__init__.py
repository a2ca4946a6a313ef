"""Binary formats: bytes become facts, and edits become pieces. Nothing here touches the file system."""

from truewheel.binary.image import Image
from truewheel.pieces import Buffer

MAGIC_SIZE = 8

_ELF_MAGIC = b"\x7fELF"


def looks_like_binary(head: Buffer) -> bool:
    """Whether a file that opens with these `MAGIC_SIZE` bytes is worth reading whole."""
    return head[:4] == _ELF_MAGIC


def read_images(data: Buffer, *, with_exports: bool = False) -> tuple[Image, ...]:
    """The loadable images in a file; none for data, object files and debug information."""
    if data[:4] == _ELF_MAGIC:
        from truewheel.binary.elf.reader import read_elf

        return read_elf(data, with_exports)
    return ()
