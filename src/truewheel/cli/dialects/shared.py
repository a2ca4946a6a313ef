"""What the dialects have in common."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from truewheel._version import __version__
from truewheel.cli.dialects import NOT_SUPPORTED
from truewheel.cli.hints import reworded
from truewheel.cli.options import expand
from truewheel.cli.parser import Parser
from truewheel.commands.repair import NoBinariesError
from truewheel.commands.repair import repair as repair_wheel
from truewheel.commands.repair.options import DialectOptions
from truewheel.commands.show import show as show_file
from truewheel.config import Settings, load_settings
from truewheel.errors import TruewheelError, usage_error
from truewheel.report.repair import repair_lines
from truewheel.report.show import show_lines
from truewheel.report.terminal import progress_bar, write, write_findings
from truewheel.results.show import ShowResult
from truewheel.util.files import copy_into, scratch_folder


def new_parser(name: str) -> Parser:
    """Start the parser of the dialect `name`, with `--version`."""
    parser = Parser(prog=f"truewheel {name}")
    parser.set_defaults(spellings={})  # For hints: a command sets those that it has.
    parser.add_argument("-V", "--version", action="version", version=f"truewheel {__version__}, speaking as {name}")
    return parser


def add_command(commands: "argparse._SubParsersAction[Parser]", name: str, summary: str) -> Parser:
    """Add a subcommand to a dialect, and return its parser."""
    return commands.add_parser(name, help=summary, description=summary)


def refuse(parser: argparse.ArgumentParser, *flags: str, hint: str) -> None:
    """Add flags of the other tool's that truewheel does not honour. Using one is an error that names it."""

    parser.add_argument(*flags, action=_refusal(hint), nargs="?", help=NOT_SUPPORTED)


def refuse_command(commands: "argparse._SubParsersAction[Parser]", name: str, hint: str) -> None:
    """Add a subcommand of the other tool's that truewheel does not honour. Using it is an error that names it."""
    command = commands.add_parser(name, help=NOT_SUPPORTED, description=NOT_SUPPORTED)
    command.add_argument("anything", nargs="*", action=_refusal(hint))


def _refusal(hint: str) -> type[argparse.Action]:
    class Refusal(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
            raise usage_error(
                option_string or parser.prog.removeprefix("truewheel "), "is not supported by truewheel", hint
            )

    return Refusal


def add_folder_options(parser: argparse.ArgumentParser, wheel_dir: str | None) -> None:
    """Add the wheels to repair, `-w` with the default `wheel_dir`, and `-L`."""
    parser.add_argument("wheels", metavar="WHEEL", nargs="+", help="a wheel to repair")
    default = wheel_dir or "replace the input"
    parser.add_argument("-w", "--wheel-dir", default=wheel_dir, help=f"output folder (default: {default})")
    parser.add_argument(
        "-L", "--lib-sdir", type=_folder_suffix, help="the name or suffix of the wheel's folder for bundled libraries"
    )


def settings_with(**options: object) -> Settings:
    """Load the current folder's settings for a repair, with `options` laid over them.

    Unless the configuration says otherwise, RECORD is written anew and the metadata version kept, as the others do.
    """
    settings = load_settings(os.curdir, "repair", **options)
    return replace(
        settings,
        rewrite_record=settings.rewrite_record is not False,
        keep_metadata_version=settings.keep_metadata_version is not False,
    )


def existing_folders(*lists: str | None) -> list[str]:
    """Split lists in the form of PATH, and keep the folders that exist, as the other tools do."""
    return [folder for joined in lists for folder in (joined or "").split(os.pathsep) if os.path.isdir(folder)]


def repair(
    wheel: Path,
    settings: Settings,
    dialect: DialectOptions,
    args: argparse.Namespace,
    keep: list[Path],
    *,
    allow_pure: bool,
) -> Path:
    """Repair one wheel, print the result, and return the output's path.

    As with the other tools, the output may replace its own input. `keep` holds the call's inputs and its outputs
    so far, and no other of them may be replaced. This output joins them.
    """
    folder, others = Path(args.wheel_dir or wheel.parent), list(keep)
    others.remove(wheel)
    is_in_place = is_beside(wheel, folder)
    try:
        with ExitStack() as stack:
            # Windows cannot replace a file that is open.
            source = copy_into(wheel, stack.enter_context(scratch_folder())) if is_in_place else wheel
            progress = stack.enter_context(progress_bar(args.verbose))
            result = repair_wheel(
                source, folder, settings, dry_run=False, progress=progress, keep=others, dialect=dialect
            )
    except TruewheelError as error:
        if not allow_pure or not isinstance(error, NoBinariesError):
            named = (replace(f, file=str(wheel)) if Path(f.file).name == wheel.name else f for f in error.findings)
            raise type(error)(*named) from None
        write(sys.stdout, [f"{wheel.name} holds no native code, and is passed on as it is"])
        return wheel if is_in_place else copy_into(wheel, folder)
    write_findings(reworded(result.findings, args.spellings), args.verbose)
    write(sys.stdout, repair_lines(result, args.verbose))
    keep.append(result.output)
    return result.output


def is_beside(wheel: Path, folder: Path) -> bool:
    """Return whether `wheel` is a file directly in `folder`."""
    return wheel.is_file() and folder.is_dir() and folder.samefile(wheel.parent)


def show(patterns: Sequence[str], settings: Settings, args: argparse.Namespace) -> int:
    """Describe each file that matches `patterns`. As with the other tools, findings do not change the exit status."""
    for path in expand(patterns):
        write_shown(show_file(Path(path), settings), args)
    return 0


def write_shown(result: ShowResult, args: argparse.Namespace) -> None:
    """Print the result of `show`, with its hints in the dialect's spelling."""
    write(sys.stdout, show_lines(result, args.verbose))
    write_findings(reworded(result.findings, args.spellings), args.verbose)


def _folder_suffix(value: str) -> str:
    if not re.fullmatch(r"[\w.+-]*\w", value):
        raise argparse.ArgumentTypeError("give one folder's name or suffix, without a slash")
    return value
