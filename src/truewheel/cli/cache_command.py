"""The cache command."""

import sys
from argparse import ArgumentParser, Namespace

from truewheel import api
from truewheel.cli.options import Command, repeatable
from truewheel.report.as_json import write_json
from truewheel.report.terminal import write


def _cache_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="delete the listed entries, except those in use")
    parser.add_argument("--kind", **repeatable("KIND", "only entries of this kind, such as recipes or logs"))
    parser.add_argument(
        "--unused-for", metavar="DAYS", type=float, default=0, help="only entries that no build has used for this long"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON object")


def _cache(args: Namespace) -> int:
    from truewheel.report.cache import cache_lines

    result = api.cache(prune=args.prune, kind=args.kind, unused_for=args.unused_for)
    if args.json:
        write_json(result)
    else:
        write(sys.stdout, cache_lines(result))
    return 0


COMMANDS = {"cache": Command("list or prune the cached recipes, sources, tools and logs", _cache_arguments, _cache)}
