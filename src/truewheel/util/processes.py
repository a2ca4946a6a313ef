"""Starts other programs: without our secrets, with a time limit, and leaving none behind."""

import logging
import os
import re
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from truewheel.util import process_trees, secrets
from truewheel.util.files import os_problem

_KEPT_OUTPUT = 1 << 20
_DRAIN_SECONDS = 1
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")

_output_log = logging.getLogger("truewheel.output")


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


class Scope:
    """Kills, when its block ends, the programs that `run` is still waiting for in other threads.

    An interrupt needs this: it reaches only the main thread, and the programs are in sessions of their own.
    """

    def __init__(self) -> None:
        self.kills: set[Callable[[], None]] = set()
        self.has_ended = False

    def __enter__(self) -> "Scope":
        return self

    def __exit__(self, *exception: object) -> None:
        self.has_ended = True
        for kill in list(self.kills):
            kill()


def child_environment() -> dict[str, str]:
    """Return this process's environment variables, without the credentials for publishing."""
    return secrets.without_upload_credentials()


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
    log: Path | None = None,
    scope: Scope | None = None,
) -> ProcessResult:
    """Run `command` and capture its output. A string goes through the shell.

    With `log`, the command and its output are also appended to that file, and logged for `-v`. Whatever the command
    leaves running is killed when it ends.
    """
    mask, scope = secrets.masker(env), scope or Scope()
    with _log_writer(log, mask) as write_log:
        write_log(os.fsencode(f"$ {command if isinstance(command, str) else shlex.join(map(str, command))}\n"))
        process = _start(command, env, cwd)
        output = bytearray()
        listeners = [write_log, on_output] if on_output else [write_log]
        reader = threading.Thread(target=_collect, args=(process.stdout, output, listeners), daemon=True)
        # `wait` with a timeout polls, and would notice the end of a short command up to 50 ms late.
        waiter = threading.Thread(target=process.wait, daemon=True)
        kill = process_trees.adopt(process)
        scope.kills.add(kill)
        try:
            reader.start()
            waiter.start()
            waiter.join(0 if scope.has_ended else timeout)
            status = process.returncode
        finally:
            kill()
            scope.kills.discard(kill)
            process.kill()
            process.wait()
        # Not for ever: a daemon that has left the program's session may hold the pipe open.
        reader.join(_DRAIN_SECONDS)
    return ProcessResult(status, mask(_COLOUR.sub("", bytes(output).decode(errors="replace"))))


def _start(command: Sequence[str | Path] | str, env: Mapping[str, str], cwd: Path) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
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


def _collect(pipe: IO[bytes], output: bytearray, listeners: Sequence[Callable[[bytes], None]]) -> None:
    with pipe:
        while chunk := pipe.read(_KEPT_OUTPUT):
            output += chunk
            del output[:-_KEPT_OUTPUT]
            for listener in listeners:
                with suppress(OSError, ValueError):  # A full disk or a closed log must not block the program.
                    listener(chunk)


@contextmanager
def _log_writer(log: Path | None, mask: Callable[[str], str]) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that logs chunks of output. It waits for whole lines, so that no secret is cut in two."""
    if log is None:
        yield lambda chunk: None
        return
    pending = bytearray()
    with log.open("a", encoding="utf-8", buffering=1) as file:

        def write(chunk: bytes) -> None:
            pending.extend(chunk)
            end = len(pending) if len(pending) > _KEPT_OUTPUT else pending.rfind(b"\n") + 1
            text = mask(_COLOUR.sub("", pending[:end].decode(errors="replace")))
            del pending[:end]
            for line in text.splitlines():
                file.write(f"{line}\n")
                _output_log.info("%s", line)

        yield write
        if pending:
            write(b"\n")
