"""Reads what each slice of a Mach-O file asks of dyld and of the system.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from truewheel.binary.image import Detail, Image, Need
from truewheel.binary.macho import signature
from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import LoadCommand, Slice, read_slices
from truewheel.binary.macho.symbols import defined_modules, exported, imported
from truewheel.util.pieces import Buffer

_PLATFORM_NAMES = {
    1: "macOS",
    2: "iOS",
    3: "tvOS",
    4: "watchOS",
    6: "Mac Catalyst",
    7: "the iOS simulator",
    8: "the tvOS simulator",
    9: "the watchOS simulator",
    11: "visionOS",
    12: "the visionOS simulator",
}
# Any other platform is "apple".
_SYSTEMS = {macho.PLATFORM_MACOS: "macos", macho.PLATFORM_IOS: "ios", macho.PLATFORM_IOSSIMULATOR: "ios"}
_OLD_STYLE_PLATFORMS = {
    macho.LC_VERSION_MIN_MACOSX: macho.PLATFORM_MACOS,
    macho.LC_VERSION_MIN_IPHONEOS: macho.PLATFORM_IOS,
    macho.LC_VERSION_MIN_TVOS: macho.PLATFORM_TVOS,
    macho.LC_VERSION_MIN_WATCHOS: macho.PLATFORM_WATCHOS,
}

Signature = Literal["none", "ad hoc", "certificate", "invalid"]


@dataclass(frozen=True, kw_only=True, eq=False)
class MachOImage(Image):
    """An image with the facts that only Mach-O has."""

    rpaths: tuple[str, ...]
    reexports: frozenset[str]
    minimum_os: tuple[int, ...] | None
    signature: Signature  # Never "invalid" unless signatures were verified.
    imports: Mapping[str, frozenset[str]]  # Empty unless symbols were asked for.
    # Enough to tell whether an edit will fit, without the file.
    commands: tuple[LoadCommand, ...]
    command_room: int

    def imported_symbols(self) -> Iterable[str]:
        return (symbol for symbols in self.imports.values() for symbol in symbols)


def read_macho(data: Buffer, detail: Detail) -> tuple[MachOImage, ...]:
    """Read one image for each loadable slice."""
    return tuple(_image(slice_, detail) for slice_ in read_slices(data))


def _image(slice_: Slice, detail: Detail) -> MachOImage:
    dependencies = [command for command in slice_.commands if command.kind in macho.DEPENDENCY_COMMANDS]
    own_id = slice_.find(macho.LC_ID_DYLIB)
    platform, minimum_os = _target(slice_)
    with_symbols = detail >= Detail.SYMBOLS
    return MachOImage(
        system=_SYSTEMS.get(platform, "apple"),
        system_title=_PLATFORM_NAMES.get(platform, f"Apple platform {platform}"),
        arch=slice_.arch,
        is_program=slice_.header.filetype == macho.MH_EXECUTE,
        soname=own_id.path if own_id else None,
        needs=tuple(
            Need(c.path, optional=_has_kind(c, macho.LC_LOAD_WEAK_DYLIB, macho.DYLIB_USE_WEAK_LINK))
            for c in dependencies
        ),
        modules=defined_modules(slice_),
        exports=exported(slice_) if with_symbols else None,
        rpaths=tuple(command.path for command in slice_.commands if command.kind == macho.LC_RPATH),
        reexports=frozenset(
            c.path for c in dependencies if _has_kind(c, macho.LC_REEXPORT_DYLIB, macho.DYLIB_USE_REEXPORT)
        ),
        minimum_os=minimum_os,
        signature=_signature(slice_, detail),
        imports=imported(slice_, [command.path for command in dependencies]) if with_symbols else {},
        commands=slice_.commands,
        command_room=slice_.command_room(),
    )


def _has_kind(command: LoadCommand, kind: int, flag: int) -> bool:
    """Return whether a dependency is of a kind, by its command's number or by the flag that newer linkers set."""
    if command.kind == kind:
        return True
    if len(command.raw) <= macho.DYLIB_USE.size:
        return False
    use = macho.DYLIB_USE.read(command.raw, 0)
    return use.marker == macho.DYLIB_USE_MARKER and bool(use.flags & flag)


def _target(slice_: Slice) -> tuple[int, tuple[int, ...] | None]:
    """Return the platform that the slice was built for, and the oldest OS version that it allows."""
    versions = {}
    for kind, raw in slice_.commands:
        if kind == macho.LC_BUILD_VERSION:
            platform, minimum = macho.OS_VERSION.read(raw, 0)
            versions[platform] = minimum
        elif kind in _OLD_STYLE_PLATFORMS:
            versions[_OLD_STYLE_PLATFORMS[kind]] = macho.OS_VERSION.read(raw, 0).first
    if not versions:
        return macho.PLATFORM_MACOS, None
    # A library may serve macOS and Catalyst at once.
    platform = macho.PLATFORM_MACOS if macho.PLATFORM_MACOS in versions else next(iter(versions))
    major, minor, patch = versions[platform] >> 16, versions[platform] >> 8 & 0xFF, versions[platform] & 0xFF
    return platform, (major, minor, patch) if patch else (major, minor)


def _signature(slice_: Slice, detail: Detail) -> Signature:
    if not slice_.find(macho.LC_CODE_SIGNATURE):
        return "none"
    blobs = signature.read_blobs(slice_)
    if not blobs or (detail >= Detail.SIGNATURES and not signature.matches(slice_, blobs)):
        return "invalid"
    return "ad hoc" if signature.is_adhoc(blobs) else "certificate"
