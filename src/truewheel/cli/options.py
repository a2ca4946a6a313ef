"""The options that several commands share, by the same name and with the same meaning."""

import argparse
import glob
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from truewheel.errors import usage_error
from truewheel.platforms.registry import SYSTEMS

_SUPPORT_EXAMPLES = ", ".join(
    f"{key}={entry.example}" for system in SYSTEMS.values() for key, entry in system.support_keys.items()
)
_REPEATABLE: dict[str, Any] = {"action": "append", "default": []}

# Keyed by the name of the public functions' argument.
_SHARED: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "lib_path": (("-L",), {"metavar": "DIR", "help": "look for libraries here first", **_REPEATABLE}),
    "sysroot": (
        (),
        {"metavar": "DIR", "help": "the target's root folder, searched instead of this machine's"},
    ),
    "external": ((), {"metavar": "GLOB", "help": "a library that users' machines provide", **_REPEATABLE}),
    "include": (
        (),
        {"metavar": "LIB", "help": "also bundle a library that is opened at run time", **_REPEATABLE},
    ),
    "provided_by": (
        (),
        {"metavar": "DIST", "help": "use this distribution's libraries, not copies", **_REPEATABLE},
    ),
    "data": (
        (),
        {"metavar": "GLOB", "help": "members that are payload: never judged or edited", **_REPEATABLE},
    ),
    "no_rename": (
        (),
        {"metavar": "GLOB", "help": "bundle these libraries under their own names", **_REPEATABLE},
    ),
    "support": (
        (),
        {
            "metavar": "KEY=VERSION",
            "help": f"the oldest system to run on: {_SUPPORT_EXAMPLES}",
            **_REPEATABLE,
        },
    ),
    "max_size": ((), {"metavar": "SIZE", "help": "fail if the wheel is larger, such as '15 MB'"}),
    "strip": ((), {"choices": ["all", "debug"], "help": "remove all symbols, or debug information only"}),
    "ignore": ((), {"metavar": "CODE", "help": "do not report findings of this code", **_REPEATABLE}),
    "skip": ((), {"metavar": "GLOB", "help": "modules or members not to import or load", **_REPEATABLE}),
    "test": ((), {"metavar": "CMD", "help": "shell command to run; {project} is the project's folder"}),
    "test_requires": ((), {"metavar": "REQ", "help": "install this for the tests", **_REPEATABLE}),
    "jobs": (("-j",), {"metavar": "N", "type": int, "help": "threads to use (default: one for each core)"}),
}


# The options that decide what each needed library resolves to.
GRAPH_OPTIONS = ("lib_path", "sysroot", "external", "include", "provided_by", "data", "support")


class Command(NamedTuple):
    """A subcommand: its line in `--help`, the function that adds its arguments, and the one that runs it."""

    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int]


def add_shared(parser: argparse.ArgumentParser, *names: str, has_config_switch: bool = True) -> None:
    """Add the named shared options to `parser`, then `--no-config`, `-q` and `-v`."""
    for name in names:
        short, keywords = _SHARED[name]
        parser.add_argument(*short, f"--{name.replace('_', '-')}", **keywords)
    if has_config_switch:
        parser.add_argument("--no-config", action="store_true", help="ignore [tool.truewheel] in pyproject.toml")
    parser.add_argument("-q", "--quiet", action="count", default=0, help="say less")
    parser.add_argument("-v", "--verbose", action="count", default=0, help="say more; twice, trace each library search")


def shared_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Return the shared options as keyword arguments for a public function."""
    arguments = {name: getattr(args, name) for name in _SHARED if name in args}
    if "support" in arguments:
        pairs = [item for option in arguments["support"] for item in option.split(",")]
        if malformed := [pair for pair in pairs if "=" not in pair]:
            raise usage_error("--support", f"{malformed[0]!r} names no system", "Write it like glibc=2.28.")
        arguments["support"] = dict(pair.strip().split("=", 1) for pair in pairs)
    return {**arguments, "project": None if args.no_config else os.curdir}


def verbosity(args: argparse.Namespace) -> int:
    """Return the number of `-v` flags less the number of `-q` flags."""
    return int(args.verbose - args.quiet)


def traced(args: argparse.Namespace) -> AbstractContextManager[None]:
    """Return the context to run a command in, which under -vv prints the trace."""
    if getattr(args, "verbose", 0) - getattr(args, "quiet", 0) < 2:
        return nullcontext()
    from truewheel.report.trace import tracing

    return tracing()


def expand(patterns: Sequence[str]) -> list[str]:
    """Expand globs, and drop repeated paths. Some shells, cmd.exe among them, leave globs to the program."""
    paths: list[str] = []
    for pattern in patterns:
        matches = [] if os.path.lexists(pattern) else sorted(glob.glob(pattern))
        paths += matches or [pattern]
    return list(dict.fromkeys(paths))
