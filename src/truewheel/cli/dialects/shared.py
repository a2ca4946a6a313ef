"""What the dialects have in common."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from truewheel import repairing, showing
from truewheel._version import __version__
from truewheel.cli.options import expand
from truewheel.config import REPAIR_OPTIONS, Settings, load_settings
from truewheel.errors import TruewheelError, misuse
from truewheel.files import copy_into
from truewheel.report.repair import repair_lines
from truewheel.report.show import show_lines
from truewheel.report.terminal import progress_bar, write, write_findings


def new_parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"truewheel {name}", allow_abbrev=False)
    parser.add_argument("-V", "--version", action="version", version=f"truewheel {__version__}, speaking as {name}")
    return parser


def refuse(parser: argparse.ArgumentParser, *flags: str, hint: str) -> None:
    """A flag of the other tool's that we do not honour stops the run, by name."""

    class Refusal(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
            raise misuse(option_string, "is not supported by truewheel", hint)

    parser.add_argument(*flags, action=Refusal, nargs="?", help="not supported")


def add_folder_options(parser: argparse.ArgumentParser, wheel_dir: str | None) -> None:
    parser.add_argument("wheels", metavar="WHEEL", nargs="+")
    parser.add_argument("-w", "--wheel-dir", default=wheel_dir)
    parser.add_argument("-L", "--lib-sdir", type=_folder_suffix)


def settings_with(**options: object) -> Settings:
    return load_settings(os.curdir, **{**dict.fromkeys(REPAIR_OPTIONS), **options})


def folders(*lists: str | None) -> list[str]:
    """The other tools pass over folders that do not exist."""
    return [folder for text in lists for folder in (text or "").split(os.pathsep) if os.path.isdir(folder)]


def repair(
    wheel: Path, folder: Path, settings: Settings, verbosity: int, keep: list[Path], *, allow_pure: bool
) -> Path:
    """`keep` holds the call's inputs and its outputs so far, none of which may be replaced. This output joins them."""
    try:
        with progress_bar(verbosity) as progress:
            result = repairing.repair(wheel, folder, settings, dry_run=False, progress=progress, keep=keep)
    except TruewheelError as error:
        if not allow_pure or [finding.code for finding in error.findings] != ["no-binaries"]:
            raise
        write(sys.stdout, [f"{wheel.name} holds no native code, and is passed on as it is"])
        return copy_into(wheel, folder)
    write_findings(result.findings, verbosity)
    write(sys.stdout, repair_lines(result, verbosity))
    keep.append(result.output)
    return result.output


def show(patterns: Sequence[str], settings: Settings, verbosity: int) -> int:
    """As with the other tools, what is found does not change the exit status."""
    for path in expand(patterns):
        result = showing.show(Path(path), settings)
        write(sys.stdout, show_lines(result, verbosity))
        write_findings(result.findings, verbosity)
    return 0


def _folder_suffix(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]*\w", text):
        raise argparse.ArgumentTypeError("give one folder's name or suffix, without a slash")
    return text
