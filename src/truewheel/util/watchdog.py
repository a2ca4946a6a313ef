"""Kills the processes of POSIX sessions. Run as a program, it does so once truewheel has ended, however that ended.

The program reads lines from a pipe: a session's id when a command starts, and its negative when that has finished. The
pipe closes even if truewheel is killed outright. It is run by its path, so it imports nothing of truewheel's.
"""

import os
import signal
import sys
from collections.abc import Iterable

_MOST_ROUNDS = 20


def kill_sessions(sessions: Iterable[int]) -> None:
    """Kill every process in these sessions, and their descendants.

    A process group would not do: ninja starts each compiler in a group of its own.
    """
    sessions, killed = set(sessions), set[int]()
    for _ in range(_MOST_ROUNDS):  # Again, for what was started between the listing and the kill.
        processes = _processes()
        victims: set[int] = set()
        while (
            found := {pid for pid, (parent, session) in processes.items() if session in sessions or parent in victims}
            - victims
        ):
            victims |= found
        if victims <= killed:
            return
        for pid in victims:
            _kill(pid)
        killed |= victims


def _kill(pid: int) -> None:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return  # It has ended already, or belongs to another user.


def _processes() -> dict[int, tuple[int, int]]:
    """Return each process's parent and session, by its id."""
    if sys.platform == "linux":
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        return {pid: row for pid in pids if (row := _from_proc(pid))}
    processes = {}
    with os.popen("/bin/ps -A -o pid= -o ppid=") as listing:
        for pid, parent in (map(int, line.split()) for line in listing):
            try:
                processes[pid] = parent, os.getsid(pid)
            except OSError:
                continue
    return processes


def _from_proc(pid: int) -> tuple[int, int] | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            # The program's name comes before these fields, in brackets, and may hold anything.
            _state, parent, _group, session = file.read().rpartition(b")")[2].split()[:4]
    except (OSError, ValueError):
        return None
    return int(parent), int(session)


if __name__ == "__main__":
    running: set[int] = set()
    for number in map(int, sys.stdin):
        if number > 0:
            running.add(number)
        else:
            running.discard(-number)
    if running:
        kill_sessions(running)
