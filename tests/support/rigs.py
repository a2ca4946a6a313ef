"""Finds the compilers, loaders and judges that scripts/install-rigs provides."""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
RIGS = Path(os.environ.get("TRUEWHEEL_RIGS") or _CACHE / "truewheel-rigs")


def missing(what):
    message = f"{what} is not installed; run scripts/install-rigs"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def tool(name):
    folders = [os.path.dirname(sys.executable), os.environ["PATH"], *sorted(glob.glob("/usr/lib/llvm-*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(name)


def rig(name):
    return RIGS / name if (RIGS / name / ".installed").exists() else missing(f"the {name} rig")


def old_desktop_folder():
    return rig("centos7-desktop") / "x86_64-conda-linux-gnu/sysroot/usr/lib64"


def old_desktop_libraries():
    """CentOS 7's builds of the policies' libraries that have no symbol versions. They are as old as AlmaLinux 8's."""
    names = "X11.so.6 Xext.so.6 Xrender.so.1 ICE.so.6 SM.so.6 expat.so.1"
    names += " glib-2.0.so.0 gobject-2.0.so.0 gthread-2.0.so.0"
    return [old_desktop_folder() / f"lib{name}" for name in names.split()]


def run(*command, check=True, env=None, **options):
    """Run a program. `env` adds to an environment that has no library search variables."""
    program, *arguments = map(str, command)
    hidden = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    environment |= {key: str(value) for key, value in (env or {}).items()}
    result = subprocess.run(
        [program if os.sep in program else tool(program), *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=environment,
        timeout=600,
        **options,
    )
    assert not check or result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def read_until_closed(reader):
    """Return all that is written to a pseudo-terminal. One read gives only what its small buffer holds."""
    seen = b""
    with contextlib.suppress(OSError):  # Linux ends with EIO.
        while piece := os.read(reader, 1 << 16):
            seen += piece
    os.close(reader)
    return seen
