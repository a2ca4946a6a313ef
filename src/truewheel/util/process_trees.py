"""Ties a program and all that it starts to this process, so that none of them outlives its command."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only LimitFlags is set.
    _EXTENDED_LIMITS, _LIMITS_SIZE, _FLAGS_OFFSET = 9, 144 if sys.maxsize > 2**32 else 112, 16
    _KILL_ON_JOB_CLOSE = 0x2000

    def adopt(process: "subprocess.Popen[bytes]") -> Callable[[], None]:
        """Put `process` into a job that Windows ends when this process does, and return a function that ends it."""
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.CreateJobObjectW.restype = wintypes.HANDLE
        job = wintypes.HANDLE(kernel32.CreateJobObjectW(None, None))
        limits = ctypes.create_string_buffer(_LIMITS_SIZE)
        wintypes.DWORD.from_buffer(limits, _FLAGS_OFFSET).value = _KILL_ON_JOB_CLOSE
        kernel32.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, _LIMITS_SIZE)
        kernel32.AssignProcessToJobObject(job, wintypes.HANDLE(int(process._handle)))  # type: ignore[attr-defined]

        def kill() -> None:
            handle, job.value = job.value, None
            if handle:
                kernel32.CloseHandle(wintypes.HANDLE(handle))

        return kill

else:
    from truewheel.util import watchdog

    def adopt(process: "subprocess.Popen[bytes]") -> Callable[[], None]:
        """Have the watchdog guard the session that `process` leads, and return a function that kills that session."""
        _tell_watchdog(process.pid)

        def kill() -> None:
            with suppress(OSError):
                watchdog.kill_sessions([process.pid])
            _tell_watchdog(-process.pid)

        return kill

    def _tell_watchdog(number: int) -> None:
        with suppress(OSError):  # Without it, only a signal that cannot be caught leaves processes behind.
            if pipe := _watchdog(os.getpid()).stdin:
                pipe.write(b"%d\n" % number)

    @cache
    def _watchdog(owner: int) -> "subprocess.Popen[bytes]":
        """Start the watchdog of the process `owner`, in a session that signals meant for that one do not reach."""
        return subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__],
            env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
            cwd="/",
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
