"""The `diff` command's arguments, and a thin shell over its public function."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from truewheel import api
from truewheel.cli.options import Command, add_shared, repeatable, require_page_name, shared_arguments, verbosity
from truewheel.report.as_json import write_json
from truewheel.report.terminal import progress_bar, write
from truewheel.util.files import atomic_output


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a wheel, a folder of wheels, NAME==VERSION or NAME==latest")
    parser.add_argument("new", metavar="NEW", help="the same, for the later release")
    strict = "exit 1 if some user of the old release is left without a working wheel"
    parser.add_argument("--strict", action="store_true", help=strict)
    parser.add_argument("--accept", **repeatable("GLOB", "a loss that is meant, such as 'CPython 3.9' or 'glibc 2.28'"))
    parser.add_argument("--only", **repeatable("GLOB", "open only the wheels with this in their names, such as cp314"))
    parser.add_argument("--index-url", metavar="URL", help="the simple index to use (default: uv's or pip's)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--html", metavar="FILE", help="also write an HTML report to this file")
    add_shared(parser, "ignore", "external", "data", "jobs")


def _diff(args: Namespace) -> int:
    from truewheel.report.diff import diff_lines

    if args.html is not None:
        require_page_name(args.html)
    with progress_bar(verbosity(args)) as progress:
        options = {"index_url": args.index_url, "only": args.only, "accept": args.accept, **shared_arguments(args)}
        result = api.diff(args.old, args.new, progress=progress, **options)
    if args.html:
        from truewheel.report.diff_page import diff_page

        with atomic_output(Path(args.html)) as file:
            file.write(diff_page(result).encode())
    if args.json:
        write_json(result)
    else:
        write(sys.stdout, diff_lines(result, verbosity(args)))
    return 1 if args.strict and not result.ok else 0


COMMANDS = {"diff": Command("tell what changed between two releases, and who is left behind", _arguments, _diff)}
