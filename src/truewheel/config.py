"""Settings: `[tool.truewheel]` from pyproject.toml, with the caller's options laid over it."""

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from truewheel import limits
from truewheel.errors import UsageError, misuse
from truewheel.parallel import core_count

Version = tuple[int, ...]

_SIZE_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SUPPORT_EXAMPLES = {"glibc": "2.28", "musl": "1.2", "macos": "11.0", "cpu": "x86-64-v3"}
_SUPPORT_PATTERNS = {
    "glibc": r"(2)\.(\d{1,3})",
    "musl": r"(1)\.(\d{1,2})",
    "macos": r"([1-9]\d)(?:\.(\d{1,2}))?(?:\.(\d{1,2}))?",
    "cpu": r"x86[-_]64[-_]v([1-4])",
}


@dataclass(frozen=True)
class Settings:
    lib_path: tuple[Path, ...] = ()
    sysroot: Path | None = None
    external: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    provided_by: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    no_rename: tuple[str, ...] = ()
    support: Mapping[str, Version] = field(default_factory=dict)
    max_size: int | None = None
    ignore: tuple[str, ...] = ()
    test: str | None = None
    test_requires: tuple[str, ...] = ()
    jobs: int = field(default_factory=core_count)


def load_settings(project: str | os.PathLike[str] | None, **options: object) -> Settings:
    """Read `project`'s table, if there is one. An option that is neither None nor empty wins."""
    settings = Settings()
    if project is not None:
        file = Path(project, "pyproject.toml")
        for key, value in _read_table(file).items():
            if key not in _READERS:
                raise unknown_key(f"{file}: tool.truewheel", key, _READERS)
            if key.replace("-", "_") not in options:
                continue  # It is for another command.
            settings = _with(settings, key, value, f"{file}: tool.truewheel.{key}", file.parent)
    for name, value in options.items():
        if value is not None and value not in ((), [], {}):
            key = name.replace("_", "-")
            settings = _with(settings, key, value, f"--{key}", Path())
    return settings


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _with(settings: Settings, key: str, value: object, where: str, base: Path) -> Settings:
    parsed = _READERS[key](value, where, base)
    if key == "support":
        parsed = {**settings.support, **parsed}
    return replace(settings, **{key.replace("-", "_"): parsed})


def _read_table(file: Path) -> dict[str, object]:
    try:
        if not file.is_file():
            return {}
        with file.open("rb") as opened:
            content = opened.read(limits.TEXT_FILE_BYTES + 1)
    except OSError as error:
        raise misuse(file, f"cannot be read: {error.strerror}", "Fix that, or pass --no-config.") from None
    if len(content) > limits.TEXT_FILE_BYTES:
        raise misuse(file, "is too large to be a project file", "Fix that, or pass --no-config.")
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tool = tomllib.loads(content.decode("utf-8-sig")).get("tool", {})
    except UnicodeDecodeError:
        raise misuse(file, "is not UTF-8 text", "Save it as UTF-8, as TOML requires.") from None
    except (ValueError, RecursionError) as error:
        raise misuse(file, f"is not valid TOML: {error}", "Fix that, or pass --no-config.") from None
    table = tool.get("truewheel", {}) if isinstance(tool, dict) else {}
    if not isinstance(table, dict):
        raise misuse(file, "tool.truewheel is not a table", "Write it as [tool.truewheel].")
    return table


def unknown_key(where: str, key: str, known: Collection[str], noun: str = "key") -> UsageError:
    import difflib

    nearest = difflib.get_close_matches(key.lower(), known, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"The {noun}s are: {', '.join(sorted(known))}."
    return misuse(where, f"unknown {noun} '{key}'", hint)


def _texts(value: object, where: str, base: Path) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) and item and "\0" not in str(item) for item in items):
        raise misuse(where, f"expected a list of names, not {value!r}", 'Write it like ["one", "two"].')
    return tuple(map(str, items))


def _text(value: object, where: str, base: Path) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise misuse(where, f"expected a text, not {value!r}", "Put it in quotes.")
    return value


def _libraries(value: object, where: str, base: Path) -> tuple[str, ...]:
    """Bare names stay as they are; paths count from `base`."""
    names = _texts(value, where, base)
    return tuple(os.path.abspath(base / name) if os.path.dirname(name) else name for name in names)


def _folders(value: object, where: str, base: Path) -> tuple[Path, ...]:
    folders = tuple(base / text for text in _texts(value, where, base))
    for folder in folders:
        if not os.path.isdir(folder):
            raise misuse(where, f"{folder} is not a folder", "Name a folder that exists.")
    return tuple(folder.absolute() for folder in folders)


def _folder(value: object, where: str, base: Path) -> Path:
    return _folders([value], where, base)[0]


def _support(value: object, where: str, base: Path) -> dict[str, Version]:
    if not isinstance(value, Mapping):
        raise misuse(where, f"expected a table, not {value!r}", 'Write it like { glibc = "2.28" }.')
    floors = {}
    for key, text in value.items():
        if key not in _SUPPORT_PATTERNS:
            raise unknown_key(where, str(key), _SUPPORT_PATTERNS)
        # A TOML number will not do: 2.30 would arrive as 2.3.
        match = re.fullmatch(_SUPPORT_PATTERNS[key], text.strip()) if isinstance(text, str) else None
        if not match:
            hint = f'Give it as text, like {key}="{_SUPPORT_EXAMPLES[key]}".'
            raise misuse(where, f"{text!r} is not a {key} version", hint)
        numbers = tuple(int(number or 0) for number in match.groups())
        floors[key] = numbers if numbers[-1] else numbers[:2]
    return floors


def _size(value: object, where: str, base: Path) -> int:
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*([a-z]*)\s*", str(value).lower())
    if not match or match[2] not in _SIZE_UNITS:
        raise misuse(where, f"{value!r} is not a size", 'Write it like "15 MB" or "100 MiB".')
    return round(float(match[1]) * _SIZE_UNITS[match[2]])


def _count(value: object, where: str, base: Path) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise misuse(where, f"{value!r} is not a positive whole number", "Give 1 or more.")
    return value


_READERS: Mapping[str, Callable[[object, str, Path], Any]] = {
    "lib-path": _folders,
    "sysroot": _folder,
    "external": _texts,
    "include": _libraries,
    "provided-by": _texts,
    "data": _texts,
    "no-rename": _texts,
    "support": _support,
    "max-size": _size,
    "ignore": _texts,
    "test": _text,
    "test-requires": _texts,
    "jobs": _count,
}
