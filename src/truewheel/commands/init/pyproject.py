"""Adds settings to the text of a pyproject.toml, and leaves what it has already as it is."""

import re
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from truewheel.errors import usage_error

_BOM = "\ufeff"


def table_text(header: str, values: Mapping[str, Any]) -> str:
    """Return the TOML of a table, with any tables in it written inline."""
    return f"[{header}]\n" + "".join(f"{key} = {_inline(value)}\n" for key, value in values.items())


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def extended(file: Path, text: str, fragments: Sequence[str]) -> str:
    """Return `text`, which is from `file`, with the keys that it lacks of each TOML fragment.

    A value that is there wins, and so does an earlier fragment's.
    """
    line_end = "\r\n" if "\r\n" in text else "\n"
    new = text.removeprefix(_BOM)
    for table in (table for fragment in fragments for table in re.split(r"\n\n(?=\[)", fragment.strip())):
        try:
            new = _with_table(new, table, line_end)
        except (ValueError, TOMLKitError):
            hint = "Add this to it yourself: " + " ".join(table.split())
            raise usage_error(file, "has an inline table that cannot be added to", hint) from None
    return _BOM + new if text.startswith(_BOM) else new


def _with_table(text: str, table: str, line_end: str) -> str:
    """Append one table's text, or else put its keys into the table of that name."""
    document, addition = tomlkit.parse(text), tomlkit.parse(table)
    wanted = _merged(document.unwrap(), addition.unwrap())
    if wanted == document.unwrap():
        return text
    gap = ""
    if text:
        gap = "\n" if text.endswith("\n") else "\n\n"
    appended = text + f"{gap}{table}\n".replace("\n", line_end)
    if _means(appended, wanted):
        return appended
    _add_missing(document, addition)
    edited = re.sub(r"\r?\n", line_end, document.as_string())
    if not _means(edited, wanted):
        raise ValueError("the edit changed the meaning of the file")
    return edited


def _means(text: str, wanted: Mapping[str, Any]) -> bool:
    try:
        return tomlkit.parse(text).unwrap() == wanted
    except (ValueError, TOMLKitError):
        return False


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    result = {**new, **old}
    for key in old.keys() & new.keys():
        if isinstance(old[key], Mapping) and isinstance(new[key], Mapping):
            result[key] = _merged(old[key], new[key])
    return result


def _add_missing(old: MutableMapping[str, Any], new: Mapping[str, Any]) -> None:
    for key, value in new.items():
        if key not in old:
            old[key] = value
        elif isinstance(old[key], MutableMapping) and isinstance(value, Mapping):
            _add_missing(old[key], value)
