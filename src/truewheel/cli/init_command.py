"""The init command."""

import sys
from argparse import ArgumentParser, Namespace

from truewheel import api
from truewheel.cli.options import Command, add_project
from truewheel.report.terminal import write


def _init_arguments(parser: ArgumentParser) -> None:
    add_project(parser, has_variants=False)
    parser.add_argument(
        "--library", metavar="NAME", help="the prebuilt library that the project wraps, such as FaceSDK"
    )
    parser.add_argument(
        "--dep", metavar="NAME", action="append", default=[], help="write a ready-made recipe, such as opencv"
    )
    parser.add_argument(
        "--loader", action="store_true", help="copy in truewheel's loader, even if the project has its own"
    )


def _init(args: Namespace) -> int:
    from truewheel.report.init import init_lines

    write(sys.stdout, init_lines(api.init(args.project, library=args.library, dep=args.dep, loader=args.loader)))
    return 0


COMMANDS = {"init": Command("add configuration, a library loader and a release workflow", _init_arguments, _init)}
