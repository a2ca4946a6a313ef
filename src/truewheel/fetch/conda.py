"""Installs the files of a conda package, as conda would, but runs none of its scripts.

Format: https://docs.conda.io/projects/conda-build/en/latest/resources/package-spec.html
"""

import json
import os
import re
import sys
import tarfile
import zipfile
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from truewheel.errors import problem
from truewheel.fetch.pins import LICENSES_FOLDER
from truewheel.util import tars
from truewheel.util.cache import remove_tree
from truewheel.util.unpack import unpack_members

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PATHS = "info/paths.json"
# Many files name the prefix that they were built in. These use it when they run: to find the CA certificates, the
# time zones, and Tcl's scripts.
_NEED_THEIR_PREFIX = ("lib/libcrypto.so.*", "lib/python*/_sysconfigdata*.py", "lib/libtcl*.so")


def install_package(archive: Path, root: Path, is_wanted: Callable[[str], bool]) -> None:
    """Put the wanted files of a .conda or .tar.bz2 package under `root`, in place of any that are there."""
    # It is unpacked apart, so that none of its members can be written through another package's symlink.
    staging = archive.with_name("unpacked")
    try:
        _unpack(archive, staging, lambda name: name == _PATHS or is_wanted(name))
    except (*tars.READ_ERRORS, zipfile.BadZipFile, zstd.ZstdError, KeyError) as error:
        cause = f"is not a conda package that can be unpacked: {error}"
        raise problem("bad-archive", archive.name, cause, "Report this: it is the file that was pinned.") from None
    _replace_placeholders(staging, root)
    if (staging / "info/licenses").is_dir():
        name = archive.name.rsplit("-", 2)[0]
        (staging / LICENSES_FOLDER).mkdir()
        (staging / "info/licenses").rename(staging / LICENSES_FOLDER / name)
    remove_tree(staging / "info")
    _merge(staging, root)
    remove_tree(staging)


def _unpack(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    if archive.suffix != ".conda":
        with tars.open_tar(archive) as tar_file:
            unpack_members(archive, tar_file, folder, is_wanted)
        return
    with zipfile.ZipFile(archive) as zip_file:
        for part, destination in (("pkg-", folder), ("info-", folder.with_name("metadata"))):
            names = [name for name in zip_file.namelist() if name.startswith(part)]
            if len(names) != 1:
                raise ValueError(f"it has {len(names)} members named {part}*")
            with zstd.open(zip_file.open(names[0])) as stream, tarfile.open(fileobj=stream, mode="r:") as tar_file:
                unpack_members(archive, tar_file, destination, is_wanted)
    _merge(folder.with_name("metadata"), folder)


def _merge(source: Path, destination: Path) -> None:
    """Move what is in `source` into `destination`, following no symlink in either."""
    for path in list(source.iterdir()):
        target = destination / path.name
        if all(folder.is_dir() and not folder.is_symlink() for folder in (path, target)):
            _merge(path, target)
        else:
            remove_tree(target)
            path.rename(target)


def _replace_placeholders(staging: Path, root: Path) -> None:
    if not (staging / _PATHS).exists():  # The oldest packages have none.
        return
    prefix = os.fsencode(root)
    for entry in json.loads((staging / _PATHS).read_bytes())["paths"]:
        name, placeholder = entry["_path"], entry.get("prefix_placeholder", "").encode()
        if not placeholder or ".." in name or not any(fnmatchcase(name, glob) for glob in _NEED_THEIR_PREFIX):
            continue
        file = staging / name
        if entry.get("file_mode") == "binary":
            file.write_bytes(_replace_in_strings(file.read_bytes(), placeholder, prefix))
        else:
            # The text is Python, with the prefix in string literals.
            literal = str(root).encode("unicode_escape").replace(b"'", rb"\x27").replace(b'"', rb"\x22")
            file.write_bytes(file.read_bytes().replace(placeholder, literal))


def _replace_in_strings(binary: bytes, placeholder: bytes, prefix: bytes) -> bytes:
    """Replace `placeholder` in a binary's C strings, and pad each to its old length. A longer prefix cannot go in."""
    if len(prefix) > len(placeholder):
        return binary
    strings = re.escape(placeholder) + rb"[^\0]*"
    return re.sub(strings, lambda match: match[0].replace(placeholder, prefix).ljust(len(match[0]), b"\0"), binary)
