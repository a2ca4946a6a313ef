"""The `merge` command, which makes one universal2 wheel of a wheel for x86_64 and one for arm64."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from truewheel.binary.macho.joining import join
from truewheel.commands import check
from truewheel.commands.merge.dist_info import is_combined, merged_dist_info
from truewheel.config import Settings
from truewheel.errors import FormatError, as_warnings, merged, new_finding, problem, raise_errors
from truewheel.platforms.macos.claims import parse_claim
from truewheel.platforms.macos.tags import tags_for
from truewheel.results.merge import MergeResult
from truewheel.util.files import atomic_output, copy_into, scratch_folder
from truewheel.util.pieces import Buffer, Piece, Span
from truewheel.util.versions import Version
from truewheel.wheel.archive import is_executable
from truewheel.wheel.wheelfile import Wheel, WheelName, open_wheel
from truewheel.wheel.writer import Entry, NewContent, content_from_bytes, write_wheel

_TAG_CODES = ("false-tag", "wrong-arch")


def merge(first: Path, second: Path, wheel_dir: Path, settings: Settings, *, second_wins: bool = False) -> MergeResult:
    """Write the merged wheel into `wheel_dir`.

    A file that differs between the two, and is not code, is an error; with `second_wins`, it is a warning.
    """
    with open_wheel(first) as one, open_wheel(second) as other, scratch_folder() as scratch:
        name, wheels = _merged_name(one, other), {_claim(wheel)[1]: wheel for wheel in (one, other)}
        new_hashes: dict[str, str] = {}
        entries, joined, clashes = {}, [], []
        for wheel in (one, other):
            for member in wheel.archive.members.values():
                if not is_combined(wheel, member.filename):
                    content = NewContent(partial(_member, wheel, member.filename), member.file_size)
                    entries[member.filename] = Entry(member.filename, content, member.date_time, is_executable(member))
        for path in sorted(entries.keys() & one.archive.members.keys() & other.archive.members.keys()):
            contents = {arch: _member(wheel, path)[0] for arch, wheel in wheels.items()}
            hashes = {hashlib.sha256(content).hexdigest() for content in contents.values()}
            if len(hashes) == 1:
                continue
            if not (fat := _joined(path, contents)):
                clashes.append(path)
                continue
            joined.append(path)
            new_hashes |= dict.fromkeys(hashes, hashlib.sha256(fat).hexdigest())
            # Joined again as it is written, so that only a few files are in memory at a time.
            entries[path] = entries[path]._replace(content=NewContent(partial(_fat_member, wheels, path), len(fat)))
        generated, metadata_clashes = merged_dist_info(one, other, name, new_hashes)
        cause = "differs between the two wheels, and is not code for their two architectures"
        hint = "Build both from the same source, and have generated files choose by architecture when they are used."
        findings = merged(new_finding("merge", path, cause, hint) for path in (*clashes, *metadata_clashes))
        if second_wins:
            findings = as_warnings(findings)
        raise_errors(findings)

        timestamp = one.archive.members[f"{one.dist_info}/WHEEL"].date_time
        entries |= {path: Entry(path, content_from_bytes(data), timestamp) for path, data in generated.items()}
        ordered = sorted(entries.values(), key=lambda entry: entry.name.startswith(f"{one.dist_info}/"))
        with atomic_output(scratch / str(name)) as output:
            write_wheel(output, one.dist_info, ordered, settings.jobs)
        # The wheels may still await their repair, so of all that `check` finds, only the tag is this command's matter.
        (checked,) = check.check(
            [scratch / str(name)], replace(settings, ignore=()), for_pypi=False, strict=False
        ).files
        raise_errors(finding for finding in checked.findings if finding.code in _TAG_CODES)
        return MergeResult(copy_into(scratch / str(name), wheel_dir), name.platforms, tuple(joined), tuple(findings))


def _claim(wheel: Wheel) -> tuple[Version, str]:
    """Return the oldest macOS that a wheel claims, and its one architecture."""
    claims = [parse_claim(tag) or ((), ()) for tag in wheel.name.platforms]
    if {architectures for _, architectures in claims} not in ({("x86_64",)}, {("arm64",)}):
        cause = "is not a macOS wheel for x86_64 alone, or for arm64 alone"
        raise problem("merge", wheel.archive.path, cause, "Name one wheel of each kind.")
    version, (arch,) = min(claims)
    return version, arch


def _merged_name(one: Wheel, other: Wheel) -> WheelName:
    floors = {arch: version for version, arch in map(_claim, (one, other))}
    if len(floors) == 1:
        cause = f"is for {next(iter(floors))}, as {one.archive.path.name} is"
        raise problem("merge", other.archive.path, cause, "Name one wheel for x86_64, and one for arm64.")
    if replace(one.name, platforms=()) != replace(other.name, platforms=()) or one.dist_info != other.dist_info:
        cause = f"is for another project, version or Python than {one.archive.path.name}"
        raise problem("merge", other.archive.path, cause, "Name two wheels that differ only in their platform.")
    return replace(one.name, platforms=tuple(sorted(tags_for(floors))))


def _member(wheel: Wheel, path: str) -> tuple[Buffer, list[Piece]]:
    data = wheel.archive.read(wheel.archive.members[path])
    return data, [Span(0, len(data))]


def _fat_member(wheels: Mapping[str, Wheel], path: str) -> tuple[Buffer, list[Piece]]:
    fat = _joined(path, {arch: _member(wheel, path)[0] for arch, wheel in wheels.items()})
    assert fat
    return fat, [Span(0, len(fat))]


def _joined(path: str, contents: Mapping[str, Buffer]) -> bytes | None:
    try:
        return join(contents)
    except FormatError as error:
        raise problem("bad-binary", path, f"cannot be merged: {error}", "Build the wheels again.") from None
