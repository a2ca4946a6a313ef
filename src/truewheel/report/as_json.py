"""Results as JSON, with the keys that their fields have."""

import dataclasses
import json
import os
import sys


def write_json(results: object) -> None:
    """Print `results` to stdout as indented JSON."""
    sys.stdout.write(to_json(results, indent=2) + "\n")
    sys.stdout.flush()


def to_json(results: object, indent: int | None = None) -> str:
    """Return `results` as JSON, with dataclasses as objects and paths as strings."""
    # GitHub Actions obeys `##[` anywhere in a line. It can only be inside a string, where the escape means the same.
    return json.dumps(results, indent=indent, default=_plain).replace("##[", "#\\u0023[")


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    assert dataclasses.is_dataclass(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
