"""Kills, interrupts and starves the commands at many points. Nothing may be lost, and the next run must succeed."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.elf import ElfWorkshop
from support.indexes import mock_index
from support.rigs import REPOSITORY, run
from support.workshop import cli

# Runs the real command, and strikes at the Nth thing that it does to a file, a process or a socket.
SABOTEUR = """
import errno, os, signal, sys
fault, left = sys.argv.pop(1), int(sys.argv.pop(1))
EVENTS = {"open", "os.rename", "os.mkdir", "subprocess.Popen", "http.client.send"}
def strike(event, arguments):
    global left
    is_ours = event in EVENTS and (event != "open" or str(arguments[0]).startswith((os.getcwd(), "out", "dist")))
    if is_ours and (not fault.startswith("E") or event != "http.client.send"):
        left -= 1
        if left == 0:
            print("struck", file=sys.stderr, flush=True)
            if fault.startswith("E"):
                raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)))
            os.kill(os.getpid(), getattr(signal, fault))
sys.addaudithook(strike)
import truewheel.cli
truewheel.cli.run()
"""
FAULTS = ["SIGKILL", "SIGINT", "ENOSPC", "EACCES"]


def snapshot(folder):
    """Return the bytes of every file under `folder`, by path."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def sabotage(fault, arguments, step=1):
    """Run the command with the fault at a later point each time, and yield after each run, until one is untouched."""
    for point in range(1, 1000, step):
        result = run(sys.executable, "-c", SABOTEUR, fault, point, *arguments, check=False, env={"TMPDIR": Path.cwd()})
        if "struck" not in result.stderr:
            assert result.returncode == 0 and point > 3, result.stderr
            return
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode in {"SIGKILL": [-9], "SIGINT": [130]}.get(fault, [0, 1, 2]), result.stderr
        assert result.returncode not in (1, 2) or "hint:" in result.stderr
        yield


def assert_only_whole_wheels(fault):
    for path in Path("out").glob("*"):
        assert (path.suffix == ".partial" and fault == "SIGKILL") or truewheel.check(path).ok


@pytest.mark.parametrize("fault", FAULTS)
def test_repair(elf, simple, fault):
    before = snapshot(simple.parent) | snapshot(elf.libs)
    for _ in sabotage(fault, ["repair", simple, "-L", elf.libs, "-w", "out"]):
        assert snapshot(simple.parent) | snapshot(elf.libs) == before
        assert_only_whole_wheels(fault)


@pytest.mark.parametrize("fault", FAULTS)
def test_build(elf, index, fault):
    project = shutil.copytree(REPOSITORY / "examples/facesdk", elf.root / "project")
    library = elf.library(
        "x", (project / "sdk/facesdk.c").read_text(), '-DFACESDK_VERSION="1.4.0"', file="libFaceSDK.so"
    )
    before = snapshot(project)
    for _ in sabotage(
        fault, ["build", project, "--sdk", library, "--no-isolation", "-o", "out"], step=13 + FAULTS.index(fault)
    ):
        assert snapshot(project) == before
        assert_only_whole_wheels(fault)


@pytest.mark.parametrize("fault", FAULTS)
def test_publish(fault):
    files = {
        path.name: path.read_bytes() for path in (wheels.pack("dist", {"a.py": ""}, f"py{n}-none-any") for n in (2, 3))
    }
    with mock_index() as index:
        arguments = ["publish", "dist", "--repository-url", index.url, "-p", "x"]
        for _ in sabotage(fault, arguments):
            assert index.files.items() <= files.items()
            assert cli(*arguments).status == 0 and index.files == files
            index.files = {}


def test_a_folder_that_cannot_be_written_to(elf, simple):
    Path("out").mkdir()
    read_only = ("bwrap", "--bind", "/", "/", "--dev", "/dev", "--ro-bind", elf.root / "out", elf.root / "out")
    result = run(
        *read_only, sys.executable, "-m", "truewheel", "repair", simple, "-L", elf.libs, "-w", "out", check=False
    )
    assert result.returncode == 1 and "Read-only file system\n  hint:" in result.stderr


def test_several_at_once_into_one_folder(elf, simple):
    command = [sys.executable, "-m", "truewheel", "repair", "-q", str(simple), "-L", str(elf.libs), "-w", "out"]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(4)]] == [0] * 4
    assert [path.read_bytes() for path in Path("out").iterdir()] == [elf.repair(simple).read_bytes()]


@pytest.mark.parametrize(("redirect", "status"), [(">&-", 0), ("2>&-", 0), ("<&- >&- 2>&-", 0), (">/dev/full", 1)])
@pytest.mark.parametrize("command", ["--version", "check dist", "check --json dist"])
def test_standard_streams_that_are_closed_or_full(command, redirect, status):
    wheels.pack("dist", {"a.py": ""}, "py3-none-any")
    result = run("sh", "-c", f'exec "$0" -m truewheel {command} {redirect}', sys.executable, check=False)
    assert result.returncode == status and "Traceback" not in result.stderr


# Runs a repair, and changes a file just as the writing starts, or just as a library is about to be edited.
MEDDLER = """
import os, sys, truewheel.cli
from truewheel.commands import repair
from truewheel.commands.repair import content
from truewheel.wheel import codec
path, change, when, codec.WHOLE_FILE_BYTES = *(sys.argv.pop(1) for _ in range(3)), int(sys.argv.pop(1))
def meddle():
    with open(path, "r+b") as file:
        file.truncate(10) if change == "truncate" else (file.seek(200), file.write(b"changed"))
write_wheel, read_unchanged = repair.write_wheel, content.read_unchanged
if when == "before":
    repair.write_wheel = lambda *arguments: (meddle(), write_wheel(*arguments))[1]
else:
    content.read_unchanged = lambda *arguments: (read_unchanged(*arguments), meddle())[0]
truewheel.cli.run()
"""


def meddled_repair(elf, wheel, path, change, when, whole_file_bytes):
    os.utime(path, (0, 0))  # So that the change shows on a file system with a coarse clock.
    arguments = (path, change, when, whole_file_bytes, "repair", wheel, "-L", elf.libs, "-w", "out")
    return run(sys.executable, "-c", MEDDLER, *arguments, check=False)


@pytest.mark.parametrize("whole_file_bytes", [1 << 20, 1])
@pytest.mark.parametrize("change", ["truncate", "overwrite"])
@pytest.mark.parametrize("victim", ["wheel", "library"])
def test_an_input_that_changes_during_a_repair(elf, victim, change, whole_file_bytes):
    library = elf.library()
    wheel = elf.pack({"pkg/a.bin": bytes(1000), "pkg/_ext.so": elf.extension()}, method=zipfile.ZIP_STORED)
    path = wheel if victim == "wheel" else library
    result = meddled_repair(elf, wheel, path, change, "before", whole_file_bytes)
    assert result.returncode == 1 and f"{path}: changed while it was being read" in result.stderr
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("whole_file_bytes", [1 << 20, 1])
@pytest.mark.parametrize("change", ["truncate", "overwrite"])
def test_a_library_that_changes_once_it_has_been_read_does_no_harm(elf, simple, change, whole_file_bytes):
    result = meddled_repair(elf, simple, elf.libs / "libdep.so", change, "after", whole_file_bytes)
    assert result.returncode == 0, result.stderr
    assert elf.value(*Path("out").iterdir()) == 42


def test_ctrl_c_ends_the_programs_that_were_started(elf, index):
    code = f"import os, time; open('{elf.root}/pid', 'w').write(str(os.getpid()))"
    code += "; os.kill(os.getppid(), 2); time.sleep(600)"
    result = run(sys.executable, "-m", "truewheel", "verify", elf.pack({"pkg.py": code}, "py3-none-any"), check=False)
    assert (result.returncode, result.stderr) == (128 + signal.SIGINT, "")
    assert not Path("/proc", Path("pid").read_text()).exists()


@pytest.mark.parametrize("excess", ["members", "size", "ratio", "lie"])
def test_past_the_limits_under_a_memory_cap(elf, simple, excess):
    with zipfile.ZipFile(simple, "a", zipfile.ZIP_DEFLATED) as archive:
        if excess == "members":
            for number in range(250_001):
                archive.writestr(zipfile.ZipInfo(str(number)), b"")
        else:
            archive.writestr("pkg/zeros", bytes(100 << 20))
            # What the directory says is all that counts, since nothing is inflated past it.
            archive.filelist[-1].file_size = {"size": 65 << 30, "ratio": 5 << 30, "lie": 10}[excess]
    result = run("prlimit", "--data=1000000000", sys.executable, "-m", "truewheel", "repair", simple, check=False)
    assert result.returncode == 1 and ("is damaged" if excess == "lie" else "past truewheel's limits") in result.stderr


def test_table_counts_and_graph_depth(elf, monkeypatch):
    data = bytearray(elf.extension(calls=[]).read_bytes())
    sections = struct.unpack_from("<Q", data, 40)[0]
    dynsym = next(at for at in range(sections, len(data), 64) if data[at + 4] == 11)
    struct.pack_into("<Q", data, dynsym + 32, 24 * 5_000_000)
    assert "5,000,000 symbols, past the limit" in elf.refusal(elf.wheel(bytes(data)))
    monkeypatch.setattr("truewheel.util.limits.GRAPH_DEPTH", 2)
    elf.library("b"), elf.library("a", calls=["b"])
    assert "nest deeper than 2" in elf.refusal(elf.wheel(elf.extension(calls=["a"])))


def test_spaces_and_other_scripts_in_paths(tmp_path):
    shop = ElfWorkshop(tmp_path / "my wheels [é] 车")
    shop.library()
    assert (
        shop.value(shop.repair(shop.wheel(shop.extension(), {"pkg/a b/车.so": shop.library("x", calls=["dep"])}))) == 42
    )
