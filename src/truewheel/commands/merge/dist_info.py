"""Makes one .dist-info of two: the tags, the licence files' list, truewheel.json and the SBOMs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from truewheel.wheel import manifest
from truewheel.wheel.headers import metadata_values, with_metadata, with_wheel_fields
from truewheel.wheel.record import SIGNATURE_FILES
from truewheel.wheel.wheelfile import Wheel, WheelName

# delocate's file only records how it was called.
_COMBINED = ("METADATA", "WHEEL", "RECORD", "DELOCATE", manifest.FILE_NAME, *SIGNATURE_FILES)
_SHA256 = re.compile(rb"\b[0-9a-f]{64}\b")


def is_combined(wheel: Wheel, member: str) -> bool:
    """Return whether a member is this module's to write or to drop, and not to be copied."""
    folder, _, name = member.partition("/")
    return folder == wheel.dist_info and (name in _COMBINED or name.startswith("sboms/"))


def merged_dist_info(
    one: Wheel, other: Wheel, name: WheelName, new_hashes: Mapping[str, str]
) -> tuple[dict[str, bytes], list[str]]:
    """Return the combined members, and those that disagree, of which it has the second wheel's.

    `new_hashes` has each joined binary's hash, by those of its two parts.
    """
    texts = [one.metadata_text(), other.metadata_text()]
    # Each repair lists the licences of what it bundled, which takes a later version of the format.
    combined = {
        "License-File": list(dict.fromkeys(file for text in texts for file in metadata_values(text, "License-File"))),
        "Metadata-Version": sorted(version for text in texts for version in metadata_values(text, "Metadata-Version"))[
            -1:
        ],
    }
    rests = {with_metadata(text, dict.fromkeys(combined, ())) for text in texts}
    files = {
        "METADATA": with_metadata(texts[1], combined).encode(),
        "WHEEL": with_wheel_fields(one.wheel_text, {"Tag": name.tags}).encode(),
        **dict(_sboms(one, other, new_hashes)),
    }
    if any(f"{wheel.dist_info}/{manifest.FILE_NAME}" in wheel.archive.members for wheel in (one, other)):
        files[manifest.FILE_NAME] = manifest.format_manifest(_merged_manifest(one.manifest, other.manifest))
    clashes = [f"{one.dist_info}/METADATA"] if len(rests) > 1 else []
    return {f"{one.dist_info}/{file}": content for file, content in files.items()}, clashes


def _merged_manifest(one: manifest.Manifest, other: manifest.Manifest) -> manifest.Manifest:
    return replace(
        one,
        bundled={**one.bundled, **other.bundled},
        external=(*one.external, *other.external),
        external_globs=(*one.external_globs, *other.external_globs),
        provided={**one.provided, **other.provided},
        data=(*one.data, *other.data),
        cpu_level=max(one.cpu_level, other.cpu_level),
        override_variables=tuple({*one.override_variables, *other.override_variables}),
    )


def _sboms(one: Wheel, other: Wheel, new_hashes: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    """Yield both wheels' SBOMs, with the hashes that their files have now. A name that is taken gets a number."""
    seen: dict[str, bytes] = {}
    for wheel in (one, other):
        for member in wheel.archive.members:
            name = member.removeprefix(f"{wheel.dist_info}/")
            if name == member or not name.startswith("sboms/"):
                continue
            content = wheel.archive.read_small(member)
            content = _SHA256.sub(lambda old: new_hashes.get(old[0].decode(), old[0].decode()).encode(), content)
            if content in seen.values():
                continue
            (stem, dot, suffix), number = name.partition("."), 1
            while name in seen:
                number += 1
                name = f"{stem.rstrip('-0123456789')}-{number}{dot}{suffix}"
            seen[name] = content
            yield name, content
