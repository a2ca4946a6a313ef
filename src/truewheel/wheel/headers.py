"""The `Key: value` files, WHEEL and METADATA, edited line by line so that the rest stays as it was."""

import re
from collections.abc import Mapping, Sequence

from truewheel.util.text import without_bom

_LINE_END = re.compile(r"\r\n|\r|\n")


def from_first_header(content: bytes) -> bytes:
    """Installers find no headers at all after a byte order mark or a blank line."""
    return without_bom(content).lstrip()


def header_values(text: str, key: str) -> list[str]:
    """Every value of `key` in a file that is all headers, as WHEEL is."""
    pairs = (line.partition(":") for line in _LINE_END.split(text))
    return [value.strip() for name, _, value in pairs if name.strip().lower() == key.lower()]


def with_headers(text: str, values: Mapping[str, Sequence[str]]) -> str:
    """`text`, a file that is all headers, with the given keys replaced and moved to the end."""
    replaced = {key.lower() for key in values}
    lines = [line for line in _LINE_END.split(text) if line.strip()]
    lines = [line for line in lines if line.partition(":")[0].strip().lower() not in replaced]
    lines += [f"{key}: {value}" for key, texts in values.items() for value in texts]
    return "\n".join(lines) + "\n"


def metadata_values(text: str, key: str) -> list[str]:
    """Every value of `key` in METADATA, where values may fold and a description may follow."""
    pairs = (field.partition(":") for field in _split_metadata(text)[0])
    return [value.strip() for name, _, value in pairs if name.lower() == key.lower()]


def with_metadata(text: str, values: Mapping[str, Sequence[str]]) -> str:
    """METADATA with the given keys replaced, each where it first stood or else at the end."""
    fields, body = _split_metadata(text)
    left = {key.lower(): [f"{key}: {value}" for value in texts] for key, texts in values.items()}
    replaced, result = set(left), []
    for field in fields:
        key = field.partition(":")[0].lower()
        result += left.pop(key, []) if key in replaced else [field]
    result += [field for fields in left.values() for field in fields]
    return "\n".join(result) + "\n" + (f"\n{body}" if body else "")


def _split_metadata(text: str) -> tuple[list[str], str]:
    head, _, body = _LINE_END.sub("\n", text).lstrip("\n").partition("\n\n")
    return re.split(r"\n(?![ \t])", head.rstrip("\n")), body
