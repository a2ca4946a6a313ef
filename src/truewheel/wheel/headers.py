"""Reads and edits the `Key: value` files, WHEEL and METADATA. An edit leaves the other fields as they were written.

The one parser here is ours because the standard library's email parser, which `packaging.metadata` also uses, would
lose values from wheels that `repair` accepts. It stops reading WHEEL at a blank line or at a space before a colon,
and takes an indented line as part of the one before. Importing it would also slow the start of every repair.

Core metadata: https://packaging.python.org/en/latest/specifications/core-metadata/
WHEEL: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truewheel.util.text import without_bom

_LINE_END = re.compile(r"\r\n|\r|\n")
_FIELD_END = re.compile(r"\n(?![ \t])")  # An indented line continues the field before it.


class _Field(NamedTuple):
    key: str  # In lower case.
    value: str
    source: str  # The whole field, as it was written.


def strip_leading_blanks(content: bytes) -> bytes:
    """Drop a leading byte order mark and blank lines, after which installers would find no headers at all."""
    return without_bom(content).lstrip()


def wheel_values(text: str, key: str) -> list[str]:
    """Return every value of `key` in WHEEL."""
    fields, _ = _parse(text, is_metadata=False)
    return [field.value for field in fields if field.key == key.lower()]


def metadata_values(text: str, key: str) -> list[str]:
    """Return every value of `key` in METADATA."""
    fields, _ = _parse(text, is_metadata=True)
    return [field.value for field in fields if field.key == key.lower()]


def with_wheel_fields(text: str, values: Mapping[str, Sequence[str]]) -> str:
    """Return WHEEL with the given keys replaced and moved to the end."""
    fields, _ = _parse(text, is_metadata=False)
    new_lines = _lines_by_key(values)
    lines = [field.source for field in fields if field.key not in new_lines]
    for added in new_lines.values():
        lines += added
    return "\n".join(lines) + "\n"


def with_metadata(text: str, values: Mapping[str, Sequence[str]]) -> str:
    """Return METADATA with the given keys replaced, each where it first stood or else at the end."""
    fields, description = _parse(text, is_metadata=True)
    unwritten = _lines_by_key(values)
    replaced = set(unwritten)
    lines = []
    for field in fields:
        if field.key in replaced:
            lines += unwritten.pop(field.key, [])
        else:
            lines.append(field.source)
    for added in unwritten.values():
        lines += added
    if description:
        return "\n".join(lines) + "\n\n" + description
    return "\n".join(lines) + "\n"


def _parse(text: str, *, is_metadata: bool) -> tuple[list[_Field], str]:
    """Split a file into its fields and the description that follows them.

    In METADATA a value may be folded over several lines, and a blank line starts the description. WHEEL has neither,
    so there every line is a field, and blank lines and spaces around a key mean nothing.
    """
    text = _LINE_END.sub("\n", text)
    if is_metadata:
        head, _, description = text.lstrip("\n").partition("\n\n")
        sources = _FIELD_END.split(head.rstrip("\n"))
    else:
        description = ""
        sources = [line for line in text.split("\n") if line.strip()]
    fields = []
    for source in sources:
        key, _, value = source.partition(":")
        if not is_metadata:
            key = key.strip()
        fields.append(_Field(key.lower(), value.strip(), source))
    return fields, description


def _lines_by_key(values: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    return {key.lower(): [f"{key}: {value}" for value in values[key]] for key in values}
