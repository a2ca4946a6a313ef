"""One parallel pass over a wheel: finds and reads its binaries, and holds its files against RECORD."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from truewheel.analysis.resolver import unreadable
from truewheel.binary import MAGIC_SIZE, looks_like_binary, read_images
from truewheel.binary.image import Detail
from truewheel.config import Settings
from truewheel.errors import Finding, FormatError, TruewheelError, new_finding
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import EXTENSION_NAME, Node
from truewheel.util.parallel import run_in_order
from truewheel.util.pieces import Buffer, Span, release_pages, stream
from truewheel.wheel import codec
from truewheel.wheel.archive import IN_MEMORY_BYTES, Member, is_symlink
from truewheel.wheel.record import ALGORITHMS, SIGNATURE_FILES, Row, hash_text
from truewheel.wheel.wheelfile import Wheel

_RECORD_HINT = "It was changed after the wheel was built. Build the wheel again."
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$", re.IGNORECASE)
_LFS_POINTER = b"version https://git-lfs"
_WEBASSEMBLY = b"\0asm"


@dataclass(frozen=True)
class Scan:
    nodes: tuple[Node, ...]
    payload: tuple[str, ...]  # The binaries that --data covers.
    hashes: Mapping[str, str]  # RECORD's form of each member's SHA-256, if they were verified.
    findings: tuple[Finding, ...]


class _Seen(NamedTuple):
    node: Node | None = None
    is_payload: bool = False
    hash: str = ""
    findings: tuple[Finding, ...] = ()


def scan(
    wheel: Wheel,
    settings: Settings,
    *,
    verify: bool,
    detail: Detail,
    advance: Callable[[int], None] = lambda size: None,
) -> Scan:
    """Without `verify`, only the binaries are inflated."""
    record = wheel.record() if verify else None
    members = sorted(wheel.archive.members.values(), key=lambda member: -member.file_size)
    if not verify:
        members = [
            member
            for member in members
            if _LIBRARY_NAME.search(member.filename) or looks_like_binary(wheel.archive.head(member, MAGIC_SIZE))
        ]
    look = partial(_look_at, wheel, settings, record, detail)
    jobs = ((_memory_for(member), partial(look, member)) for member in members)
    results = {}
    # Results are small, so only the threads bound the memory here.
    for member, seen in zip(members, run_in_order(jobs, settings.jobs, 256 << 20), strict=True):
        results[member.filename] = seen
        advance(member.file_size)
    ordered = [(name, results[name]) for name in wheel.archive.members if name in results]
    findings = [finding for _, seen in ordered for finding in seen.findings]
    findings += [
        new_finding("record", name, "is listed in RECORD but is not in the wheel", "Build the wheel again.")
        for name in record or ()
        if name not in wheel.archive.members and not name.endswith("/")
    ]
    return Scan(
        nodes=tuple(seen.node for _, seen in ordered if seen.node),
        payload=tuple(name for name, seen in ordered if seen.is_payload),
        hashes={name: seen.hash for name, seen in ordered},
        findings=tuple(findings),
    )


def _memory_for(member: Member) -> int:
    """A large member goes to disk in chunks, so it need not keep the other cores waiting."""
    return member.file_size if member.file_size <= IN_MEMORY_BYTES else codec.CHUNK_BYTES


def _look_at(
    wheel: Wheel, settings: Settings, record: Mapping[str, Row] | None, detail: Detail, member: Member
) -> _Seen:
    archive, name = wheel.archive, member.filename
    place = wheel.place_of(name)
    is_payload = name in wheel.manifest.data or settings.is_data(name)
    is_large = member.file_size > codec.WHOLE_FILE_BYTES
    data = None if is_large else archive.read(member)
    head = archive.head(member, len(_LFS_POINTER)) if data is None else bytes(data[: len(_LFS_POINTER)])
    is_binary = looks_like_binary(head)
    node, digest = None, ""
    findings: list[Finding] = []
    if is_binary and not is_payload:
        data = archive.read(member) if data is None else data
        try:
            if images := read_images(data, detail):
                folder, file_name = posixpath.split(place)
                node = Node(file_name, name, place, folder, images, member.file_size)
        except FormatError as error:
            findings += unreadable(name, error).findings
        release_pages(data)
    elif not is_payload and (what := _stand_in(name, head)):
        hint = Hint(
            "Package the real file; with Git LFS, run `git lfs pull` first. If it is only data, say so with ", DATA, "."
        )
        findings.append(new_finding("bad-binary", name, f"is named like native code, but is {what}", hint))
    if record is not None:
        try:
            digest, finding = _verify(wheel, member, record.get(name), data)
            findings += [finding] if finding else []
        except TruewheelError as error:
            findings += error.findings
    return _Seen(node, is_binary and is_payload, digest, tuple(findings))


def _stand_in(name: str, head: bytes) -> str | None:
    """Other text under a library's name may be a linker script, which has its uses."""
    if not _LIBRARY_NAME.search(name) or head.startswith(_WEBASSEMBLY):
        return None
    if not head or head == _LFS_POINTER:
        return "a Git LFS pointer" if head else "empty"
    return "not a binary" if EXTENSION_NAME.search(name) else None


def _verify(wheel: Wheel, member: Member, row: Row | None, data: Buffer | None) -> tuple[str, Finding | None]:
    name = member.filename
    algorithm = row.hash.partition("=")[0] if row else ""
    hashers = {kind: hashlib.new(kind) for kind in {"sha256", algorithm} if kind in ALGORITHMS}
    for chunk in _chunks(wheel, member, data):
        for hasher in hashers.values():
            hasher.update(chunk)
    hashes = {kind: hash_text(kind, hasher.digest()) for kind, hasher in hashers.items()}
    finding = None
    if name in [f"{wheel.dist_info}/{file}" for file in ("RECORD", *SIGNATURE_FILES)]:
        pass
    elif not row or algorithm not in hashes:
        cause = "has no SHA-256 or stronger hash in RECORD" if row else "is not listed in RECORD"
        finding = new_finding("unrecorded", name, cause, "Add files in the build, not to the finished wheel.")
    elif row.hash != hashes[algorithm] or row.size not in ("", str(member.file_size)):
        finding = new_finding("record", name, "does not match its hash and size in RECORD", _RECORD_HINT)
    elif is_symlink(member):
        cause = "is a symlink, which installers turn into a text file"
        finding = new_finding("symlink", name, cause, "Store the real file under this name instead.")
    return hashes["sha256"], finding


def _chunks(wheel: Wheel, member: Member, data: Buffer | None) -> Iterable[bytes | bytearray]:
    if data is None:
        return wheel.archive.chunks(member)
    return [data] if isinstance(data, bytes | bytearray) else stream(data, [Span(0, len(data))], codec.CHUNK_BYTES)
