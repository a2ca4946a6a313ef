"""Puts a script in the place of each of the wheel's programs, so that whatever starts it gets the oldest machine too.

An emulator does not follow a process into another program. Left alone, that would run on this machine's CPU and
glibc, or not at all, and a shell would go on to a program of this machine that has the same name.
"""

import os
import shlex
from pathlib import Path

from truewheel.commands.verify.installation import Installation
from truewheel.results import Unexamined
from truewheel.util.text import abbreviate
from truewheel.wheel import places


def redirect_programs(installation: Installation) -> None:
    """Make the wheel's programs start through the runtime's emulator, or say that they do not."""
    runtime = installation.clean_env.runtime
    programs = [node for node in installation.graph.links if node.is_program]
    if not programs or not runtime.is_oldest or not runtime.runner:
        return
    if not installation.interpreter.machine.has_shell:
        # Wine does follow. Only the shell that runs the tests needs help.
        for path in (installation.path_of(node.place) for node in programs if places.is_script(node.place)):
            for name in (path.stem, path.name):
                _write_launcher(installation.launchers / name, shlex.join([*runtime.runner, str(path)]))
    elif runtime.program_runner:
        for node in programs:
            path = installation.path_of(node.place)
            if os.access(path, os.X_OK):
                # It stays in its folder, from which it finds its libraries and its data.
                moved = installation.moved_programs[node] = path.rename(path.with_name(f".{path.name}.native"))
                _write_launcher(path, f'{shlex.join(runtime.program_runner)} -0 "$0" {shlex.quote(str(moved))}')
    else:
        names = abbreviate([node.location for node in programs])
        why = "without QEMU, a program that is started runs on this machine's glibc"
        installation.not_examined.append(Unexamined(f"running {names}", why))


def _write_launcher(path: Path, command: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    path.chmod(0o755)
