"""The options that several commands share, by the same name and with the same meaning."""

import argparse
import glob
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from truewheel.errors import usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.platforms.registry import SYSTEMS

_SUPPORT_EXAMPLES = ", ".join(
    dict.fromkeys(f"{key}={entry.example}" for system in SYSTEMS.values() for key, entry in system.support_keys.items())
)


def repeatable(metavar: str, description: str) -> dict[str, Any]:
    """Return the keywords for `add_argument` of an option that may be given several times."""
    return {"metavar": metavar, "help": f"{description} (repeatable)", "action": "append", "default": []}


# Keyed by the name of the public functions' argument.
_SHARED: dict[str, dict[str, Any]] = {
    "lib_path": repeatable("DIR", "look for libraries in this folder first"),
    "sysroot": {"metavar": "DIR", "help": "the target system's root folder, searched instead of this machine's"},
    "external": repeatable("GLOB", "libraries that users' machines provide, so that the wheel need not"),
    "include": repeatable("LIB", "also bundle this library, which is opened at run time and not linked to"),
    "provided_by": repeatable("DIST", "link to the libraries of this distribution instead of bundling copies"),
    "data": repeatable("GLOB", "files in the wheel to treat as plain data, never checked or edited as binaries"),
    "no_rename": repeatable("GLOB", "bundle these libraries under their own names, with no hash added"),
    "support": repeatable("KEY=VERSION", f"the oldest system that the wheel must run on: {_SUPPORT_EXAMPLES}"),
    "backport": {
        "action": "store_true",
        "default": None,
        "help": "change binaries that need a newer glibc than --support names, so that they run on that one",
    },
    "max_size": {"metavar": "SIZE", "help": "fail if a wheel is larger than this, such as '15 MB'"},
    "strip": {"choices": ["all", "debug"], "help": "remove all symbols from the binaries, or only debug information"},
    "debug_dir": {"metavar": "DIR", "help": "strip the binaries, and keep their symbols in this folder for a debugger"},
    "rewrite_record": {
        "action": "store_true",
        "default": None,
        "help": "accept a wheel that was edited after it was built, and so no longer matches its RECORD",
    },
    "keep_metadata_version": {
        "action": "store_true",
        "default": None,
        "help": "do not raise Metadata-Version to 2.4 to list the bundled libraries' licence files",
    },
    "ignore": repeatable("CODE", "do not report findings with this code, which `check` prints in brackets"),
    "skip": repeatable("GLOB", "modules or files in the wheel not to import or load"),
    "test": {
        "metavar": "CMD",
        "help": "a shell command that tests the installed wheel; {project} is the project's folder",
    },
    "test_requires": repeatable("REQ", "a requirement to install for --test"),
    "oldest": {
        "action": "store_true",
        "default": None,
        "help": "verify on the oldest glibc, Python and CPU that the tag admits, which are downloaded once",
    },
    "seal": {
        "action": "store_false",
        "default": None,
        "help": "let the wheel see all of this machine's files, and only watch which libraries it loads",
    },
    "jobs": {"metavar": "N", "type": int, "help": "threads to use (default: one for each core)"},
}
_FLAGS = {"lib_path": ["-L", "--lib-path"], "jobs": ["-j", "--jobs"], "seal": ["--unsealed"]}


# The options that decide what each needed library resolves to.
GRAPH_OPTIONS = ("lib_path", "sysroot", "external", "include", "provided_by", "data", "support", "backport")


class Command(NamedTuple):
    """A subcommand: its line in `--help`, the function that adds its arguments, and the one that runs it."""

    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int]


def add_shared(parser: argparse.ArgumentParser, *names: str, has_config_switch: bool = True) -> None:
    """Add the named shared options to `parser`, then `--no-config`, `-q` and `-v`."""
    for name in names:
        parser.add_argument(*_FLAGS.get(name, [f"--{name.replace('_', '-')}"]), dest=name, **_SHARED[name])
    if has_config_switch:
        parser.add_argument("--no-config", action="store_true", help="ignore [tool.truewheel] in pyproject.toml")
    parser.add_argument("-q", "--quiet", action="count", default=0, help="print less")
    parser.add_argument("-v", "--verbose", action="count", default=0, help="print more; -vv traces each library search")


def add_project(parser: argparse.ArgumentParser, *, has_variants: bool = True) -> None:
    """Add the project's folder as an argument, and `--variant`."""
    parser.add_argument(
        "project",
        metavar="PROJECT",
        nargs="?",
        default=os.curdir,
        help="the project's folder (default: the current one)",
    )
    if has_variants:
        parser.add_argument("--variant", metavar="NAME", help="use this variant from [tool.truewheel.variants]")


def shared_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Return the shared options as keyword arguments for a public function."""
    arguments = {name: getattr(args, name) for name in _SHARED if name in args}
    if "support" in arguments:
        pairs = [item for option in arguments["support"] for item in option.split(",")]
        if malformed := [pair for pair in pairs if "=" not in pair]:
            hint = Hint("Name the system too, as in ", Option("--support", "glibc=2.28"), ".")
            raise usage_error("--support", f"{malformed[0]!r} is not of the form `KEY=VERSION`", hint)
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


def require_page_name(page: str) -> None:
    """Refuse an `--html` path that would overwrite another file.

    In `--html dist/*.whl`, the shell makes the first wheel the page.
    """
    is_named_as_page = page.lower().endswith((".html", ".htm"))
    is_other_file = not is_named_as_page and (os.path.lexists(page) or page.endswith(".whl"))
    if is_other_file or os.path.isdir(page) or not os.path.basename(page).strip("."):
        hint = "Put the report's name first, as in `--html report.html WHEEL`."
        raise usage_error("--html", f"{page!r} is not a name for an HTML report", hint)
