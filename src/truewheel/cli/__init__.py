"""The `truewheel` command. This module imports almost nothing, so that `--version` is instant."""

import os
import sys

from truewheel._version import __version__


def run() -> None:
    """Run the command that `sys.argv` names, and end the process with its exit status."""
    if sys.argv[1:] in (["--version"], ["-V"]):
        print(f"truewheel {__version__}")
        return
    try:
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
        from truewheel.cli.main import main

        status = main(sys.argv[1:])
        sys.stdout.flush()
        sys.stderr.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    # Everything is cleaned up by now. A normal exit would wait for abandoned compression jobs.
    os._exit(status)
