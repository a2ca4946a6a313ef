"""Shell completion scripts, made from the parser so that they cannot fall behind it."""

import shlex
import sys
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator, Mapping

Commands = Mapping[str, ArgumentParser]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])


def run(args: Namespace) -> int:
    script = {"bash": _bash, "zsh": _zsh, "fish": _fish}[args.shell](args.commands)
    sys.stdout.write("\n".join(script) + "\n")
    return 0


def _options(parser: ArgumentParser) -> list[Action]:
    return [action for action in parser._actions if action.option_strings]


def _words(parser: ArgumentParser) -> str:
    return " ".join(flag for action in _options(parser) for flag in action.option_strings)


def _bash(commands: Commands) -> Iterator[str]:
    yield "_truewheel() {\n    local word=${COMP_WORDS[COMP_CWORD]} words="
    yield f"    if ((COMP_CWORD == 1)); then\n        words='{' '.join(commands)} --help --version'"
    yield "    elif [[ $word == -* ]]; then\n        case ${COMP_WORDS[1]} in"
    yield from (f"            {name}) words='{_words(parser)}' ;;" for name, parser in commands.items())
    yield '        esac\n    fi\n    COMPREPLY=($(compgen -W "$words" -- "$word"))\n}'
    yield "complete -o default -F _truewheel truewheel"


def _zsh(commands: Commands) -> Iterator[str]:
    yield "_truewheel() {"
    yield f"    if ((CURRENT == 2)); then\n        compadd -- {' '.join(commands)} --help --version"
    yield "    elif [[ $words[CURRENT] == -* ]]; then\n        case $words[2] in"
    yield from (f"            {name}) compadd -- {_words(parser)} ;;" for name, parser in commands.items())
    yield "        esac\n    else\n        _files\n    fi\n}\ncompdef _truewheel truewheel"


def _fish(commands: Commands) -> Iterator[str]:
    for name, parser in commands.items():
        yield f"complete -c truewheel -f -n __fish_use_subcommand -a {name} -d {shlex.quote(parser.description or '')}"
        for action in _options(parser):
            flags = " ".join(
                f"-l {flag[2:]}" if flag.startswith("--") else f"-s {flag[1:]}" for flag in action.option_strings
            )
            values = f" -x -a '{' '.join(action.choices)}'" if action.choices else " -r" * (action.nargs != 0)
            condition = f"-n '__fish_seen_subcommand_from {name}'"
            yield f"complete -c truewheel {condition} {flags}{values} -d {shlex.quote(action.help or '')}"
