"""The `truewheel` command. This module imports almost nothing, so that `--version` is instant."""

import os
import sys

from truewheel._version import __version__


def run() -> None:
    """Run the command that `sys.argv` names, and end the process with its exit status."""
    _open_closed_streams()
    try:
        if sys.argv[1:] in (["--version"], ["-V"]):
            print(f"truewheel {__version__}")
            status = 0
        else:
            _prepare_process()
            from truewheel.cli.main import main

            status = main(sys.argv[1:])
        sys.stdout.flush()
        sys.stderr.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except OSError:  # `main` reports every other one, so the output itself cannot be written, as on a full disk.
        status = 1
    # Everything is cleaned up by now. A normal exit would wait for abandoned compression jobs.
    os._exit(status)


def _open_closed_streams() -> None:
    """Put the null device in the place of each standard stream that the caller closed.

    Otherwise the next file to be opened would take its descriptor, and get whatever a child process prints.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode, encoding="utf-8", errors="replace")  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _prepare_process() -> None:
    """Tune the interpreter for one short run, and make the signals that end it clean up first."""
    import gc
    import signal

    # A run is short and makes few cycles. Collecting would only walk the imported modules again and again.
    gc.set_threshold(100_000)
    # A thread that is back from compressing waits this long for the interpreter. The default idles a core.
    sys.setswitchinterval(0.0005)
    # Clean up as for Ctrl-C. A signal that is ignored, as under nohup, stays so.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
