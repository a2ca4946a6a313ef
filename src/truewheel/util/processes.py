"""Starts other programs: without our secrets, with a time limit, and leaving none behind."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from truewheel.util.files import os_problem

# What lets a holder upload. The user's code and the build's tools have no business with it.
_SECRETS = re.compile(
    r"TWINE_.*|(UV|HATCH|FLIT|POETRY|MATURIN|PDM)_\w*(PUBLISH|PYPI|INDEX_AUTH|PASSWORD$).*|ACTIONS_ID_TOKEN_.*|.*_ID_TOKEN|(TEST_?)?PYPI_.*"
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]+@")
_KEPT_OUTPUT = 1 << 20
_DRAIN_SECONDS = 1
_running: set["subprocess.Popen[bytes]"] = set()


class ProcessResult(NamedTuple):
    """How a program ended, and what it printed."""

    status: int | None  # None if it ran out of time; negative for a signal.
    output: str  # The end of stdout and stderr, together.

    def tail(self, lines: int) -> str:
        """Return the last `lines` lines of the output."""
        return "\n".join(self.output.strip().splitlines()[-lines:])

    def describe_exit(self) -> str:
        """Describe the failure in words that follow the program's name, such as "failed with status 1"."""
        if self.status is None:
            return "did not finish in time"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status) or f'signal {-self.status}'})"
        return f"failed with status {self.status}"


def child_environment() -> dict[str, str]:
    """Return this process's environment variables, without the credentials for publishing."""
    return {name: value for name, value in os.environ.items() if not _SECRETS.fullmatch(name)}


def quoted(path: Path) -> str:
    """Quote `path` as one word of a shell command."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))


def run(
    command: Sequence[str | Path] | str,
    *,
    env: Mapping[str, str],
    cwd: Path,
    timeout: float | None = None,
    on_output: Callable[[bytes], None] | None = None,
) -> ProcessResult:
    """Run `command` and capture its output. A string goes through the shell."""
    try:
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env=env,
            cwd=cwd,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # Python does not start under Wine with a file here.
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise os_problem(error, command if isinstance(command, str) else command[0], "run") from None
    _running.add(process)
    output = bytearray()
    reader = threading.Thread(target=_collect, args=(process.stdout, output, on_output), daemon=True)
    try:
        reader.start()
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        status = None
    finally:
        _kill(process)
        _running.discard(process)
    # Not for ever: a daemon that the program left behind may hold the pipe open.
    reader.join(_DRAIN_SECONDS)
    return ProcessResult(status, _URL_PASSWORD.sub("****@", bytes(output).decode(errors="replace")))


def _collect(pipe: IO[bytes], output: bytearray, on_output: Callable[[bytes], None] | None) -> None:
    with pipe:
        while chunk := pipe.read(_KEPT_OUTPUT):
            output += chunk
            del output[:-_KEPT_OUTPUT]
            if on_output:
                with suppress(OSError, ValueError):  # A full disk or a closed log must not block the program.
                    on_output(chunk)


def kill_all() -> None:
    """Kill every program that `run` is waiting for.

    An interrupt needs this: the programs are in sessions of their own, and other threads may be waiting on them.
    """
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
