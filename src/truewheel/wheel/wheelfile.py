"""Reads an archive as a wheel: its name, its tags and its .dist-info folder.

The wheel format: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from truewheel.errors import FormatError, TruewheelError, problem
from truewheel.util.text import decode_utf8, without_bom
from truewheel.wheel import manifest, places
from truewheel.wheel.archive import Archive, open_archive
from truewheel.wheel.headers import strip_leading_blanks, wheel_values
from truewheel.wheel.record import Row, parse_record
from truewheel.wheel.symlinks import Symlinks, follow_symlinks

T = TypeVar("T")

_REBUILD = "Build the wheel again with a standard build backend."
# A variant label follows the platform tag: https://peps.python.org/pep-0825/#variant-label
# Only the Python tag tells such a name from one with a malformed build tag.
_WITH_LABEL = re.compile(r"([^-]+-[^-]+(?:-\d[^-]*)?-(?:py|cp|pp|ip|jy|graalpy)\d[^-]*-[^-]+-[^-]+)-([0-9a-z_.]+)\.whl")
# The files of .dist-info that installers read, each with the function that makes its first bytes readable to them.
_CORRECTIONS: Mapping[str, Callable[[bytes], bytes]] = {
    "METADATA": strip_leading_blanks,
    "WHEEL": strip_leading_blanks,
    "entry_points.txt": without_bom,
}


@dataclass(frozen=True)
class WheelName:
    """The parts of a wheel's file name. `str()` gives the file name."""

    distribution: str  # Normalised, with underscores.
    version: str
    build: str
    pythons: tuple[str, ...]
    abis: tuple[str, ...]
    platforms: tuple[str, ...]
    variant_label: str = ""

    @property
    def tags(self) -> list[str]:
        """Return every combination of the Python, ABI and platform tags.

        They keep the name's order, which the set from `packaging.tags.parse_tag` would lose.
        """
        return [f"{python}-{abi}-{plat}" for python in self.pythons for abi in self.abis for plat in self.platforms]

    def __str__(self) -> str:
        tag_sets = [_tag_set(tags) for tags in (self.pythons, self.abis, self.platforms)]
        parts = [self.distribution, self.version, self.build, *tag_sets, self.variant_label]
        return "-".join(filter(None, parts)) + ".whl"


@dataclass(frozen=True)
class Wheel:
    """An open wheel whose name and .dist-info folder have been checked."""

    archive: Archive
    name: WheelName
    dist_info: str
    data_folder: str
    wheel_text: str  # The WHEEL file.
    manifest: manifest.Manifest
    symlinks: Symlinks | None = None  # Set if it was opened for a repair.
    ignores_bad_record: bool = False

    @property
    def is_purelib(self) -> bool:
        """Return whether WHEEL says `Root-Is-Purelib: true`."""
        values = wheel_values(self.wheel_text, "Root-Is-Purelib")
        return bool(values) and values[0].lower() == "true"

    @cached_property
    def scripts(self) -> str:
        """The place of the folder that its scripts are installed in."""
        return places.WINDOWS_SCRIPTS if all(tag.startswith("win") for tag in self.name.platforms) else places.SCRIPTS

    def place_of(self, member: str) -> str:
        """Return where a member is installed. One that installers cannot place is an error."""
        if place := places.place_of(member, self.data_folder, self.scripts):
            return place
        cause = "is in the wheel's .data folder, but not in a subfolder that installers know"
        hint = "Move it into the .data folder's `purelib`, `platlib`, `scripts`, `headers` or `data`."
        raise problem("bad-member", self.archive.label(member), cause, hint)

    def member_at(self, place: str) -> str | None:
        """Return the member that is installed at a place in site-packages, if there is one."""
        path = places.in_site_path(place)
        names = (path, f"{self.data_folder}/platlib/{path}", f"{self.data_folder}/purelib/{path}")
        return next((name for name in names if name in self.archive.members), None)

    def has_folder(self, place: str) -> bool:
        """Return whether installing the wheel is sure to leave a folder at `place`."""
        return place in self._folders

    @cached_property
    def _folders(self) -> set[str]:
        folders: set[str] = set()
        for place in map(self.place_of, self.archive.members):
            while (place := place.rpartition("/")[0]) and place not in folders:
                folders.add(place)
        return folders

    def record(self) -> dict[str, Row]:
        """Read the rows of RECORD, by path. What stands in for a symlink has the row of the file that it copies."""
        try:
            rows = _parse(self.archive, f"{self.dist_info}/RECORD", parse_record)
        except (KeyError, TruewheelError):
            if not self.ignores_bad_record:
                raise
            return {}
        if self.symlinks:
            for link in self.symlinks.followed:
                rows.pop(link, None)
            rows |= {name: rows[old]._replace(path=name) for name, old in self.symlinks.copies.items() if old in rows}
        return rows

    def metadata_text(self) -> str:
        """Read METADATA, without any byte order mark."""
        return _parse(self.archive, f"{self.dist_info}/METADATA", str)

    def corrected_metadata_files(self) -> dict[str, bytes]:
        """Return corrected contents for the files of .dist-info whose first bytes keep installers from reading them."""
        corrected = {}
        for name, correct in _CORRECTIONS.items():
            member = f"{self.dist_info}/{name}"
            if member in self.archive.members:
                content = self.archive.read_small(member)
                if (clean := correct(content)) != content:
                    corrected[name] = clean
        return corrected


@contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    """Open a wheel for the length of a `with` block."""
    with open_archive(path) as archive:
        yield _as_wheel(archive, needs_record=True)


@contextmanager
def open_for_repair(path: Path, *, rewrites_record: bool) -> Iterator[Wheel]:
    """Open a wheel as a repair takes it, with each symlink replaced by a copy of what it leads to.

    With `rewrites_record`, the wheel may have been edited since it was built: RECORD may be absent or malformed, and a
    member may have been appended in the place of another.
    """
    with open_archive(path, as_unpacked=rewrites_record) as archive:
        symlinks = follow_symlinks(archive)
        archive.replace_links(symlinks.followed, symlinks.copies)
        wheel = _as_wheel(archive, needs_record=not rewrites_record)
        yield replace(wheel, symlinks=symlinks, ignores_bad_record=rewrites_record)


def _as_wheel(archive: Archive, *, needs_record: bool) -> Wheel:
    name = parse_name(archive.path)
    dist_info = _find_dist_info(archive, name)
    for required in ("METADATA", "WHEEL", "RECORD") if needs_record else ("METADATA", "WHEEL"):
        if f"{dist_info}/{required}" not in archive.members:
            raise problem("bad-metadata", archive.path, f"has no {dist_info}/{required}", _REBUILD)
    wheel_text = _parse(archive, f"{dist_info}/WHEEL", str)
    if not any(version.startswith("1.") for version in wheel_values(wheel_text, "Wheel-Version")):
        raise problem("bad-metadata", archive.label(f"{dist_info}/WHEEL"), "has no Wheel-Version 1.x", _REBUILD)
    recorded = manifest.Manifest()
    if (member := f"{dist_info}/{manifest.FILE_NAME}") in archive.members:
        hint = "Upgrade truewheel, or repair the original wheel again."
        recorded = _parse(archive, member, manifest.parse_manifest, hint)
    return Wheel(archive, name, dist_info, _find_data_folder(archive, dist_info), wheel_text, recorded)


def parse_name(path: Path) -> WheelName:
    """Split a wheel's file name into its parts."""
    file_name, label = path.name, ""
    if match := _WITH_LABEL.fullmatch(file_name):
        file_name, label = f"{match[1]}.whl", match[2]
    try:
        distribution, version, _, _ = parse_wheel_filename(file_name)
    except InvalidWheelFilename:
        hint = "Give the file back its original name, of the form `NAME-VERSION-PYTHON-ABI-PLATFORM.whl`."
        raise problem("bad-name", path, "is not named like a wheel", hint) from None
    _, _, *build, pythons, abis, platforms = file_name.removesuffix(".whl").split("-")
    python_tags, abi_tags, platform_tags = (tuple(tags.lower().split(".")) for tags in (pythons, abis, platforms))
    escaped = distribution.replace("-", "_")
    return WheelName(escaped, str(version), "".join(build), python_tags, abi_tags, platform_tags, label)


def _tag_set(tags: Sequence[str]) -> str:
    return ".".join(sorted(set(tags)))


def _find_dist_info(archive: Archive, name: WheelName) -> str:
    folders = sorted({top for top in _top_folders(archive) if top.endswith(".dist-info")})
    if len(folders) != 1:
        cause = f"has {len(folders)} .dist-info folders, but a wheel must have exactly one"
        raise problem("bad-metadata", archive.path, cause, _REBUILD)
    if not canonicalize_name(folders[0]).startswith(f"{canonicalize_name(name.distribution)}-"):
        cause = f"holds {folders[0]}, which is for another distribution than its file name says"
        raise problem("bad-metadata", archive.path, cause, "Give the file back its original name.")
    return folders[0]


def _find_data_folder(archive: Archive, dist_info: str) -> str:
    expected = dist_info.removesuffix(".dist-info") + ".data"
    spellings = (top for top in sorted(_top_folders(archive)) if canonicalize_name(top) == canonicalize_name(expected))
    return next(spellings, expected)


def _top_folders(archive: Archive) -> set[str]:
    return {member.partition("/")[0] for member in archive.members if "/" in member}


def _parse(archive: Archive, member: str, parser: Callable[[str], T], hint: str = _REBUILD) -> T:
    try:
        return parser(decode_utf8(archive.read_small(member)))
    except UnicodeDecodeError:
        raise problem("bad-metadata", archive.label(member), "is not UTF-8 text", hint) from None
    except FormatError as error:
        raise problem("bad-metadata", archive.label(member), f"cannot be read: {error}", hint) from None
