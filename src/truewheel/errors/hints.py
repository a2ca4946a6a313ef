"""Hints that recommend a command-line option, and keep that option as data.

The same advice is a flag under `truewheel repair`, another flag under `truewheel auditwheel`, and a key of
[tool.truewheel] where there is no flag for it. cli/hints.py chooses the spelling.
"""

import shlex
from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """One of truewheel's own flags, with the value to give it or a placeholder such as GLOB."""

    flag: str
    value: str = ""
    placeholder: str = ""

    def __str__(self) -> str:
        argument = shlex.quote(self.value) if self.value else self.placeholder
        return f"`{self.flag} {argument}`" if argument else f"`{self.flag}`"


class Hint(str):
    """A hint's text, which remembers the options in it. Join hints with `Hint(one, " ", other)`: `+` forgets them."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> "Hint":
        hint = super().__new__(cls, "".join(map(str, parts)))
        hint.parts = parts
        return hint


def respell(hint: str, spell: Callable[[Option], str]) -> str:
    """Return the text of `hint`, with each option in it written by `spell`."""
    if not isinstance(hint, Hint):
        return hint
    return "".join(spell(part) if isinstance(part, Option) else respell(part, spell) for part in hint.parts)


# The ones that many hints recommend.
LIB_PATH = Option("-L", placeholder="DIR")
DATA = Option("--data", placeholder="GLOB")
EXTERNAL = Option("--external", placeholder="GLOB")
INDEX_URL = Option("--index-url", placeholder="URL")
