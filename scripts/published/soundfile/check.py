"""Builds soundfile over its published wheel too, and sees which libsndfile each result loads."""

import subprocess
import sys

# soundfile falls back on the system's library without a word, and this machine has one.
LOADS_ITS_OWN = """
import soundfile, sys
mapped = {line.split()[-1] for line in open("/proc/self/maps") if "libsndfile" in line or "libFLAC" in line}
assert mapped and all(path.startswith(sys.prefix) for path in mapped), mapped
print("libsndfile", soundfile.__libsndfile_version__, "from", *sorted(mapped))
"""


def check(*, wheels, project, work, inputs, truewheel):
    truewheel("build", "--sdk", inputs["wheel"], "-o", work / "from-wheel")
    (rebuilt,) = work.glob("from-wheel/*.whl")
    subprocess.run([sys.executable, "-m", "venv", work / "env"], check=True)
    python = work / "env/bin/python"
    for wheel in (*wheels, rebuilt):
        truewheel("check", "--strict", wheel)
        subprocess.run([python, "-m", "pip", "install", "--quiet", wheel], check=True)
        subprocess.run([python, "-I", "-c", LOADS_ITS_OWN], check=True)
        subprocess.run([python, "-m", "pip", "uninstall", "--quiet", "--yes", "soundfile"], check=True)
