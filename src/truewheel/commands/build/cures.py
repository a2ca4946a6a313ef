"""Rewrites the hints of a build for several platforms, so that a cure for one system leaves the others alone."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from packaging.version import Version

from truewheel.config import Settings
from truewheel.errors import hint_with_options
from truewheel.errors.hints import Hint, Option
from truewheel.platforms.building import BuildTarget
from truewheel.results.build import Built
from truewheel.util.text import join_with_and

# The keys that leave a mark on every wheel that they are given to, even one that has no use for them.
_LIST_KEYS = ("external", "provided-by")

# Each option that an error recommends, with the platform whose wheel failed.
Advice = list[tuple[BuildTarget, Option]]


def with_cures_by_system(built: Mapping[BuildTarget, Built], settings: Settings) -> Iterator[Built]:
    """Yield each result with hints that name its system's table instead of a flag.

    A hint covers all of that system's errors of its kind, so that following it once is enough.
    """
    advice = [
        (target, option)
        for target, item in built.items()
        for finding in item.findings
        if finding.severity == "error"
        for option in _options(hint_with_options(finding))
    ]
    for target, item in built.items():
        of_system = [(other, option) for other, option in advice if other.system is target.system]
        rewrite = partial(_rewritten, system=target.system.name, advice=of_system, settings=settings)
        findings = (replace(finding, hint=rewrite(hint_with_options(finding))) for finding in item.findings)
        yield replace(item, findings=tuple(findings))


def _options(hint: str) -> Iterator[Option]:
    for part in hint.parts if isinstance(hint, Hint) else ():
        yield from [part] if isinstance(part, Option) else _options(part)


def _rewritten(hint: str, system: str, advice: Advice, settings: Settings) -> str:
    if not isinstance(hint, Hint):
        return hint
    parts: list[str | Option] = []
    for part in hint.parts:
        if not isinstance(part, Option):
            parts.append(_rewritten(part, system, advice, settings))
        elif part.flag == "--support":
            parts.append(_support_cure(part, advice, settings))
        else:
            parts.append(_list_cure(part, system, advice, settings))
    return Hint(*parts)


def _list_cure(option: Option, system: str, advice: Advice, settings: Settings) -> str | Option:
    """Return the whole line for a system's list, with what it holds already."""
    key = option.flag.removeprefix("--")
    if key not in _LIST_KEYS or key in settings.flags:  # A flag that was given would win over the table.
        return option
    present = settings.overrides.get((system, ""), {}).get(key, ())
    wanted = [other.value for _, other in advice if other.flag == option.flag and other.value]
    names = list(dict.fromkeys([*present, *wanted, option.value or option.placeholder]))
    return f"`{key} = {json.dumps(names, ensure_ascii=False)}` under `[tool.truewheel.{system}]` in pyproject.toml"


def _support_cure(option: Option, advice: Advice, settings: Settings) -> str | Option:
    """Return the line for each architecture that needs a later `support`."""
    key = option.value.partition("=")[0]
    needed: dict[BuildTarget, str] = {}
    for target, other in advice:
        other_key, _, value = other.value.partition("=")
        if other.flag == option.flag and other_key == key:
            needed[target] = max(value, needed.get(target, value), key=_level)
    if not needed:
        return option
    if f"support.{key}" in settings.flags:
        return option._replace(value=f"{key}={max(needed.values(), key=_level)}")
    lines = [
        f'`support.{key} = "{value}"` under `[tool.truewheel.{target.system.name}.{target.arch}]`'
        for target, value in needed.items()
    ]
    return f"{join_with_and(list(dict.fromkeys(lines)))} in pyproject.toml"


def _level(value: str) -> Version:
    """Order the values of one `support` key: `11.0`, or `x86-64-v3`."""
    return Version(value.rpartition("-")[2])
