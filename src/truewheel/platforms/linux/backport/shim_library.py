"""Unpacks the shim from shim.txt, into which scripts/update-shim compiles the sources in shim/."""

import base64
import zlib
from functools import cache
from pathlib import Path

from truewheel.binary import read_tables
from truewheel.binary.image import Detail
from truewheel.graph import Node
from truewheel.platforms.linux.backport.decided import SHIM
from truewheel.util.files import read_name_groups

LICENSE = "MIT-0"


@cache
def shim_release() -> str:
    """Return the digest of the shim's source, which is its version."""
    return _words("version")[0]


def shim_symbol_version() -> str:
    """Return the symbol version under which the shim exports its functions."""
    return f"TRUEWHEEL_{shim_release()}"


@cache
def shim_node(arch: str) -> Node:
    """Return the shim for an architecture, as a library to bundle."""
    content = zlib.decompress(base64.b64decode("".join(_words(arch))))
    images = read_tables(content, Detail.SYMBOLS)
    return Node(SHIM, f"truewheel:{SHIM}", place="", folder="", images=images, size=len(content), content=content)


def shim_license_text() -> bytes:
    """Return the text of the shim's licence, with the same line ends on every host."""
    return (Path(__file__).parent / "shim/LICENSE").read_text("utf-8").encode()


def _words(group: str) -> list[str]:
    return [word for name, words in read_name_groups(__file__, "shim.txt") if name == group for word in words]
