"""Reads a library's own name and version from the name that it has in a wheel, whichever tool bundled it."""

import re

# auditwheel's hash has 8 digits, ours 12 and delvewheel's 32. A library that was repaired twice has two.
_HASH = re.compile(r"-(?:[0-9a-f]{8}|[0-9a-f]{12}|[0-9a-f]{32})(?=[-.])")
_SUFFIX = re.compile(r"\.(?:so|dylib|dll|exe)(?=$|\.\d)", re.IGNORECASE)
_VERSION = re.compile(r"[-.](\d+(?:\.\d+)*(?:(?<=\.\d)[a-z]|(?<=\.\d\d)[a-z])?)(?=$|[-.])")
_MODULE_SUFFIX = re.compile(r"\.(?:abi3t?|(?:abi3t?-|cpython-|cp\d|pypy|graalpy)[\w-]+)(?:\.so|\.pyd)$|\.pyd$")


def without_hashes(file_name: str) -> str:
    """Return a file's name as it was before any repair: libjpeg.so.62 for libjpeg-1a2b3c4d.so.62."""
    return _HASH.sub("", file_name)


def name_and_version(file_name: str) -> tuple[str, str]:
    """Return the name by which people know a binary, and the version in its file name: libjpeg and 62.4.0."""
    bare = _SUFFIX.sub("", _MODULE_SUFFIX.sub("", without_hashes(file_name)))
    return _VERSION.sub("", bare) or file_name, ".".join(_VERSION.findall(bare))
