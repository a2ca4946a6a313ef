"""truewheel.json: what a repair decided, kept in the wheel so that later commands need no flags.

docs/reference.md specifies the format. Readers ignore unknown keys, so adding one needs no new version.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from truewheel.errors import FormatError

FILE_NAME = "truewheel.json"
FORMAT = 1


class Provider(NamedTuple):
    """The other distribution that installs a library, and the library's path in it."""

    distribution: str
    path: str  # From site-packages.


@dataclass(frozen=True)
class Manifest:
    """The contents of truewheel.json. A wheel without that file has the defaults."""

    bundled: Mapping[str, str] = field(default_factory=dict)  # Member → the library's own name.
    external: tuple[str, ...] = ()
    external_globs: tuple[str, ...] = ()  # Those of --external that matched no link: they are for run-time loads.
    provided: Mapping[str, Provider] = field(default_factory=dict)  # By library name.
    data: tuple[str, ...] = ()
    cpu_level: int = 1
    override_variables: tuple[str, ...] = ()  # Variables that make the package load another library.
    variant_of: str | None = None  # The distribution that this one is a variant of.
    backports: tuple[Mapping[str, object], ...] = ()  # The fields of a `Backport`, for each repair that made one.
    unknown: Mapping[str, object] = field(default_factory=dict)  # A later release's keys, carried along.


def format_manifest(manifest: Manifest) -> bytes:
    """Return the bytes of truewheel.json, sorted so that they are reproducible."""
    document = {
        **manifest.unknown,
        "format": FORMAT,
        "bundled": manifest.bundled,
        "external": sorted(set(manifest.external)),
        "provided": {name: provider._asdict() for name, provider in manifest.provided.items()},
        "data": sorted(set(manifest.data)),
        "cpu_level": manifest.cpu_level,
    }
    if manifest.external_globs:
        document["external_globs"] = sorted(set(manifest.external_globs))
    if manifest.override_variables:
        document["override_variables"] = sorted(manifest.override_variables)
    if manifest.variant_of:
        document["variant_of"] = manifest.variant_of
    if manifest.backports:
        document["backports"] = manifest.backports
    return json.dumps(document, indent=2, sort_keys=True).encode() + b"\n"


def parse_manifest(text: str) -> Manifest:
    """Parse truewheel.json. Raises FormatError if it is malformed or of another format."""
    try:
        document = _typed(json.loads(text), dict)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is not JSON: {error}") from None
    if (version := document.pop("format", None)) != FORMAT:
        raise FormatError(f"it has format {version!r}, and this truewheel reads format {FORMAT}")
    provided = _typed(document.pop("provided", {}), dict)
    return Manifest(
        bundled={member: _typed(name, str) for member, name in _typed(document.pop("bundled", {}), dict).items()},
        external=_strings(document.pop("external", [])),
        external_globs=_strings(document.pop("external_globs", [])),
        provided={
            name: Provider(*(_typed(_typed(entry, dict).get(key), str) for key in Provider._fields))
            for name, entry in provided.items()
        },
        data=_strings(document.pop("data", [])),
        cpu_level=_typed(document.pop("cpu_level", 1), int),
        override_variables=_strings(document.pop("override_variables", [])),
        variant_of=_typed(document.pop("variant_of", ""), str) or None,
        backports=tuple(_typed(item, dict) for item in _typed(document.pop("backports", []), list)),
        unknown=document,
    )


def _typed(value: object, expected: type) -> Any:
    if not isinstance(value, expected):
        raise FormatError(f"it has a value of type `{type(value).__name__}` where `{expected.__name__}` is expected")
    return value


def _strings(value: object) -> tuple[str, ...]:
    return tuple(_typed(item, str) for item in _typed(value, list))
