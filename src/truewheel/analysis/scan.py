"""Reads a wheel's binaries and checks its files against RECORD, in one parallel pass."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Literal, NamedTuple

from truewheel.analysis.host import invalid_binary_error
from truewheel.binary import MAGIC_SIZE, WASM_MAGIC, debug_size, looks_like_binary, read_images
from truewheel.binary.image import Detail
from truewheel.config import Settings
from truewheel.errors import Finding, FormatError, TruewheelError, new_finding, problem
from truewheel.errors.hints import DATA, Hint
from truewheel.graph import EXTENSION_NAME, Node
from truewheel.util.parallel import run_in_order
from truewheel.util.pieces import Buffer, Span, release_pages, stream
from truewheel.wheel import codec
from truewheel.wheel.archive import IN_MEMORY_BYTES, Member, is_symlink
from truewheel.wheel.record import ALGORITHMS, SIGNATURE_FILES, Row, format_hash
from truewheel.wheel.wheelfile import Wheel

_RECORD_HINT = "It was changed after the wheel was built. Build the wheel again."
_PLACEHOLDER_HINT = Hint(
    "Package the real file; with Git LFS, run `git lfs pull` first. If it is only data, say so with ", DATA, "."
)
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$", re.IGNORECASE)
_DEBUG_FILE = re.compile(r"\.(so[.\d]*|dll|pyd)\.debug$|\.dSYM/|/\.(debug|build-id)/")
_PDB_MAGIC = b"Microsoft C/C++ MSF"
_LFS_POINTER = b"version https://git-lfs"
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")
_LONGEST_LINK = 1024


class Scan(NamedTuple):
    """A wheel's binaries, and what is wrong with its files."""

    nodes: tuple[Node, ...]
    payload: tuple[str, ...]  # The binaries that --data covers.
    hashes: Mapping[str, str]  # RECORD's form of each member's SHA-256, if they were verified.
    findings: tuple[Finding, ...]
    webassembly: tuple[str, ...] = ()  # The modules with a library's name that are no side modules.
    unknown: tuple[str, ...] = ()  # The files with a library's name, in no known format.
    debug_sizes: Mapping[str, int] = MappingProxyType({})  # The bytes of debug data in the members that have any.


class _MemberScan(NamedTuple):
    node: Node | None = None
    is_payload: bool = False
    hash: str = ""
    findings: tuple[Finding, ...] = ()
    unread_format: Literal["WebAssembly", "unknown"] | None = None
    debug_size: int = 0


def scan(
    wheel: Wheel,
    settings: Settings,
    *,
    verify: bool,
    detail: Detail,
    advance: Callable[[int], None] = lambda size: None,
) -> Scan:
    """Find and read the wheel's binaries. `advance` is called with each member's size when it is done.

    With `verify`, every member is also checked against RECORD. Without it, only the binaries are decompressed.
    """
    record = wheel.record() if verify else None
    members = sorted(wheel.archive.members.values(), key=lambda member: -member.file_size)
    if not verify:
        members = [
            member
            for member in members
            if _LIBRARY_NAME.search(member.filename)
            or member.filename.endswith(".pdb")
            or looks_like_binary(wheel.archive.head(member, MAGIC_SIZE))
        ]
    scan_member = partial(_scan_member, wheel, settings, record, detail)
    jobs = ((_memory_for(member), partial(scan_member, member)) for member in members)
    results = {}
    # Results are small, so only the threads bound the memory here.
    for member, result in zip(members, run_in_order(jobs, settings.jobs, 256 << 20), strict=True):
        results[member.filename] = result
        advance(member.file_size)
    ordered = [(name, results[name]) for name in wheel.archive.members if name in results]
    findings = [finding for _, result in ordered for finding in result.findings]
    for name in record or ():
        if name not in wheel.archive.members and not name.endswith("/"):
            cause = "is listed in RECORD but is not in the wheel"
            findings.append(new_finding("record", name, cause, "Build the wheel again."))
    return Scan(
        nodes=tuple(result.node for _, result in ordered if result.node),
        payload=tuple(name for name, result in ordered if result.is_payload),
        hashes={name: result.hash for name, result in ordered},
        findings=tuple(findings),
        webassembly=tuple(name for name, result in ordered if result.unread_format == "WebAssembly"),
        unknown=tuple(name for name, result in ordered if result.unread_format == "unknown"),
        debug_sizes={
            **{name: result.debug_size for name, result in ordered if result.debug_size},
            **{name: member.file_size for name, member in wheel.archive.members.items() if _DEBUG_FILE.search(name)},
        },
    )


def _memory_for(member: Member) -> int:
    """Return the memory to reserve for a member. A large one goes to disk in chunks, so others need not wait."""
    return member.file_size if member.file_size <= IN_MEMORY_BYTES else codec.CHUNK_BYTES


def _scan_member(
    wheel: Wheel, settings: Settings, record: Mapping[str, Row] | None, detail: Detail, member: Member
) -> _MemberScan:
    """Read one member if it is a binary, and check it against `record` if that is given."""
    archive, name = wheel.archive, member.filename
    place = wheel.place_of(name)
    is_payload = name in wheel.manifest.data or settings.is_data(name)
    is_large = member.file_size > codec.WHOLE_FILE_BYTES
    data = None if is_large else archive.read(member)
    head = archive.head(member, len(_LFS_POINTER)) if data is None else bytes(data[: len(_LFS_POINTER)])
    is_binary = looks_like_binary(head) and not _is_for_javascript(wheel, name, head)
    node, digest = None, ""
    debug_bytes = member.file_size if head.startswith(_PDB_MAGIC) else 0  # Protein Data Bank files end in .pdb too.
    findings: list[Finding] = []
    unread_format: Literal["WebAssembly", "unknown"] | None = None
    if is_binary and not is_payload:
        data = archive.read(member) if data is None else data
        try:
            node = _read_node(member, place, data, detail)
        except TruewheelError as error:
            findings += error.findings
        if not node and not findings and _LIBRARY_NAME.search(name):
            unread_format = "WebAssembly" if head.startswith(WASM_MAGIC) else "unknown"
        debug_bytes = debug_size(data) if node else 0
        release_pages(data)
    elif not is_payload and (kind := _placeholder_kind(name, head)):
        cause = f"is named like native code, but is {kind}"
        findings.append(new_finding("bad-binary", name, cause, _PLACEHOLDER_HINT))
    elif not is_payload and _LIBRARY_NAME.search(name):
        if finding := _flattened_symlink(wheel, member):
            findings.append(finding)
        elif not _LINKER_SCRIPT.match(head):
            unread_format = "unknown"
    if record is not None:
        try:
            digest, finding = _check_record(wheel, member, record.get(name), data)
            if finding:
                findings.append(finding)
        except TruewheelError as error:
            findings += error.findings
    return _MemberScan(node, is_binary and is_payload, digest, tuple(findings), unread_format, debug_bytes)


def _is_for_javascript(wheel: Wheel, name: str, head: bytes) -> bool:
    """Return whether a member is WebAssembly that no Python loads, such as a web page's, and so is only data."""
    is_for_wasm = any(tag.endswith("_wasm32") for tag in wheel.name.platforms)
    return head.startswith(WASM_MAGIC) and not _LIBRARY_NAME.search(name) and not is_for_wasm


def _read_node(member: Member, place: str, data: Buffer, detail: Detail) -> Node | None:
    """Read a member that starts like a binary. Return None for one that is not meant to be loaded."""
    try:
        images = read_images(data, detail)
    except FormatError as error:
        raise invalid_binary_error(member.filename, error) from None
    if not images and EXTENSION_NAME.search(member.filename) and data[:MAGIC_SIZE] != WASM_MAGIC:
        cause = "is named like an extension, but is an object file or debug information, which cannot be loaded"
        hint = Hint("Package the linked extension under this name. If it is only data, say so with ", DATA, ".")
        if ".dSYM/" not in member.filename and "/.debug/" not in member.filename:
            raise problem("bad-binary", member.filename, cause, hint)
    folder, file_name = posixpath.split(place)
    return Node(file_name, member.filename, place, folder, images, member.file_size) if images else None


def _placeholder_kind(name: str, head: bytes) -> str | None:
    """Say what a file is that has a library's name but is no binary; None if nothing is wrong with it."""
    if not _LIBRARY_NAME.search(name):
        return None
    if not head:
        return "empty"
    if head == _LFS_POINTER:
        return "a Git LFS pointer"
    # Other text under a plain library's name may be a linker script, which has its uses.
    return "not a binary" if EXTENSION_NAME.search(name) else None


def _flattened_symlink(wheel: Wheel, member: Member) -> Finding | None:
    """Report a text file that holds only the path of another member, as a badly copied symlink does."""
    if member.file_size > _LONGEST_LINK or is_symlink(member):
        return None
    text = bytes(wheel.archive.read(member)).decode(errors="replace").strip()
    if posixpath.normpath(posixpath.join(posixpath.dirname(member.filename), text)) not in wheel.archive.members:
        return None
    cause = f"is a text file that says `{text}`: it was a symlink, and cannot be loaded"
    hint = "Store the real file under the name that is loaded, and leave the other names out."
    return new_finding("symlink", member.filename, cause, hint, severity="warning")


def _check_record(wheel: Wheel, member: Member, row: Row | None, data: Buffer | None) -> tuple[str, Finding | None]:
    """Return a member's SHA-256 in RECORD's form, and a finding if it is unrecorded, changed or a symlink."""
    name = member.filename
    algorithm = row.hash.partition("=")[0] if row else ""
    hashers = {kind: hashlib.new(kind) for kind in {"sha256", algorithm} if kind in ALGORITHMS}
    for chunk in _chunks(wheel, member, data):
        for hasher in hashers.values():
            hasher.update(chunk)
    hashes = {kind: format_hash(kind, hasher.digest()) for kind, hasher in hashers.items()}
    finding = None
    if name in [f"{wheel.dist_info}/{file}" for file in ("RECORD", *SIGNATURE_FILES)]:
        pass  # RECORD cannot hold its own hash, nor those of its signatures.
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
