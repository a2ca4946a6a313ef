"""Hints name truewheel's own flags. Under a dialect they must name what that command line takes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from truewheel.errors import Finding, TruewheelError

# A dialect's own flag or variable, by truewheel's flag.
Spellings = Mapping[str, str]

_KEYS = {"-L": "lib-path"} | {
    f"--{key}": key for key in ("sysroot", "external", "include", "provided-by", "data", "support")
}
_ONLY_IN_PUBLISH = ("--index-url", "--allow-http")
# What is in backticks is a whole command of ours, and is right as it stands.
_FLAG = re.compile(
    r"`[^`]*`|(?P<verb>\b[Pp]ass )?(?<![\w-])(?P<flag>-L\b|--[a-z-]+)"
    r"(?: (?P<value>'[^']*'|[A-Z]+\b|(?<=--provided-by )[\w.-]*\w|(?<=--support )\w+=[\w.-]*\w))?"
)


def reworded(findings: Iterable[Finding], spellings: Spellings) -> tuple[Finding, ...]:
    return tuple(
        replace(
            f, hint=_FLAG.sub(lambda match: _respelt(match, spellings), f.hint.replace(", or pass --no-config", ""))
        )
        for f in findings
    )


@contextmanager
def rewording_errors(spellings: Spellings) -> Iterator[None]:
    try:
        yield
    except TruewheelError as error:
        raise type(error)(*reworded(error.findings, spellings)) from None


def _respelt(match: re.Match[str], spellings: Spellings) -> str:
    verb, flag, value = match["verb"] or "", match["flag"], match["value"]
    if flag in spellings:
        own = spellings[flag]
        return verb + own + (f" {value}" if value and own.startswith("-") else "")
    verb = verb.replace("Pass", "Use").replace("pass", "use")
    if flag in _ONLY_IN_PUBLISH:
        return f"{verb}`truewheel publish {flag}`"
    if flag not in _KEYS:
        return match[0]
    return f"{verb}`{_KEYS[flag]}{_as_toml(flag, value)}` in [tool.truewheel]"


def _as_toml(flag: str, value: str | None) -> str:
    if not value or value.isupper():
        return ""
    if flag == "--support":
        system, _, version = value.partition("=")
        return f'.{system} = "{version}"'
    name = value.strip("'")
    return f' = ["{name}"]'
