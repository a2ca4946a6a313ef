"""No process outlives the command that started it, however truewheel ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import pe
from support.compiled_project import write
from support.rigs import REPOSITORY, tool
from truewheel.util import processes

# Like a compiler under ninja, each sleeper is in a process group of its own. The second has its own session too.
NINJA = """
rule compile
  command = echo $$$$ > {folder}/$out.tmp && mv {folder}/$out.tmp {folder}/$out && exec sleep 600
rule detach
  command = setsid -w sh -c 'echo $$$$ > {folder}/$out.tmp && mv {folder}/$out.tmp {folder}/$out && exec sleep 600'
build one.pid: compile
build two.pid: detach
"""


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGKILL"])
def test_a_signal_during_a_compile_ends_the_compilers(name, tmp_path):
    recipe = f'[tool.truewheel.deps.slow]\npath = "slow"\ncommands = ["{tool("ninja")} -j2"]\n'
    write(".", {"pyproject.toml": recipe, "slow/build.ninja": NINJA.format(folder=tmp_path)})
    build = subprocess.Popen(["env", "--default-signal", sys.executable, "-m", "truewheel", "env", "-q"])
    eventually(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    pids = [int(file.read_text()) for file in tmp_path.glob("*.pid")]
    assert all(map(is_running, pids))
    build.send_signal(getattr(signal, name))
    assert build.wait() == (-signal.SIGKILL if name == "SIGKILL" else 130)
    eventually(lambda: not any(map(is_running, pids)))


def test_what_a_finished_command_left_running_is_ended(tmp_path):
    result = processes.run("sleep 600 & echo $!", env=os.environ, cwd=tmp_path)
    assert result.status == 0
    eventually(lambda: not is_running(int(result.output)))


def test_on_windows_killing_a_command_ends_its_grandchildren_too(tmp_path):
    # The grandchild holds a file open, which Windows will not delete while it lives.
    child = "import subprocess, sys; subprocess.run([sys.executable, 'grandchild.py'])"
    write(
        tmp_path,
        {"grandchild.py": "import time; file = open('held', 'w'); print('ready', flush=True); time.sleep(600)"},
    )
    code = f"""
import os, sys, time
sys.path.insert(0, {str(REPOSITORY / "src")!r})
from truewheel.util import processes
command = [sys.executable, "-c", {child!r}]
scope = processes.Scope()
result = processes.run(command, env=os.environ, cwd=".", on_output=scope.__exit__, scope=scope)
assert "ready" in result.output, result
for _ in range(600):
    try:
        os.remove("held")
        print("ended")
        break
    except PermissionError:
        time.sleep(0.1)
"""
    assert pe.python(code, tmp_path).stdout.split() == ["ended"]
