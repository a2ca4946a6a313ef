"""Shell completion scripts, made from the parsers so that they cannot fall behind them."""

import shlex
import sys
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from truewheel.cli import dialects


class _Context(NamedTuple):
    """What may follow a command, such as "truewheel twine upload"."""

    command: str
    words: Mapping[str, str]  # Its subcommands or choices, each with a description.
    options: Sequence[Action]


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `truewheel completion`."""
    parser.add_argument(
        "shell", choices=["bash", "zsh", "fish"], help="the shell; source the script from its start-up file"
    )


def run(args: Namespace) -> int:
    """Print the completion script for the chosen shell."""
    script_for = {"bash": _bash, "zsh": _zsh, "fish": _fish}[args.shell]
    script = script_for(list(_contexts("truewheel", args.parser)))
    sys.stdout.write("\n".join(script) + "\n")
    return 0


def _contexts(command: str, parser: ArgumentParser) -> Iterator[_Context]:
    words: dict[str, str] = {}
    for action in parser._actions:
        if action.option_strings:
            continue
        if not isinstance(action.choices, dict):
            words |= dict.fromkeys(action.choices or (), "")
            continue
        for name, inner in action.choices.items():
            if inner.description != dialects.NOT_SUPPORTED:
                words[name] = inner.description or ""
                yield from _contexts(f"{command} {name}", dialects.parser(name) if name in dialects.DIALECTS else inner)
    options = [action for action in parser._actions if action.option_strings and action.help != dialects.NOT_SUPPORTED]
    yield _Context(command, words, options)


def _choose_words(contexts: Sequence[_Context]) -> Iterator[str]:
    """Yield the part of the script that bash and zsh share.

    It sets `offer` from `before`, the words so far, and from `previous` and `current`.
    """
    yield '    for word in "${before[@]}"; do\n        case "$command $word" in'
    yield f"            {'|'.join(shlex.quote(context.command) for context in contexts)})"
    yield '                command="$command $word" ;;\n        esac\n    done'
    yield '    case "$command:$previous:$current" in'
    for command, words, options in contexts:
        for action in options:
            if action.choices:
                patterns = "|".join(f"'{command}:{flag}:'*" for flag in action.option_strings)
                yield f"        {patterns}) offer='{' '.join(action.choices)}' ;;"
        yield f"        '{command}:'*:-*) offer='{' '.join(flag for a in options for flag in a.option_strings)}' ;;"
        if words:
            yield f"        '{command}:'*) offer='{' '.join(words)}' ;;"
    yield "    esac"


def _bash(contexts: Sequence[_Context]) -> Iterator[str]:
    yield "_truewheel() {\n    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}"
    yield '    local command=truewheel offer= word before=("${COMP_WORDS[@]:0:COMP_CWORD}")'
    yield from _choose_words(contexts)
    yield '    COMPREPLY=($(compgen -W "$offer" -- "$current"))\n}'
    yield "complete -o default -F _truewheel truewheel"


def _zsh(contexts: Sequence[_Context]) -> Iterator[str]:
    yield "_truewheel() {\n    local current=$words[CURRENT] previous=$words[CURRENT-1]"
    yield "    local command=truewheel offer= word=\n    local -a before\n    before=($words[1,CURRENT-1])"
    yield from _choose_words(contexts)
    yield "    if [[ -n $offer ]]; then compadd -- ${=offer}; else _files; fi\n}\ncompdef _truewheel truewheel"


def _fish(contexts: Sequence[_Context]) -> Iterator[str]:
    yield "function __truewheel_in\n    set -l command truewheel\n    for word in (commandline -opc)"
    yield f'        if contains -- "$command $word" {shlex.join(context.command for context in contexts)}'
    yield '            set command "$command $word"\n        end\n    end\n    test $command = "$argv"\nend'
    for command, words, options in contexts:
        start = f"complete -c truewheel -n '__truewheel_in {command}'"
        yield from (f"{start} -f -a {word} -d {shlex.quote(description)}" for word, description in words.items())
        for action in options:
            flags = " ".join(
                f"-l {flag[2:]}" if flag.startswith("--") else f"-s {flag[1:]}" for flag in action.option_strings
            )
            if action.choices:
                values = f" -x -a '{' '.join(action.choices)}'"
            elif action.nargs != 0:
                values = " -r"
            else:
                values = ""
            yield f"{start} {flags}{values} -d {shlex.quote(action.help or '')}"
