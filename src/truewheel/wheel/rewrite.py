"""Copies a wheel under another name, with members added, replaced or left out.

The wheel format: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from truewheel.util.files import atomic_output
from truewheel.util.pieces import Span
from truewheel.wheel.archive import Archive, Member, is_executable
from truewheel.wheel.headers import with_metadata, with_wheel_fields
from truewheel.wheel.record import SIGNATURE_FILES
from truewheel.wheel.wheelfile import Wheel, WheelName
from truewheel.wheel.writer import Entry, NewContent, content_from_bytes, write_wheel


def rewrite(
    wheel: Wheel,
    folder: Path,
    name: WheelName,
    *,
    files: Mapping[str, NewContent],
    dist_info_files: Mapping[str, bytes] | None = None,
    metadata: Mapping[str, Sequence[str]] | None = None,
    leave_out: Callable[[str], bool] = lambda member: False,
    threads: int = 1,
) -> Path:
    """Write a copy of `wheel` into `folder` as `name`, and return its path.

    `files` and `dist_info_files` add or replace members, `metadata` replaces fields of METADATA, and `leave_out` is
    asked about each old member.
    """
    stem = f"{name.distribution}-{name.version}"
    renames = {wheel.dist_info: f"{stem}.dist-info", wheel.data_folder: f"{stem}.data"}
    is_pure = wheel.is_purelib and name.platforms == ("any",)
    wheel_text = with_wheel_fields(wheel.wheel_text, {"Root-Is-Purelib": [str(is_pure).lower()], "Tag": name.tags})
    generated = {
        "WHEEL": wheel_text.encode(),
        "METADATA": with_metadata(wheel.metadata_text(), metadata or {}).encode(),
    }
    dropped = {f"{wheel.dist_info}/{file}" for file in ("RECORD", *SIGNATURE_FILES)}

    timestamp = wheel.archive.members[f"{wheel.dist_info}/WHEEL"].date_time
    entries = {}
    for old, member in wheel.archive.members.items():
        if old in dropped or leave_out(old):
            continue
        top, slash, rest = old.partition("/")
        if old.startswith(f"{wheel.data_folder}/purelib/"):
            # The new wheel's root is platlib, and a package must not be split between the two.
            new = rest.removeprefix("purelib/")
        else:
            new = renames.get(top, top) + slash + rest
        entries[new] = Entry(new, _content_of(wheel.archive, member), member.date_time, is_executable(member))
    entries |= {new: Entry(new, content, timestamp) for new, content in files.items()}
    for file, data in (generated | dict(dist_info_files or {})).items():
        entries[f"{stem}.dist-info/{file}"] = Entry(f"{stem}.dist-info/{file}", content_from_bytes(data), timestamp)
    ordered = sorted(entries.values(), key=lambda entry: entry.name.startswith(f"{stem}.dist-info/"))
    with atomic_output(folder / str(name)) as output:
        write_wheel(output, f"{stem}.dist-info", ordered, threads)
    return folder / str(name)


def _content_of(archive: Archive, member: Member) -> NewContent:
    return NewContent(lambda: (archive.read(member), [Span(0, member.file_size)]), member.file_size)
