"""Parses the command line, and turns every error into a message and an exit status."""

from collections.abc import Sequence

from truewheel._version import __version__
from truewheel.cli import (
    cache_command,
    completion,
    dialects,
    diff_command,
    init_command,
    project_commands,
    publish_command,
    wheel_commands,
)
from truewheel.cli.hints import rewording_errors
from truewheel.cli.options import Command, traced
from truewheel.cli.parser import Parser
from truewheel.errors import TruewheelError, UsageError
from truewheel.report.terminal import write_findings
from truewheel.util.files import os_problem


def main(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        if arguments and arguments[0] in dialects.DIALECTS:
            return dialects.run(arguments[0], arguments[1:])
        args = build_parser(arguments[0] if arguments else None).parse(arguments)
        with rewording_errors(args.spellings), traced(args):
            return int(args.run(args))
    except SystemExit as stop:  # argparse's way to end after --help or a wrong call.
        return int(stop.code or 0)
    except TruewheelError as error:
        write_findings(error.findings, verbosity=0)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        raise
    except OSError as error:
        write_findings(os_problem(error, error.filename or "a file", "used").findings, verbosity=0)
        return 1


def build_parser(wanted: str | None = None) -> Parser:
    """Build the parser for every command or, to start sooner, only for `wanted` if that is one.

    The dialects are only listed: each has a parser of its own.
    """
    parser = Parser(
        prog="truewheel",
        description="Take native code to a wheel that is self-contained, truthfully tagged, proven and published.",
        epilog="Run `truewheel COMMAND --help` for a command's options. The exit status is 0 on success, "
        "1 if the wheel or project has a problem, and 2 if the command line or configuration is wrong.",
        allow_abbrev=False,
    )
    parser.add_argument("-V", "--version", action="version", version=f"truewheel {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands = wheel_commands.COMMANDS | diff_command.COMMANDS | project_commands.COMMANDS | init_command.COMMANDS
    commands |= publish_command.COMMANDS | cache_command.COMMANDS
    commands["completion"] = Command("print a shell's completion script", completion.add_arguments, completion.run)
    if wanted in commands and wanted != "completion":
        commands = {wanted: commands[wanted]}
    for name, (summary, add_arguments, run) in commands.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(subparser)
        subparser.set_defaults(run=run, spellings={flag: flag for flag in subparser._option_string_actions})
    for name in dialects.DIALECTS:
        summary = f"stand in for {name}, with the same arguments"
        subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(parser=parser)
    return parser
