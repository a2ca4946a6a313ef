"""Reads the two resources that bear on loading: the version information and the manifest.

The resource tree: https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#the-rsrc-section
Manifests: https://learn.microsoft.com/en-us/windows/win32/sbscs/application-manifests
"""

import re

from truewheel.binary.pe import structures as pe
from truewheel.binary.pe.layout import Layout
from truewheel.binary.records import read_bytes
from truewheel.errors import FormatError

_LARGEST_READ = 1 << 16
_MICROSOFT = re.compile("CompanyName\0+Microsoft Corporation")
_XML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_DEPENDENCY = re.compile(
    r"""<(?:\w+:)?dependency\b([^<>]*)>\s*<(?:\w+:)?dependentAssembly\b[^<>]*>\s*<[^<>]*?\sname\s*=\s*["']([^"'<>]+)"""
)


def read_version(layout: Layout) -> tuple[tuple[int, int] | None, bool]:
    """Return the first two numbers of the file's version, if it has one, and whether Microsoft is its maker."""
    resource = _resource(layout, pe.RT_VERSION, pe.VERSION_ID)
    offset = resource.find(pe.FIXED_FILE_INFO_SIGNATURE)
    if offset < 0 or offset + pe.FILE_VERSION.size > len(resource):
        return None, False
    version = pe.FILE_VERSION.read(resource, offset)
    return (version.major, version.minor), bool(_MICROSOFT.search(resource.decode("utf-16-le", "replace")))


def read_assemblies(layout: Layout) -> tuple[str, ...]:
    """Return the side-by-side assemblies that the manifest which the loader uses cannot do without."""
    is_dll = layout.header.characteristics & pe.FILE_DLL
    resource = _resource(layout, pe.RT_MANIFEST, pe.DLL_MANIFEST_ID if is_dll else pe.PROGRAM_MANIFEST_ID)
    # The names are ASCII, so dropping the zeros serves for UTF-16 too.
    manifest = _XML_COMMENT.sub("", resource.replace(b"\0", b"").decode("latin-1"))
    return tuple(name for attributes, name in _DEPENDENCY.findall(manifest) if "yes" not in attributes)


def _resource(layout: Layout, kind: int, number: int) -> bytes:
    """Return the start of a resource in its first language, or nothing if the file has none that can be read."""
    if not (directory := layout.directory(pe.RESOURCES)):
        return b""
    try:
        root = offset = layout.offset_of(directory.rva)
        for wanted in (kind, number, None):
            counts = pe.RESOURCE_TABLE.read(layout.data, offset)
            first = offset + pe.RESOURCE_TABLE.size + counts.named * pe.RESOURCE_ENTRY.size
            entries = pe.RESOURCE_ENTRY.read_table(layout.data, first, counts.numbered)
            if not (entry := next((entry for entry in entries if wanted in (None, entry.number)), None)):
                return b""
            offset = root + (entry.offset & pe.RESOURCE_OFFSET_MASK)
        leaf = pe.DIRECTORY.read(layout.data, offset)
        return read_bytes(layout.data, layout.offset_of(leaf.rva), min(leaf.size, _LARGEST_READ), "resources")
    except FormatError:
        return b""  # Packers leave resources that point nowhere, and the loader does not mind.
