"""Reads the log that glibc's loader writes under LD_DEBUG, which shows even the libraries that were closed again.

Each program opens FILE.PID as it starts. A forked child goes on writing to its parent's file, and a program that
replaces another appends to it. https://man7.org/linux/man-pages/man8/ld.so.8.html
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_LINE = re.compile(
    r" *(?P<pid>\d+):\t(?:"
    r"file=(?P<name>.*) \[\d+\];  (?P<how>needed|dynamically loaded) by (?P<requester>.*) \[\d+\]"
    r"|  trying file=(?P<tried>.*)"
    r"|file=(?P<mapped>.*) \[\d+\];  generating link map"
    r"|transferring control: (?P<program>.*)"
    r"|truewheel report: (?P<report>\w+)"  # Written by probe.py.
    r")$"
)


class Load(NamedTuple):
    """One request to the loader."""

    name: str
    requester: str  # A library's path, or the program's name.
    path: str | None  # None if no new file was loaded for it.


@dataclass
class LoggedProcess:
    """What one program loaded, with its forked children."""

    program: str = ""  # Its argv[0]; empty if it never started.
    report: str = ""  # For a Python that the probe watched, the name of its report.
    loads: list[Load] = field(default_factory=list)


def logging_variables(folder: Path) -> dict[str, str]:
    """Return the environment variables that make every process log into `folder`."""
    return {"LD_DEBUG": "files,libs", "LD_DEBUG_OUTPUT": str(folder / "loader")}


def read_logs(folder: Path) -> list[LoggedProcess]:
    """Return every process that has logged into `folder`."""
    processes = []
    for file in sorted(folder.glob("loader.*")):
        with file.open("rb") as lines:
            processes += _read_log(map(os.fsdecode, lines))
    return processes


def _read_log(lines: Iterable[str]) -> list[LoggedProcess]:
    processes = [LoggedProcess()]
    process_of: dict[str, LoggedProcess] = {}  # By pid.
    pending: dict[str, tuple[int, str]] = {}  # By pid: the position of its open request, and the last file tried.
    loaded: set[str] = set()
    for line in filter(None, map(_LINE.match, lines)):
        pid = line["pid"]
        process = process_of.setdefault(pid, processes[-1])
        # Once a program runs, only a library that it has just opened can have needs. Any other is a new program's.
        is_new_need = line["how"] == "needed" and line["requester"] not in loaded
        if process.program and (is_new_need or (line["mapped"] and pid not in pending)):
            process = process_of[pid] = LoggedProcess()
            processes.append(process)
        if line["how"]:
            pending[pid] = len(process.loads), line["name"]
            process.loads.append(Load(line["name"], line["requester"], None))
        elif line["tried"] and pid in pending:
            pending[pid] = pending[pid][0], line["tried"]
        elif line["mapped"] and pid in pending:
            position, path = pending.pop(pid)
            process.loads[position] = process.loads[position]._replace(path=path)
            loaded.add(path)
        elif line["program"]:
            process.program = line["program"]
            pending.pop(pid, None)
        elif line["report"]:
            process.report = line["report"]
    return processes
