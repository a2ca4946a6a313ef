"""Translates delvewheel's command line, for `truewheel delvewheel`."""

import os
import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from truewheel.cli.dialects import Dialect, shared
from truewheel.cli.options import expand
from truewheel.cli.parser import Parser
from truewheel.commands.repair.options import DialectOptions
from truewheel.platforms.base import Bundling


def _run(args: Namespace) -> int:
    options = {
        "lib_path": shared.existing_folders(*args.add_path),
        "include": _split_names(args.include),
        "external": _split_names(args.exclude),
    }
    if args.command == "show":
        return shared.show(args.wheels, shared.settings_with(**options), args)
    settings = shared.settings_with(
        **options,
        no_rename=["*"] if args.no_mangle_all else _split_names(args.no_mangle),
        strip="all" if args.strip else None,
    )
    dialect = DialectOptions(
        Bundling(args.lib_sdir, tuple(_split_names(args.namespace_pkg))),
        strips_own_binaries=not args.strip,
        includes_pdb_files=args.include_symbols,
    )
    keep = [Path(wheel) for wheel in expand(args.wheels)]
    for wheel in tuple(keep):
        shared.repair(wheel, settings, dialect, args, keep, allow_pure=True)
    return 0


def _parser() -> Parser:
    parser = shared.new_parser("delvewheel")
    commands = parser.add_subparsers(dest="command", required=True)
    repair = shared.add_command(commands, "repair", "bundle a wheel's libraries and relink it")
    show = shared.add_command(commands, "show", "show the libraries that a wheel needs")
    show.add_argument("wheels", metavar="WHEEL", nargs="+", help="a wheel to describe")
    shared.add_folder_options(repair, "wheelhouse")
    for command in (repair, show):
        command.add_argument(
            "--add-path", action="append", default=[], help="more folders to search for DLLs, joined as in PATH"
        )
        command.add_argument(
            "--include", "--add-dll", action="append", default=[], help="more DLLs to bundle, joined by `;`"
        )
        command.add_argument(
            "--exclude", "--no-dll", action="append", default=[], help="DLLs not to bundle, joined by `;`"
        )
        command.add_argument("-v", dest="verbose", action="count", default=0, help="print more")
        command.set_defaults(spellings={"-L": "--add-path", "--external": "--exclude", "--include": "--include"})
        always = ("--ignore-existing", "--ignore-in-wheel", "--analyze-existing", "--analyze-existing-exes")
        command.add_argument(*always, action="store_true", help="always done")
        command.add_argument("--extract-dir", help="accepted, and has no effect: the wheel is not unpacked")
    repair.add_argument(
        "--no-mangle", action="append", default=[], help="DLLs to bundle under their own names, joined by `;`"
    )
    repair.add_argument("--no-mangle-all", action="store_true", help="bundle every DLL under its own name")
    repair.add_argument(
        "--namespace-pkg", action="append", default=[], help="the wheel's namespace packages, joined by `;`"
    )
    repair.add_argument("--strip", action="store_true", help="remove all symbols from the bundled DLLs")
    repair.add_argument("--include-symbols", action="store_true", help="also bundle each bundled DLL's PDB file")
    repair.add_argument("--with-mangle", "--no-diagnostic", action="store_true", help="always done")
    shared.refuse(
        repair, "--custom-patch", hint="Leave it out: the hook goes at the top of the outermost `__init__.py`."
    )
    shared.refuse(repair, "--include-imports", hint="Have the build package those files itself.")
    shared.refuse_command(commands, "needed", "Use `truewheel show FILE`, with `--json` for a script.")
    shared.refuse_command(commands, "replace-needed", "truewheel renames DLLs only as part of a repair.")
    return parser


def _split_names(lists: Sequence[str]) -> list[str]:
    return [name.strip() for joined in lists for name in re.split(f"[;{os.pathsep}]", joined) if name.strip()]


DIALECT = Dialect(_parser, _run)
