"""Starts other programs: without our secrets, with a time limit, and leaving none behind."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from truewheel.files import os_problem

# What lets a holder upload. The user's code and the build's tools have no business with it.
_SECRETS = re.compile(
    r"TWINE_.*|(UV|HATCH|FLIT|POETRY|MATURIN|PDM)_\w*(PUBLISH|PYPI|INDEX_AUTH|PASSWORD$).*|ACTIONS_ID_TOKEN_.*|.*_ID_TOKEN|(TEST_?)?PYPI_.*"
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]+@")
_KEPT_OUTPUT = 1 << 20
_running: set["subprocess.Popen[bytes]"] = set()


class Finished(NamedTuple):
    status: int | None  # None if it ran out of time; negative for a signal.
    output: str  # The end of stdout and stderr, together.

    def tail(self, lines: int) -> str:
        return "\n".join(self.output.strip().splitlines()[-lines:])

    def ending(self) -> str:
        if self.status is None:
            return "did not finish in time"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status) or f'signal {-self.status}'})"
        return f"failed with status {self.status}"


def child_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _SECRETS.fullmatch(name)}


def run(
    command: Sequence[str | Path] | str, *, env: Mapping[str, str], cwd: Path, timeout: float | None = None
) -> Finished:
    """A text is run by the shell."""
    # A file, not a pipe: a daemon that the program leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                shell=isinstance(command, str),
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise os_problem(error, command if isinstance(command, str) else command[0], "run") from None
        _running.add(process)
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _kill(process)
            _running.discard(process)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
        return Finished(status, _URL_PASSWORD.sub("****@", output.read().decode(errors="replace")))


def kill_all() -> None:
    """For an interrupt: the programs are in sessions of their own, and other threads may be waiting on them."""
    for process in list(_running):
        _kill(process)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
