"""Reads what each slice of a Mach-O file asks of dyld and of the system.

Apple's loader.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h
Apple's fat.h: https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/fat.h
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from truewheel.binary.image import Detail, Image, Need
from truewheel.binary.macho import signature
from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.defects import Defect, enforced_sdk, find_defects
from truewheel.binary.macho.layout import LoadCommand, Slice, has_appended_data, read_slices
from truewheel.binary.macho.signature import Trust
from truewheel.binary.macho.symbols import Imports, defined_modules, exported, imported
from truewheel.util.pieces import Buffer
from truewheel.util.versions import Version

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


class _Target(NamedTuple):
    platform: int
    minimum_os: Version | None
    sdk: Version


@dataclass(frozen=True, kw_only=True, eq=False)
class MachOImage(Image):
    """An image with the facts that only Mach-O has."""

    rpaths: tuple[str, ...]
    reexports: frozenset[str]
    minimum_os: Version | None
    is_for_simulator: bool
    sdk: Version  # The one whose rules dyld applies, which is not always the one that the file names.
    defects: tuple[Defect, ...]
    signature: Signature  # Never "invalid" unless signatures were verified.
    trust: Trust
    imports: Imports  # Empty unless symbols were asked for.
    # Enough to tell whether an edit will fit, without the file.
    commands: tuple[LoadCommand, ...]
    command_room: int

    def imported_symbols(self) -> Iterable[str]:
        return (symbol for symbols in self.imports.by_library.values() for symbol in symbols)


def read_macho(data: Buffer, detail: Detail) -> tuple[MachOImage, ...]:
    """Read one image for each loadable slice."""
    slices = read_slices(data)
    can_move = not has_appended_data(data, slices)
    return tuple(_image(slice_, detail, can_move) for slice_ in slices)


def _image(slice_: Slice, detail: Detail, can_move: bool) -> MachOImage:
    dependencies = [command for command in slice_.commands if command.kind in macho.DEPENDENCY_COMMANDS]
    own_id = slice_.find(macho.LC_ID_DYLIB)
    platform, minimum_os, sdk = _target(slice_)
    blobs = signature.read_blobs(slice_)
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
        is_for_simulator=platform == macho.PLATFORM_IOSSIMULATOR,
        sdk=sdk,
        defects=find_defects(slice_, sdk, can_move=can_move) if platform == macho.PLATFORM_MACOS else (),
        signature=_signature(slice_, blobs, detail),
        trust=signature.read_trust(blobs),
        imports=imported(slice_, [command.path for command in dependencies]) if with_symbols else Imports({}),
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


def _target(slice_: Slice) -> _Target:
    """Return the platform that the slice was built for, the oldest OS version that it allows, and its SDK."""
    versions = {}
    for kind, raw in slice_.commands:
        if kind == macho.LC_BUILD_VERSION:
            platform, minimum, sdk = macho.BUILD_VERSION.read(raw, 0)
            versions[platform] = minimum, sdk
        elif kind in _OLD_STYLE_PLATFORMS:
            minimum, sdk = macho.OS_VERSION.read(raw, 0)
            versions[_OLD_STYLE_PLATFORMS[kind]] = minimum, sdk or minimum
    if not versions:
        return _Target(macho.PLATFORM_MACOS, None, sdk=(11, 0) if slice_.arch == "arm64" else (10, 5))
    # A library may serve macOS and Catalyst at once.
    platform = macho.PLATFORM_MACOS if macho.PLATFORM_MACOS in versions else next(iter(versions))
    minimum, sdk = versions[platform]
    if platform == macho.PLATFORM_IOS and slice_.arch == "x86_64":  # The older command has no word for the simulator.
        platform = macho.PLATFORM_IOSSIMULATOR
    return _Target(platform, _unpack_version(minimum), enforced_sdk(_unpack_version(sdk)))


def _unpack_version(packed: int) -> Version:
    major, minor, patch = packed >> 16, packed >> 8 & 0xFF, packed & 0xFF
    return (major, minor, patch) if patch else (major, minor)


def _signature(slice_: Slice, blobs: dict[int, bytes], detail: Detail) -> Signature:
    if not slice_.find(macho.LC_CODE_SIGNATURE):
        return "none"
    if not blobs or (detail >= Detail.SIGNATURES and not signature.matches(slice_, blobs)):
        return "invalid"
    return "ad hoc" if signature.is_adhoc(blobs) else "certificate"
