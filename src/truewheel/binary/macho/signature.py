"""Reads and verifies any code signature, and makes ad-hoc ones. Every field is big-endian.

Apple's cs_blobs.h: https://github.com/apple-oss-distributions/xnu/blob/main/osfmk/kern/cs_blobs.h
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from truewheel.binary.macho import entitlements
from truewheel.binary.macho import structures as macho
from truewheel.binary.macho.layout import Slice
from truewheel.binary.records import Record, align_up, c_string, read_bytes, require_count, string_at
from truewheel.errors import FormatError
from truewheel.util.limits import MIB
from truewheel.util.pieces import Buffer, Piece, Span, stream

SIGNATURE_ALIGNMENT = 16

_SUPER_BLOB, _CODE_DIRECTORY, _REQUIREMENTS, _CMS_WRAPPER = 0xFADE0CC0, 0xFADE0C02, 0xFADE0C01, 0xFADE0B01
_SLOT_DIRECTORY, _SLOT_INFO_PLIST, _SLOT_REQUIREMENTS, _SLOT_ENTITLEMENTS, _SLOT_DER_ENTITLEMENTS = 0, 1, 2, 5, 7
_ALTERNATE_DIRECTORY_SLOTS, _SLOT_CMS = range(0x1000, 0x1005), 0x10000
_FLAG_ADHOC, _FLAG_LINKER_SIGNED = 0x2, 0x20000
_FLAG_LIBRARY_VALIDATION, _FLAG_RUNTIME = 0x2000, 0x10000
_EXEC_SEGMENT_MAIN_BINARY = 0x1
_VERSION_TEAM, _VERSION_EXEC_SEGMENT = 0x20200, 0x20400
_SHA256, _SHA256_SIZE, _PAGE_BITS = 2, 32, 12
_ALGORITHMS = {1: "sha1", _SHA256: "sha256", 3: "sha256", 4: "sha384"}
_MOST_BLOBS = 64


class _Blob(NamedTuple):
    magic: int
    length: int


class _Count(NamedTuple):
    value: int


class _Slot(NamedTuple):
    kind: int
    offset: int


class _Directory(NamedTuple):
    magic: int
    length: int
    version: int
    flags: int
    hash_offset: int
    identifier_offset: int
    special_slots: int
    code_slots: int
    code_limit: int
    hash_size: int
    hash_type: int
    platform: int
    page_bits: int


class _ExecSegment(NamedTuple):
    base: int
    limit: int
    flags: int


_BLOB = Record(_Blob, ">2I", "signature")
_COUNT = Record(_Count, ">I", "signature")
_SLOT = Record(_Slot, ">2I", "signature")
# A code directory is these two in a row, as far as its version has them. The gaps are fields left zero.
_DIRECTORY = Record(_Directory, ">9I4B4x", "signature")
_EXEC_SEGMENT = Record(_ExecSegment, ">20x3Q", "signature")
_TEAM_OFFSET = Record(_Count, ">48xI", "signature")


@dataclass(frozen=True)
class Identity:
    """What a new signature takes over from the old one."""

    identifier: str
    flags: int = 0
    exec_flags: int = 0
    entitlements: tuple[tuple[int, bytes], ...] = ()


class Trust(NamedTuple):
    """Whom a signature names, and what it asks of the system that an ad-hoc one cannot."""

    team: str = ""
    validates_libraries: bool = False  # Its process takes only Apple's libraries and its own team's.
    privileges: tuple[str, ...] = ()  # As a message names them.


def read_blobs(slice_: Slice) -> dict[int, bytes]:
    """Read the signature's parts, by slot. There are none if the slice has no signature, or only room for one."""
    if not (command := slice_.find(macho.LC_CODE_SIGNATURE)):
        return {}
    _, _, offset, size = macho.LINKEDIT_DATA.read(command.raw, 0)
    signature = slice_.read(offset, size, "signature")
    try:
        if _BLOB.read(signature, 0).magic != _SUPER_BLOB:
            return {}
        count = _COUNT.read(signature, _BLOB.size).value
        require_count(count, _MOST_BLOBS, "signature parts")
        slots = _SLOT.read_table(signature, _BLOB.size + _COUNT.size, count)
        blobs = {kind: read_bytes(signature, at, _BLOB.read(signature, at).length, "signature") for kind, at in slots}
        _DIRECTORY.read(blobs.get(_SLOT_DIRECTORY, b""), 0)
    except FormatError:
        return {}  # A damaged signature is as good as none, and signing afresh cures both.
    return blobs


def is_adhoc(blobs: Mapping[int, bytes]) -> bool:
    """Return whether the signature was made without a certificate."""
    return bool(_DIRECTORY.read(blobs[_SLOT_DIRECTORY], 0).flags & _FLAG_ADHOC)


def matches(slice_: Slice, blobs: Mapping[int, bytes]) -> bool:
    """Return whether every page has the hash that the signature lists. Certificates are not examined."""
    # The last directory has the strongest hash.
    blob = [blobs[slot] for slot in (_SLOT_DIRECTORY, *_ALTERNATE_DIRECTORY_SLOTS) if slot in blobs][-1]
    if len(blob) < _DIRECTORY.size or not (command := slice_.find(macho.LC_CODE_SIGNATURE)):
        return False
    directory = _DIRECTORY.read(blob, 0)
    covers_all = directory.code_limit == macho.LINKEDIT_DATA.read(command.raw, 0).dataoff
    if directory.hash_type not in _ALGORITHMS or not _PAGE_BITS <= directory.page_bits <= 16 or not covers_all:
        return False
    code = [Span(slice_.span.start, directory.code_limit)]
    hashes = _page_hashes(slice_.data, code, _ALGORITHMS[directory.hash_type], directory.page_bits, directory.hash_size)
    return bool(hashes) and blob[directory.hash_offset : directory.hash_offset + len(hashes)] == hashes


def read_trust(blobs: Mapping[int, bytes]) -> Trust:
    """Read the team, the hardening and the restricted entitlements from a signature's parts."""
    if not blobs:
        return Trust()
    blob = blobs[_SLOT_DIRECTORY]
    directory = _DIRECTORY.read(blob, 0)
    team = b""
    has_team_field = directory.version >= _VERSION_TEAM and len(blob) >= _TEAM_OFFSET.size
    if has_team_field and (offset := _TEAM_OFFSET.read(blob, 0).value):
        team = blob[offset:].partition(b"\0")[0]
    granted = entitlements.parse(blobs.get(_SLOT_ENTITLEMENTS, b""))
    names = {_FLAG_RUNTIME: "the hardened runtime", _FLAG_LIBRARY_VALIDATION: "library validation"}
    hardening = [name for flag, name in names.items() if directory.flags & flag]
    return Trust(
        team=team.decode(errors="replace"),
        validates_libraries=bool(hardening) and not granted.get(entitlements.DISABLE_LIBRARY_VALIDATION),
        privileges=(*hardening, *(f"the entitlement {name}" for name in granted if entitlements.is_restricted(name))),
    )


def read_identity(slice_: Slice, file_name: str) -> Identity:
    """Read what a new signature should keep. An unsigned slice is identified by `file_name`.

    The `Trust.privileges` are left out. An ad-hoc signature has no team, so with them a program could load none of the
    wheel's libraries, or would not start.
    """
    if not (blobs := read_blobs(slice_)):
        return Identity(file_name)
    blob = blobs[_SLOT_DIRECTORY]
    directory = _DIRECTORY.read(blob, 0)
    has_exec_segment = directory.version >= _VERSION_EXEC_SEGMENT
    return Identity(
        identifier=string_at(blob, directory.identifier_offset, len(blob)) or file_name,
        flags=directory.flags & ~(_FLAG_LINKER_SIGNED | _FLAG_RUNTIME | _FLAG_LIBRARY_VALIDATION),
        exec_flags=_EXEC_SEGMENT.read(blob, _DIRECTORY.size).flags if has_exec_segment else 0,
        entitlements=_unrestricted_entitlements(blobs),
    )


def _unrestricted_entitlements(blobs: Mapping[int, bytes]) -> tuple[tuple[int, bytes], ...]:
    granted = entitlements.parse(blobs.get(_SLOT_ENTITLEMENTS, b""))
    kept = {name: value for name, value in granted.items() if not entitlements.is_restricted(name)}
    if not kept:
        return ()
    if len(kept) < len(granted):
        # The DER part repeats the XML one, and macOS does without it.
        return ((_SLOT_ENTITLEMENTS, entitlements.pack(kept)),)
    return tuple((slot, blobs[slot]) for slot in (_SLOT_ENTITLEMENTS, _SLOT_DER_ENTITLEMENTS) if slot in blobs)


def signature_size(slice_: Slice, identity: Identity, code_limit: int) -> int:
    """Return the size that the signature will have.

    The header names this size and is hashed itself, so the size is needed first.
    """
    page_count = align_up(code_limit, 1 << _PAGE_BITS) >> _PAGE_BITS
    return len(_build(slice_, identity, code_limit, bytes(page_count * _SHA256_SIZE)))


def sign(slice_: Slice, identity: Identity, code: list[Piece], code_limit: int) -> bytes:
    """Return an ad-hoc signature for `code`, the edited slice's first `code_limit` bytes."""
    return _build(slice_, identity, code_limit, _page_hashes(slice_.data, code, "sha256", _PAGE_BITS, _SHA256_SIZE))


def sign_within(slice_: Slice, identity: Identity, code: list[Piece], code_limit: int, size: int) -> bytes | None:
    """Return an ad-hoc signature of exactly `size` bytes, or None if there is none so small."""
    hashes = _page_hashes(slice_.data, code, "sha256", _PAGE_BITS, _SHA256_SIZE)
    signature = _build(slice_, identity, code_limit, hashes)
    if len(signature) > size and not identity.entitlements:
        # A linker leaves room for nothing but a code directory.
        identity = replace(identity, flags=identity.flags | _FLAG_LINKER_SIGNED)
        signature = _super_blob({_SLOT_DIRECTORY: _code_directory(slice_, identity, code_limit, {}, hashes)})
    return signature.ljust(size, b"\0") if len(signature) <= size else None


def _page_hashes(data: Buffer, code: Iterable[Piece], algorithm: str, page_bits: int, size: int) -> bytes:
    new, page = getattr(hashlib, algorithm), 1 << page_bits
    hashes = bytearray()
    for chunk in stream(data, code, MIB):
        view = memoryview(chunk)
        hashes += b"".join([new(view[start : start + page]).digest()[:size] for start in range(0, len(chunk), page)])
    return bytes(hashes)


def _build(slice_: Slice, identity: Identity, code_limit: int, page_hashes: bytes) -> bytes:
    no_requirements = _BLOB.pack(_Blob(_REQUIREMENTS, _BLOB.size + _COUNT.size)) + _COUNT.pack(_Count(0))
    blobs = {_SLOT_REQUIREMENTS: no_requirements, **dict(identity.entitlements)}
    special = dict(blobs)
    for section in slice_.sections():
        if section.sectname.rstrip(b"\0") == b"__info_plist":
            special[_SLOT_INFO_PLIST] = slice_.read(section.offset, section.size, "sections")
    blobs = {
        _SLOT_DIRECTORY: _code_directory(slice_, identity, code_limit, special, page_hashes),
        **blobs,
        _SLOT_CMS: _BLOB.pack(_Blob(_CMS_WRAPPER, _BLOB.size)),
    }
    signature = _super_blob(blobs)
    return signature.ljust(align_up(len(signature), SIGNATURE_ALIGNMENT), b"\0")


def _super_blob(blobs: Mapping[int, bytes]) -> bytes:
    slots, position = [], _BLOB.size + _COUNT.size + _SLOT.size * len(blobs)
    for kind, blob in blobs.items():
        slots.append(_Slot(kind, position))
        position += len(blob)
    head = _BLOB.pack(_Blob(_SUPER_BLOB, position)) + _COUNT.pack(_Count(len(blobs))) + _SLOT.pack(*slots)
    return b"".join([head, *blobs.values()])


def _code_directory(
    slice_: Slice, identity: Identity, code_limit: int, special: Mapping[int, bytes], hashes: bytes
) -> bytes:
    text = slice_.segment(b"__TEXT")
    main_flag = _EXEC_SEGMENT_MAIN_BINARY if slice_.header.filetype == macho.MH_EXECUTE else 0
    extension = _EXEC_SEGMENT.pack(_ExecSegment(text.fileoff, text.filesize, identity.exec_flags | main_flag))
    # The special slots count backwards from the first page's hash.
    special_hashes = b"".join(
        hashlib.sha256(special[slot]).digest() if slot in special else bytes(_SHA256_SIZE)
        for slot in range(max(special, default=0), 0, -1)
    )
    before_hashes = extension + c_string(identity.identifier) + special_hashes
    directory = _Directory(
        magic=_CODE_DIRECTORY,
        length=_DIRECTORY.size + len(before_hashes) + len(hashes),
        version=_VERSION_EXEC_SEGMENT,
        flags=identity.flags | _FLAG_ADHOC,
        hash_offset=_DIRECTORY.size + len(before_hashes),
        identifier_offset=_DIRECTORY.size + len(extension),
        special_slots=max(special, default=0),
        code_slots=len(hashes) // _SHA256_SIZE,
        code_limit=code_limit,
        hash_size=_SHA256_SIZE,
        hash_type=_SHA256,
        platform=0,
        page_bits=_PAGE_BITS,
    )
    return _DIRECTORY.pack(directory) + before_hashes + hashes
