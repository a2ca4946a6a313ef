"""Translates delocate's command lines, for `truewheel delocate-wheel`, `delocate-listdeps` and `delocate-merge`."""

import glob
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from truewheel.analysis.survey import NotABinaryError
from truewheel.binary import MAGIC_SIZE, looks_like_binary
from truewheel.cli.dialects import Dialect, shared
from truewheel.cli.options import expand
from truewheel.cli.parser import Parser
from truewheel.commands import merge, show
from truewheel.commands.repair.options import DialectOptions
from truewheel.config import Settings
from truewheel.errors import problem
from truewheel.platforms.base import Bundling
from truewheel.report.repair import merge_lines
from truewheel.report.terminal import write, write_findings
from truewheel.results.show import ShowResult
from truewheel.wheel.archive import open_archive

_ARCHITECTURE_GROUPS = {"universal2": "x86_64,arm64", "intel": "i386,x86_64"}


def _wheel_parser() -> Parser:
    parser = shared.new_parser("delocate-wheel")
    shared.add_folder_options(parser, wheel_dir=None)
    parser.add_argument("-v", "--verbose", action="count", default=0, help="print more")
    parser.add_argument(
        "-e",
        "--exclude",
        action="append",
        default=[],
        help="do not bundle libraries whose path contains this (repeatable)",
    )
    parser.add_argument(
        "--require-archs", default="", help="fail unless each binary has these, such as x86_64,arm64 or universal2"
    )
    parser.add_argument("-k", "--check-archs", action="store_true", help="always done")
    parser.add_argument("--sanitize-rpaths", action="store_true", help="always done")
    parser.add_argument(
        "--ignore-missing-dependencies", action="store_true", help="treat libraries that are not found as external"
    )
    parser.add_argument(
        "--require-target-macos-version",
        default=os.environ.get("MACOSX_DEPLOYMENT_TARGET"),
        metavar="VERSION",
        help="the oldest macOS to run on (default: MACOSX_DEPLOYMENT_TARGET)",
    )
    parser.add_argument(
        "-d", "--dylibs-only", action="store_true", help="treat files that are not named .so or .dylib as data"
    )
    shared.refuse(
        parser, "--executable-path", hint="Put that folder's libraries on `DYLD_FALLBACK_LIBRARY_PATH` instead."
    )
    shared.refuse(parser, "--no-sanitize-rpaths", hint="Leave it out. Rpaths that an excluded library needs are kept.")
    parser.set_defaults(spellings={"-L": "DYLD_FALLBACK_LIBRARY_PATH", "--external": "--exclude"})
    return parser


def _run_wheel(args: Namespace) -> int:
    floor = args.require_target_macos_version
    settings = shared.settings_with(
        external=[pattern for substring in args.exclude for pattern in _globs_containing(substring)],
        support={"macos": floor} if floor else None,
    )
    dialect = DialectOptions(Bundling(args.lib_sdir))
    keep = [Path(wheel) for wheel in expand(args.wheels)]
    for wheel in tuple(keep):
        wheel_settings = _with_only_dylibs(wheel, settings) if args.dylibs_only else settings
        wheel_settings = _settings_for_wheel(
            wheel, wheel_settings, args.require_archs, args.ignore_missing_dependencies
        )
        output = shared.repair(wheel, wheel_settings, dialect, args, keep, allow_pure=True)
        # In the input's folder, this dialect leaves only the output, whatever its name.
        if shared.is_beside(wheel, output.parent) and not output.samefile(wheel):
            wheel.unlink()
    return 0


def _globs_containing(substring: str) -> list[str]:
    """Return the globs for libraries whose name or path contains `substring`.

    Only a glob with a slash is also matched against the path at which a library was found.
    """
    pattern = f"*{glob.escape(substring)}*"
    return [pattern] if "/" in substring else [pattern, f"*/{pattern}"]


def _with_only_dylibs(wheel: Path, settings: Settings) -> Settings:
    """Mark as data each binary in the wheel that is not named like a library."""
    with open_archive(wheel, as_unpacked=True) as archive:
        others = [
            glob.escape(name)
            for name, member in archive.members.items()
            if not name.endswith((".so", ".dylib")) and looks_like_binary(archive.head(member, MAGIC_SIZE))
        ]
    return replace(settings, data=(*settings.data, *others))


def _settings_for_wheel(wheel: Path, settings: Settings, architectures: str, ignores_missing: bool) -> Settings:
    """Enforce `--require-archs`, and make missing libraries external under `--ignore-missing-dependencies`."""
    if not architectures and not ignores_missing:
        return settings
    shown = show.show(wheel, settings)
    required = {arch.strip() for arch in _ARCHITECTURE_GROUPS.get(architectures, architectures).split(",")} - {""}
    for library in shown.libraries:
        if lacking := required - set(library.architectures):
            cause = f"has no {' or '.join(sorted(lacking))} code for this wheel, which `--require-archs` asks for"
            raise problem("wrong-arch", library.location, cause, "Build it, and tag the wheel, for each of them.")
    missing = [
        glob.escape(need.name) for library in shown.libraries for need in library.needs if need.kind == "missing"
    ]
    return replace(settings, external=(*settings.external, *missing)) if ignores_missing else settings


def _listdeps_parser() -> Parser:
    parser = shared.new_parser("delocate-listdeps")
    parser.add_argument("paths", metavar="WHEEL_OR_FOLDER", nargs="+", help="a wheel, or a folder of binaries")
    parser.add_argument("-a", "--all", action="store_true", help="list the system's libraries too")
    parser.add_argument("-d", "--depending", action="store_true", help="also list the binaries that need each library")
    parser.add_argument("-v", "--verbose", action="count", default=0, help="accepted, and has no effect")
    return parser


def _run_listdeps(args: Namespace) -> int:
    paths, settings = expand(args.paths), shared.settings_with()
    indent = "   " if len(paths) > 1 else ""
    for path in paths:
        users = _users_by_library(Path(path), settings, with_system=args.all)
        lines = [f"{path}:"] if len(paths) > 1 else []
        for name in sorted(users):
            if args.depending:
                lines.append(f"{indent}{name}:")
                lines += [f"{indent}    {user}" for user in sorted(users[name])]
            else:
                lines.append(indent + name)
        write(sys.stdout, lines)
    return 0


def _users_by_library(path: Path, settings: Settings, *, with_system: bool) -> dict[str, set[str]]:
    """Map each library that the binaries at `path` need to the binaries that need it."""
    users: dict[str, set[str]] = {}
    for shown in _show_each(path, settings):
        for library in shown.libraries:
            for need in library.needs:
                if with_system or need.kind != "system":
                    name = need.location if need.kind in ("wheel", "host") and need.location else need.name
                    users.setdefault(name, set()).add(library.location)
    return users


def _show_each(path: Path, settings: Settings) -> Iterator[ShowResult]:
    """Describe the file at `path`, or each wheel and binary below it if it is a folder."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    for file in files:
        try:
            yield show.show(file, settings)
        except NotABinaryError:
            if file == path:
                raise


def _merge_parser() -> Parser:
    parser = shared.new_parser("delocate-merge")
    parser.add_argument("wheels", metavar="WHEEL", nargs=2, help="a wheel for x86_64, and one for arm64")
    parser.add_argument("-w", "--wheel-dir", help="output folder (default: that of the first wheel)")
    parser.add_argument("-v", "--verbose", action="count", default=0, help="print more")
    return parser


def _run_merge(args: Namespace) -> int:
    first, second = map(Path, args.wheels)
    result = merge.merge(first, second, Path(args.wheel_dir or first.parent), shared.settings_with(), second_wins=True)
    write_findings(result.findings, args.verbose)
    write(sys.stdout, merge_lines(result, args.verbose))
    return 0


WHEEL = Dialect(_wheel_parser, _run_wheel)
LISTDEPS = Dialect(_listdeps_parser, _run_listdeps)
MERGE = Dialect(_merge_parser, _run_merge)
