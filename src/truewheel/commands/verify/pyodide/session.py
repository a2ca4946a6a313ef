"""Finds a Pyodide runtime, and starts it under Node to take steps in it."""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from truewheel.util import processes
from truewheel.util.processes import ProcessResult

_DRIVER = Path(__file__).with_name("driver.mjs")
_SECONDS_TO_START = 120
_LOG_LINES = 15


class Step(NamedTuple):
    """One of the actions of driver.mjs, and what to do it with."""

    action: Literal["install", "unpack", "import", "load", "test"]
    subject: str


class Outcome(NamedTuple):
    """How far one start of the runtime got."""

    versions: Mapping[str, str]  # Of "python" and "pyodide". Empty if it did not start.
    done: int  # The number of steps that succeeded.
    error: str  # Why the next one failed. Empty if there is none.


def abi_in(folder: Path) -> str | None:
    """Return the ABI of the Pyodide in a folder, such as node_modules/pyodide; None if there is no Pyodide."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (folder / "pyodide.mjs").is_file():
            return str(json.loads((folder / "pyodide-lock.json").read_bytes())["info"]["abi_version"])
    return None


@dataclass(frozen=True)
class Session:
    """A runtime, and a scratch folder for running it. Each call starts it afresh, with nothing installed."""

    node: str
    runtime: Path
    scratch: Path
    timeout: float  # For each import.

    def run(self, steps: Sequence[Step]) -> Outcome:
        """Take the steps in order, up to the first that fails."""
        timeout = _SECONDS_TO_START + self.timeout * len(steps)
        process = processes.run(
            self._command(steps), env=processes.child_environment(), cwd=self.scratch, timeout=timeout
        )
        events = self._events()
        done = sum("done" in event for event in events)
        error = next((event["error"] for event in events if "error" in event), "")
        if done < len(steps) and not error:
            error = f"Node {process.describe_exit()}:\n{process.tail(_LOG_LINES)}"
        return Outcome(events[0] if events else {}, done, error)

    def test(self, steps: Sequence[Step], command: str, project: Path) -> tuple[ProcessResult, set[str] | None]:
        """Run a shell command in which `python` and `pytest` are the runtime's, after `steps`.

        Return its result and the modules that it imported, or None for those if it started neither.
        """
        start = shlex.join(self._command([*steps, Step("test", str(project))]))
        folder = self.scratch / "bin"
        folder.mkdir()
        for name, arguments in (("python", ""), ("python3", ""), ("pytest", "-m pytest")):
            (folder / name).write_text(f'#!/bin/sh\nexec {start} {arguments} "$@"\n', "utf-8", "surrogateescape")
            (folder / name).chmod(0o755)
        variables = processes.child_environment()
        variables["PATH"] = f"{folder}:{variables.get('PATH', '')}"
        process = processes.run(
            command.replace("{project}", processes.quoted(project)), env=variables, cwd=self.scratch
        )
        events = self._events()
        return process, {name for event in events for name in event.get("modules", ())} if events else None

    def _command(self, steps: Sequence[Step]) -> list[str]:
        """Write the request for these steps, with an empty report, and return the command that carries it out."""
        report, request = self.scratch / "report.jsonl", self.scratch / "request.json"
        report.write_bytes(b"")
        request.write_text(json.dumps({"runtime": str(self.runtime), "report": str(report), "steps": steps}))
        return [self.node, str(_DRIVER), str(request)]

    def _events(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.scratch / "report.jsonl").read_bytes().splitlines()]
