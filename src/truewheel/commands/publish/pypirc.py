"""Reads .pypirc as its author meant it. No message quotes the file, which holds tokens."""

import configparser
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from truewheel.config import unknown_key
from truewheel.errors import usage_error
from truewheel.util.text import decode_text

_KEYS = ("repository", "username", "password", "ca_cert", "client_cert")
_KEY = re.compile(r"([\w.-]+)\s*[=:](.*)")
_LAYOUT = "Each line is `key = value`, under a heading such as `[pypi]`."


def read_section(file: Path, name: str, *, must_exist: bool, built_in: Collection[str]) -> dict[str, str]:
    """Return the settings of the repository `name`. `built_in` are the repositories that need no section."""
    parser = _parsed(file) if must_exist or file.exists() else configparser.RawConfigParser()
    sections = {
        section.strip(): section for section in parser.sections() if section not in ("distutils", "server-login")
    }
    if name not in sections and name not in built_in:
        raise unknown_key(str(file), name, {*sections, *built_in}, "repository")
    values = {
        key: parser.get(section, key).strip()
        for section in ("server-login", sections.get(name))
        for key in _KEYS
        if section and parser.has_option(section, key)
    }
    for key, value in values.items():
        if "\n" in value:
            raise usage_error(file, f"the value of `{key}` in [{name}] runs over several lines", _LAYOUT)
    return {key: _without_quotes_and_comment(key, value) for key, value in values.items()}


def _parsed(file: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_file(_unindented(decode_text(file.read_bytes())))
    except OSError as error:
        raise usage_error(file, f"cannot be read: {error.strerror}", "Check the path and its permissions.") from None
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [("?",)])[0][0]
        raise usage_error(file, f"line {line} cannot be read", _LAYOUT) from None
    return parser


def _unindented(text: str) -> Iterator[str]:
    """Yield the lines with keys and headings unindented. The parser would take them for more of the value above."""
    awaits_value = False
    for line in text.splitlines():
        stripped = line.strip()
        key = _KEY.fullmatch(stripped)
        # A value on a line of its own may look like a key: https://..., or a password that ends in "=".
        if key and awaits_value and line[0].isspace() and key[1].lower() not in _KEYS:
            key = None
        yield stripped if key or re.match(r"\[.+\]\s*([#;]|$)", stripped) else line
        if stripped and stripped[0] not in "#;":
            awaits_value = bool(key and not key[2].strip())


def _without_quotes_and_comment(key: str, value: str) -> str:
    """Drop the quotes and trailing comment that people add. A password that is not a token may really hold those."""
    stripped = re.sub(r"\s+[#;].*", "", value)
    if len(stripped) > 1 and stripped[0] == stripped[-1] and stripped[0] in "\"'":
        stripped = stripped[1:-1]
    return value if key == "password" and not stripped.startswith("pypi-") else stripped
