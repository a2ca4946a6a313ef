"""Rules for a wheel as an archive, which installers and the index have to accept."""

import configparser
import itertools
import re
from collections.abc import Iterable, Iterator

from truewheel.commands.check import paths
from truewheel.commands.check.metadata import bad_first_line
from truewheel.commands.check.subject import OpenWheel, WheelSubject
from truewheel.errors import Finding, new_finding
from truewheel.errors.codes import Severity
from truewheel.platforms.registry import SYSTEMS, system_of_tag
from truewheel.util.limits import MIB
from truewheel.util.text import abbreviate, human_size
from truewheel.wheel import places
from truewheel.wheel import zipformat as zf
from truewheel.wheel.archive import Archive, Member
from truewheel.wheel.entry_points import SCRIPT_GROUPS, read_entry_points
from truewheel.wheel.headers import wheel_values
from truewheel.wheel.record import SIGNATURE_FILES

_REBUILD = "Build the wheel again with a current build backend."
_GAP = "has stray bytes before it"
_DESCRIPTOR = "is stored with a data descriptor"
_COMMENT = "has a comment"
_STATIC_SUFFIXES = (".a", ".lib", ".o")  # Native code that is never loaded, and so is not read.
_SMALLEST_DUPLICATE = MIB
# PyPI refuses an archive that expands more than this, unless it stays small all the same.
_PYPI_RATIO = 50
_PYPI_RATIO_EXEMPT_BYTES = 64 * MIB
_EXPANDS = f"unpacks to over {_PYPI_RATIO} times its size"
# Every ZIP reader takes these in the same way. The other faults can make an installer refuse the wheel.
_HARMLESS = (_DESCRIPTOR, _COMMENT, _EXPANDS)
_LINUX_ARCHITECTURES = "x86_64|i686|aarch64|armv7l|ppc64le|s390x|riscv64"
_PYPI_PLATFORMS = re.compile(
    rf"any|win32|win_(amd64|arm64|ia64)|linux_armv[67]l|manylinux(1|2010)_(x86_64|i686)"
    rf"|manylinux2014_(x86_64|i686|aarch64|armv7l|ppc64le|ppc64|s390x)"
    rf"|manylinux_\d+_\d+_({_LINUX_ARCHITECTURES}|ppc64)|musllinux_\d+_\d+_({_LINUX_ARCHITECTURES})"
    r"|macosx_(10_\d+|(1[1-5]|2[6-9])_0)_(ppc|ppc64|i386|x86_64|arm64|intel|fat|fat3|fat64|universal|universal2)"
    r"|ios_\d+_\d+_(arm64_iphoneos|(arm64|x86_64)_iphonesimulator)|android_\d+_(arm64_v8a|armeabi_v7a|x86_64|x86)"
    r"|pyemscripten_\d+_\d+_wasm32"
)
_SCRIPT_NAME = re.compile(r"[\w.-]+")
_ENTRY_POINT = re.compile(r"[\w.]+\s*:\s*[\w.]+\s*(\[.*\])?")


def contents(subject: WheelSubject) -> Iterator[Finding]:
    """Report what the scan found: members that do not match RECORD, and binaries that cannot be read."""
    yield from subject.scan.findings


def first_lines(subject: WheelSubject) -> Iterator[Finding]:
    """Report files of .dist-info that start with a byte order mark or a blank line."""
    hint = "Run `truewheel repair` to correct it, or build the wheel again."
    for name in subject.wheel.corrected_metadata_files():
        yield bad_first_line(f"{subject.wheel.dist_info}/{name}", hint)


def tags_agree(subject: WheelSubject) -> Iterator[Finding]:
    """Report tags, or a build tag, on which the WHEEL file and the file name disagree."""
    wheel = subject.wheel
    file = f"{wheel.dist_info}/WHEEL"
    stated = {tag for tag_set in wheel_values(wheel.wheel_text, "Tag") for tag in _expand_tag_set(tag_set)}
    hint = "Do not rename wheels; `truewheel repair` writes the true tags to both."
    if stated != set(wheel.name.tags):
        listed = ", ".join(sorted(stated)) or "(none)"
        cause = f"has the tags {listed}, but the file name has {', '.join(wheel.name.tags)}"
        # Installers take the tags from the file name alone. Only one that was renamed to another Python is in doubt.
        shares_a_python = bool(_without_platforms(stated) & _without_platforms(wheel.name.tags))
        yield new_finding("tag-mismatch", file, cause, hint, severity="warning" if shares_a_python else "error")
    if (build := "".join(wheel_values(wheel.wheel_text, "Build"))) != wheel.name.build:
        cause = f"has the build tag '{build}', but the file name has '{wheel.name.build}'"
        yield new_finding("tag-mismatch", file, cause, hint)


def _without_platforms(tags: Iterable[str]) -> set[str]:
    return {tag.rpartition("-")[0] for tag in tags}


def _expand_tag_set(tag_set: str) -> list[str]:
    """Return the tags in a compressed tag set, or none if it does not have three parts."""
    # packaging's parse_tag refuses a malformed tag such as `py3-none-`, which has to be reported as a mismatch.
    parts = [part.split(".") for part in tag_set.lower().split("-")]
    if len(parts) != 3:
        return []
    return ["-".join(tag) for tag in itertools.product(*parts)]


def no_binaries(subject: WheelSubject) -> Iterator[Finding]:
    """Report a wheel that claims a platform and holds no native code."""
    scan = subject.scan
    has_binaries = scan.nodes or scan.payload or any(finding.code == "bad-binary" for finding in scan.findings)
    has_static_code = any(name.endswith(_STATIC_SUFFIXES) for name in subject.wheel.archive.members)
    if not has_binaries and not has_static_code and any(map(system_of_tag, subject.wheel.name.platforms)):
        cause = "claims a platform, but holds no native code"
        hint = "If a library belongs in it, check what the build packages. If not, tag it `py3-none-any`."
        yield new_finding("no-binaries", subject.distribution.path.name, cause, hint)


def purelib(subject: WheelSubject) -> Iterator[Finding]:
    """Report native code that installs into purelib. It is a warning if that parts it from other native code."""
    wheel = subject.wheel
    in_site = [node.location for node in subject.scan.nodes if places.in_site(node.place)]
    in_purelib = [
        name
        for name in in_site
        if name.startswith(f"{wheel.data_folder}/purelib/")
        or (wheel.is_purelib and not name.startswith(f"{wheel.data_folder}/"))
    ]
    if not in_purelib or "any" in wheel.name.platforms:
        return
    hint = "`truewheel repair` moves it to platlib."
    if len(in_purelib) < len(in_site):
        cause = "installs into purelib, and other native code into platlib, which is another folder on some systems"
        yield new_finding("purelib", in_purelib[0], cause, hint, severity="warning")
    else:
        cause = "is native code, but installs into purelib, which some systems share between architectures"
        yield new_finding("purelib", in_purelib[0], cause, hint, severity="note")


def installable_names(subject: WheelSubject) -> Iterator[Finding]:
    """Report members whose names a claimed system cannot give to a file, or not beside another member's."""
    wheel = subject.wheel
    names = wheel.archive.members
    systems = [system_of_tag(tag) for tag in wheel.name.platforms]  # None for a tag such as `any`.
    ignores_case = not all(system and system.is_case_sensitive for system in systems)
    for name, cause in paths.clashes({name: wheel.place_of(name) for name in names}, ignores_case=ignores_case):
        yield new_finding("zip-layout", name, cause, "Leave out or rename one of the two.", severity="error")
    counts_bytes = any(not system or system.is_case_sensitive for system in systems)
    for name, cause in paths.too_long(names, counts_bytes=counts_bytes):
        yield new_finding("zip-layout", name, cause, "Give it a shorter name.", severity="error")
    is_for_windows = SYSTEMS["windows"] in systems
    if not is_for_windows and "any" not in wheel.name.platforms:
        return
    if refused := paths.refused_by_windows(names):
        cause = 'has one of `<>:"|?*` in its name, so it cannot be installed on Windows'
        # A pure wheel has no way to say that it is not for Windows.
        severity: Severity = "error" if is_for_windows else "warning"
        yield new_finding("zip-layout", abbreviate(refused), cause, "Rename it.", severity=severity)
    if devices := paths.windows_devices(names):
        cause = "has a name that Windows reserves for a device, so it may not be installed there"
        yield new_finding("zip-layout", abbreviate(devices), cause, "Rename it.", severity="warning")


def duplicate_files(subject: WheelSubject) -> Iterator[Finding]:
    """Note large members that are copies of another."""
    members = subject.wheel.archive.members
    by_digest: dict[str, list[str]] = {}
    for name, member in members.items():
        if (digest := subject.scan.hashes.get(name)) and member.file_size >= _SMALLEST_DUPLICATE:
            by_digest.setdefault(digest, []).append(name)
    for first, *copies in by_digest.values():
        if copies:
            cause = f"is a copy of {first}, and costs {human_size(sum(members[name].compress_size for name in copies))}"
            hint = "Wheels have no symlinks: ship only the name that is loaded."
            yield new_finding("duplicate-file", abbreviate(copies), cause, hint, severity="note")


def normalised_names(subject: OpenWheel) -> Iterator[Finding]:
    """Report a project name that is not normalised in the file name, or is spelled otherwise in .dist-info's."""
    wheel, file = subject.wheel, subject.distribution.path.name
    name, version = file.split("-")[:2]
    severity: Severity = "error" if subject.distribution.for_pypi else "note"
    if name != wheel.name.distribution:
        cause = f"should spell the project's name as `{wheel.name.distribution}`"
        yield new_finding("file-name", file, cause, _REBUILD, severity=severity)
    elif wheel.dist_info != f"{name}-{version}.dist-info":
        cause = f"should be spelled as in the file name: `{name}-{version}.dist-info`"
        yield new_finding("file-name", wheel.dist_info, cause, _REBUILD, severity=severity)


def variant_label(subject: OpenWheel) -> Iterator[Finding]:
    """Report a variant label that PyPI would get, or that the wheel does not describe."""
    wheel, file = subject.wheel, subject.distribution.path.name
    if not (label := wheel.name.variant_label):
        return
    if subject.distribution.for_pypi:
        cause = f"has the variant label `{label}`, which PyPI refuses"
        yield new_finding("pypi-tag", file, cause, "Publish it to an index that takes wheel variants.")
    if f"{wheel.dist_info}/variant.json" not in wheel.archive.members:
        cause = f"ends in the variant label `{label}`, but has no variant.json, so installers cannot choose it"
        hint = "If it was renamed, give it back its original name."
        yield new_finding("file-name", file, cause, hint, severity="warning")


def record_for_pypi(subject: OpenWheel) -> Iterator[Finding]:
    """Report rows of RECORD that installers pass over, and that PyPI counts as a mismatch."""
    if not subject.distribution.for_pypi:
        return
    rows, file = subject.wheel.record(), f"{subject.wheel.dist_info}/RECORD"
    signatures = [f"{subject.wheel.dist_info}/{name}" for name in SIGNATURE_FILES]
    causes = []
    if surplus := [path for path in rows if path.endswith("/") or path in signatures]:
        causes.append(f"has rows for folders or signatures, which PyPI counts as a mismatch:\n{abbreviate(surplus)}")
    if file not in rows:
        causes.append("does not list itself, which PyPI counts as a mismatch")
    for cause in causes:
        yield new_finding("record", file, cause, _REBUILD, severity="warning")


def zip_layout(subject: OpenWheel) -> Iterator[Finding]:
    """Report ZIP structures that PyPI refuses: those that two readers could see differently, and ZIP bombs."""
    archive = subject.wheel.archive
    faults: dict[str, str] = {}
    position = 0
    for entry in sorted(archive.entries, key=lambda entry: entry.header_offset):
        if fault := _entry_fault(archive, entry, position):
            faults.setdefault(fault, entry.filename)
        position = archive.data_offset(entry) + entry.compress_size
    has_descriptors = any(entry.flag_bits & zf.FLAG_DATA_DESCRIPTOR for entry in archive.entries)
    if has_descriptors:
        faults = {fault: name for fault, name in faults.items() if fault != _GAP}  # The descriptors are the gaps.
    elif position != archive.directory_offset or archive.has_trailing_bytes():
        faults["has stray bytes around its directory"] = archive.path.name
    unpacked = sum(entry.file_size for entry in archive.entries)
    if unpacked > max(_PYPI_RATIO_EXEMPT_BYTES, _PYPI_RATIO * archive.size):
        faults[_EXPANDS] = archive.path.name
    for fault, name in faults.items():
        severity = subject.distribution.index_severity
        if fault in _HARMLESS and not subject.distribution.for_pypi:
            severity = "note"
        yield new_finding("zip-layout", name, f"{fault}, which PyPI refuses", _REBUILD, severity=severity)


def _entry_fault(archive: Archive, entry: Member, expected_offset: int) -> str | None:
    """Describe the first fault in how a member is stored, if it has one."""
    header = archive.local_header(entry)
    name = archive.read_at(entry.header_offset + zf.LOCAL.size, header.name_size)
    sizes = {(entry.compress_size, entry.file_size), (zf.IN_ZIP64, zf.IN_ZIP64)}
    extra_kinds = zf.extra_kinds(entry.extra)
    checks = {
        "has a name that is not marked as UTF-8, or that differs between its headers": name != entry.filename.encode(),
        _DESCRIPTOR: (header.flags | entry.flag_bits) & zf.FLAG_DATA_DESCRIPTOR,
        "has sizes that differ between its headers": (header.compressed_size, header.size) not in sizes,
        "has an extra field twice": len(set(extra_kinds)) < len(extra_kinds),
        _GAP: entry.header_offset != expected_offset,
        _COMMENT: entry.comment,
    }
    return next((fault for fault, holds in checks.items() if holds), None)


def entry_points(subject: WheelSubject) -> Iterator[Finding]:
    """Report an entry_points.txt that cannot be parsed, and malformed scripts in it."""
    file = f"{subject.wheel.dist_info}/entry_points.txt"
    hint = "Write each as `name = module:function`, with a name of letters, digits, dots, dashes and underscores."
    try:
        groups = read_entry_points(subject.wheel)
    except (configparser.Error, UnicodeDecodeError) as error:
        yield new_finding("entry-points", file, f"cannot be read: {str(error).splitlines()[0]}", hint)
        return
    for group in SCRIPT_GROUPS:
        for name, target in groups.get(group, {}).items():
            if not _SCRIPT_NAME.fullmatch(name) or not _ENTRY_POINT.fullmatch(target):
                yield new_finding("entry-points", file, f"has the malformed script `{name} = {target}`", hint)


def pypi_platform(subject: OpenWheel) -> Iterator[Finding]:
    """Report platform tags that PyPI refuses."""
    if not subject.distribution.for_pypi:
        return
    for tag in subject.wheel.name.platforms:
        if not _PYPI_PLATFORMS.fullmatch(tag):
            cause = f"has the platform tag {tag}, which PyPI refuses"
            system = system_of_tag(tag)
            hint = system.pypi_hint(tag) if system else "Publish it to another index."
            yield new_finding("pypi-tag", subject.distribution.path.name, cause, hint)


RULES = (
    contents,
    first_lines,
    tags_agree,
    no_binaries,
    purelib,
    installable_names,
    duplicate_files,
    entry_points,
)
# Only these may ask whether the wheel is for PyPI: what the others find is kept for `publish`, whatever its index.
INDEX_RULES = (
    normalised_names,
    variant_label,
    record_for_pypi,
    zip_layout,
    pypi_platform,
)
