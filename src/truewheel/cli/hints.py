"""Writes the options in hints as the command that was run takes them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from truewheel.config import KEYS
from truewheel.config.values import boolean_value
from truewheel.errors import Finding, TruewheelError, hint_with_options
from truewheel.errors.hints import Option, respell

# For each of truewheel's flags that a command has, how it spells it: a flag, or a dialect's environment variable.
Spellings = Mapping[str, str]


def reworded(findings: Iterable[Finding], spellings: Spellings) -> tuple[Finding, ...]:
    """Return `findings` with hints that can be followed under that command."""
    return tuple(
        replace(finding, hint=respell(hint_with_options(finding), partial(_spell, spellings))) for finding in findings
    )


@contextmanager
def rewording_errors(spellings: Spellings) -> Iterator[None]:
    """Reword the hints of any error that leaves the block."""
    try:
        yield
    except TruewheelError as error:
        raise type(error)(*reworded(error.findings, spellings)) from None


def _spell(spellings: Spellings, option: Option) -> str:
    if spelling := spellings.get(option.flag):
        return str(option._replace(flag=spelling)) if spelling.startswith("-") else f"`{spelling}`"
    key = "lib-path" if option.flag == "-L" else option.flag.removeprefix("--")
    if key in KEYS:
        return f"`{_as_toml(key, option.value)}` in [tool.truewheel]"
    # What is neither this command's flag nor a key is one of publish's own flags.
    return str(option._replace(flag=f"truewheel publish {option.flag}"))


def _as_toml(key: str, value: str) -> str:
    if KEYS[key].read is boolean_value:
        return f"{key} = true"
    if not value:
        return key
    if key == "support":
        system, _, version = value.partition("=")
        return f'support.{system} = "{version}"'
    return f"{key} = {json.dumps([value], ensure_ascii=False)}"
