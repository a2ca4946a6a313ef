"""Reads the values of one nested table of [tool.truewheel], and the licence keys that several of them share."""

import re
from dataclasses import dataclass
from pathlib import Path

from truewheel.config.component import Component, purl
from truewheel.config.values import (
    string_value,
    strings_value,
    table_value,
)
from truewheel.errors import usage_error

LICENSE_KEYS = ("license", "license-files")
_NAME = re.compile(r"[A-Za-z0-9](?:[\w.+-]*[\w+])?", re.ASCII)


@dataclass(frozen=True)
class Licensing:
    """The licence and the version that the configuration declares for a piece of software."""

    expression: str = ""
    files: tuple[str, ...] = ()
    version: str = ""


class Table:
    """A table that knows its own name, for messages."""

    def __init__(self, value: object, where: str, known: tuple[str, ...] | None = None) -> None:
        self.where = where
        self.values = table_value(value, where, known)

    def string(self, key: str) -> str:
        return string_value(self.values.get(key, ""), f"{self.where}.{key}", Path())

    def strings(self, key: str) -> tuple[str, ...]:
        return strings_value(self.values.get(key, []), f"{self.where}.{key}", Path())

    def table(self, key: str, known: tuple[str, ...] | None = None) -> "Table":
        return Table(self.values.get(key, {}), f"{self.where}.{key}", known)

    def tables(self, key: str, known: tuple[str, ...]) -> dict[str, "Table"]:
        """Return the subtables of `key` by name, each of which may have only the `known` keys."""
        outer = self.table(key)
        for name in outer.values:
            if not _NAME.fullmatch(name):
                hint = "Use letters, digits, dots, dashes and underscores."
                raise usage_error(outer.where, f"{name!r} cannot be a name", hint)
        return {name: outer.table(name, known) for name in outer.values}

    def variables(self, key: str) -> dict[str, str]:
        """Return a table of CMake or environment variables, with each value as a string."""
        inner = self.table(key)
        pattern = r"[A-Za-z_][\w:.+-]*" if key == "cmake" else r"[A-Za-z_]\w*"
        for name in inner.values:
            if not re.fullmatch(pattern, name, re.ASCII):
                hint = "Use letters, digits and underscores."
                raise usage_error(inner.where, f"{name!r} cannot be a variable's name", hint)
        return {name: inner._variable(name) for name in inner.values}

    def _variable(self, name: str) -> str:
        value = self.values[name]
        if isinstance(value, bool):
            return "ON" if value else "OFF"
        if isinstance(value, int):
            return str(value)
        return self.string(name)

    def licensing(self) -> Licensing:
        from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

        try:
            expression = canonicalize_license_expression(self.string("license")) if self.string("license") else ""
        except InvalidLicenseExpression as error:
            hint = "Use an SPDX expression, such as `Apache-2.0`, or `LicenseRef-NAME` for one of your own."
            raise usage_error(f"{self.where}.license", str(error), hint) from None
        return Licensing(expression, self.strings("license-files"), self.string("version"))


def component_from(name: str, licensing: Licensing, folders: list[Path], where: str) -> Component:
    """Make a component from a declared licence, reading each file from the first of `folders` that has it."""
    texts = []
    for file in licensing.files:
        path = next((folder / file for folder in folders if (folder / file).is_file()), None)
        if path is None:
            raise usage_error(where, f"the licence file {file} is not in {folders[0]}", "Correct `license-files`.")
        texts.append((Path(file).name, path.read_bytes()))
    return Component(
        name, licensing.version, licensing.expression, tuple(texts), purl("generic", name, licensing.version)
    )
