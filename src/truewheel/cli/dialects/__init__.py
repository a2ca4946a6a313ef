"""The other tools' command lines, translated. docs/migrating.md lists each difference in behaviour."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple

from truewheel.cli.options import traced
from truewheel.cli.parser import Parser
from truewheel.util import memo

NOT_SUPPORTED = "not supported"  # The help of a flag or a subcommand that is only there to be refused.

# The command, and the module and name of its Dialect.
DIALECTS = {
    "auditwheel": ("auditwheel", "DIALECT"),
    "delocate-wheel": ("delocate", "WHEEL"),
    "delocate-listdeps": ("delocate", "LISTDEPS"),
    "delocate-merge": ("delocate", "MERGE"),
    "delvewheel": ("delvewheel", "DIALECT"),
    "twine": ("twine", "DIALECT"),
}


class Dialect(NamedTuple):
    """Another tool's command line: the function that builds its parser, and the one that runs it."""

    parser: Callable[[], Parser]
    run: Callable[[Namespace], int]


def parser(name: str) -> Parser:
    """Build the parser of the dialect `name`."""
    return _dialect(name).parser()


def run(name: str, arguments: Sequence[str]) -> int:
    """Run `arguments` in the dialect `name`, and return the exit status."""
    from truewheel.cli.hints import rewording_errors

    args = parser(name).parse(arguments)
    with rewording_errors(args.spellings), traced(args), memo.sharing():
        return _dialect(name).run(args)


def _dialect(name: str) -> Dialect:
    module, attribute = DIALECTS[name]
    dialect: Dialect = getattr(import_module(f"{__name__}.{module}"), attribute)
    return dialect
