"""The seal hides the build machine from a wheel, and `verify` says so when it cannot."""

import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import truewheel
from support import sources, wheels
from support.checking import verify
from support.rigs import REPOSITORY, run, tool
from support.workshop import cli

pytestmark = pytest.mark.usefixtures("index")


def pure(elf, code, files=None, **options):
    return elf.pack({"pkg/__init__.py": code, **(files or {})}, "py3-none-any", **options)


def reading_from_c(elf, path):
    """A wheel whose native code needs a file, and whose error does not say which."""
    code = f'#include <stdio.h>\nint has_model(void) {{ return !!fopen("{path}", "r"); }}'
    init = "import ctypes; assert ctypes.CDLL(__path__[0] + '/libsdk.so').has_model()"
    return elf.pack({"pkg/__init__.py": init, "pkg/libsdk.so": elf.library("sdk", code)})


@pytest.fixture
def model(elf):
    path = elf.output("model.bin", elf.build / "data")
    path.write_text("weights")
    return path


def test_a_data_file_in_the_build_folder_is_named(elf, model):
    wheel = reading_from_c(elf, model)
    assert f"pkg: wants {model} from this machine" in verify(wheel, status="failed")
    output = verify(wheel, "--unsealed", status="verified")
    assert "not sealed" in output and "the seal is switched off" in output


def test_the_seal_can_be_switched_off_in_the_configuration(elf, model):
    Path("pyproject.toml").write_text("[tool.truewheel]\nseal = false\n")
    verify(reading_from_c(elf, model), status="verified")
    Path("pyproject.toml").write_text('[tool.truewheel]\nseal = "no"\n')
    assert "expected `true` or `false`" in cli("verify", reading_from_c(elf, model)).err


def test_a_program_of_the_build_machine(elf):
    output = verify(pure(elf, "import subprocess; subprocess.run(['gcc', '--version'], check=True)"), status="failed")
    assert "pkg: wants /usr/bin/" in output and "gcc" in output


def test_what_every_linux_has_is_there(elf):
    code = """
import ctypes.util, getpass, multiprocessing, os, pathlib, socket, ssl, subprocess, sys, tempfile, zoneinfo
assert subprocess.check_output("uname -s | cut -c1", shell=True) == b"L\\n"
subprocess.run([sys.executable, "-c", "import sqlite3"], check=True)
assert getpass.getuser() and socket.gethostbyname("localhost") and os.cpu_count()
assert ctypes.util.find_library("m") == "libm.so.6" and not ctypes.util.find_library("lzma")
(pathlib.Path.home() / ".written-in-the-seal").touch()
tempfile.mkstemp(), multiprocessing.Lock(), zoneinfo.ZoneInfo("Asia/Tokyo")
"""
    assert ", sealed" in verify(pure(elf, code), status="verified")
    assert not (Path.home() / ".written-in-the-seal").exists()


@pytest.mark.parametrize(("name", "status"), [("libz.so", "failed"), ("libz.so.1", "verified")])
def test_a_system_library_has_only_its_run_time_name(elf, name, status):
    output = verify(pure(elf, f"import ctypes; ctypes.CDLL('{name}')"), status=status)
    assert ("Only a development package has that name. Open `libz.so.1`" in output) == (status == "failed")


def test_without_the_seal_a_development_name_is_a_warning(elf):
    output = verify(
        pure(elf, "import ctypes; ctypes.CDLL('libstdc++.so.6'), ctypes.CDLL('libX11.so')"),
        "--unsealed",
        status="verified",
    )
    assert "libX11.so: was opened by a name that only a development package" in output
    assert output.count("warning") == 1


def test_an_optional_library_that_only_this_machine_has_is_simply_not_found(elf):
    code = f"import ctypes\ntry: ctypes.CDLL('{elf.library()}')\nexcept OSError: pass"
    verify(pure(elf, code), status="verified")


def closing_a_plugin(elf):
    plugin = elf.library("plugin")
    code = f'#include <dlfcn.h>\nint use(void) {{ void *h = dlopen("{plugin}", 2); return h && !dlclose(h); }}'
    return {"pkg/libsdk.so": elf.library("sdk", code)}, "import ctypes; sdk = ctypes.CDLL(__path__[0] + '/libsdk.so')"


def test_a_plugin_that_is_closed_again(elf):
    files, init = closing_a_plugin(elf)
    wheel = elf.pack({"pkg/__init__.py": f"{init}; assert sdk.use()", **files})
    for options in ([], ["--unsealed"]):
        assert "libplugin.so: was loaded at run time by pkg/libsdk.so" in verify(wheel, *options, status="failed")


@pytest.mark.parametrize(
    "test",
    [
        "python -c 'import pkg; pkg.sdk.use()'",
        "python -c 'import os, pkg; os.fork() or os._exit(pkg.sdk.use()); os.wait()'",
        "sh -c \"python -c 'import os, pkg; pkg.sdk.use(); os._exit(0)'\"",
    ],
    ids=["closed again", "in a forked worker", "with no orderly exit"],
)
def test_the_tests_are_watched_in_every_process(elf, test):
    files, init = closing_a_plugin(elf)
    wheel = elf.pack({"pkg/__init__.py": init, **files})
    assert "libplugin.so: was loaded at run time" in verify(wheel, "--test", test, status="failed")


def test_the_tests_have_this_machines_tools_whose_libraries_do_not_count(elf, model):
    test = f"gcc --version && git --version && python -c 'import pkg; open(\"{model}\")'"
    assert "tests     passed" in verify(pure(elf, ""), "--test", test, status="verified")


def test_an_external_is_found_where_only_the_wheel_knows(elf):
    elf.library("leaf")
    driver = elf.library("driver", None, f"-Wl,-rpath,{elf.libs}", calls=["leaf"])
    wheel = pure(elf, f"import ctypes; ctypes.CDLL('{driver}')")
    output = verify(wheel, "--external", "libdriver.so", status="verified")
    assert "libleaf.so (external)" in output and ", sealed" in output


def test_a_file_that_may_be_an_externals_own_is_no_error(elf, model):
    driver = elf.library("driver", f'#include <stdio.h>\nint ready(void) {{ return !!fopen("{model}", "r"); }}')
    wheel = pure(elf, f"import ctypes; assert ctypes.CDLL('{driver}').ready()")
    assert str(model) in verify(wheel, "--external", "libdriver.so", status="not verified")


def test_a_library_that_the_wheel_writes_for_itself(elf):
    code = "import ctypes, shutil; ctypes.CDLL(shutil.copy(__path__[0] + '/libdep.so', '/tmp/copied-in-the-seal.so'))"
    verify(elf.pack({"pkg/__init__.py": code, "pkg/libdep.so": elf.library()}), status="verified")


def test_a_host_without_namespaces_watches_and_says_so(elf, model):
    elf.library()
    forbid = (tool("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--cap-drop", "ALL")
    wheels_ = reading_from_c(elf, model), elf.wheel(elf.extension(f"-Wl,-rpath,{elf.libs}"))
    output = run(*forbid, sys.executable, "-m", "truewheel", "verify", "--json", *wheels_, check=False).stdout
    (reads_a_file,), (loads_a_library,) = (result["runs"] for result in json.loads(output))
    assert (reads_a_file["status"], reads_a_file["sealed"]) == ("verified", False)
    assert "allows no namespaces" in reads_a_file["not_examined"][0]["why"]
    assert loads_a_library["status"] == "failed"


def test_the_seal_needs_no_root(elf):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, user = Path(name), {}
        folder.chmod(0o777)
        (folder / "model.bin").touch()
        code = "import os; assert os.getuid() != 0"
        good = wheels.pack(folder / "good", {"pkg/__init__.py": code}, "py3-none-any")
        bad = wheels.pack(folder / "bad", {"pkg/__init__.py": f"open('{folder}/model.bin')"}, "py3-none-any")
        python, variables = (
            sys.executable,
            {"HOME": folder, "UV_CONFIG_FILE": os.devnull, "UV_CACHE_DIR": folder / "cache"},
        )
        if os.geteuid() == 0:  # Root's Python and checkout may be in a folder that nobody else can enter.
            shutil.copytree(REPOSITORY / "src", folder / "src")
            for package in ("packaging", "platformdirs", "filelock"):
                shutil.copytree(Path(__import__(package).__file__).parent, folder / "src" / package)
            shutil.copy(tool("uv"), folder)
            python, user = "/usr/bin/python3", {"user": 65534, "group": 65534, "extra_groups": []}
            variables |= {"PYTHONPATH": folder / "src", "PATH": f"{folder}:/usr/bin:/bin"}
        done = run(
            python, "-m", "truewheel", "verify", "--json", good, bad, check=False, env=variables, cwd=folder, **user
        )
    assert json.loads(done.stdout), done.stderr
    runs = [result["runs"][0] for result in json.loads(done.stdout)]
    assert [(one["status"], one["sealed"]) for one in runs] == [("verified", True), ("failed", True)]


def test_two_threads_verify_at_once(elf):
    quick, slow = pure(elf, ""), pure(elf, "import time; time.sleep(3)")
    with ThreadPoolExecutor(2) as pool:
        assert [result.ok for result in pool.map(truewheel.verify, [slow, quick])] == [True, True]


def test_the_result_says_what_was_proved(elf):
    wheel = elf.wheel(elf.extension(code=sources.extension("7", ""), calls=[]), tag="cp310-abi3-manylinux2014_x86_64")
    (result,) = cli("verify", wheel, "--json").json
    (proved,) = result["runs"]
    assert proved["glibc"] == run("getconf", "GNU_LIBC_VERSION").stdout.split()[1]
    assert proved["python_version"] == sys.version.split()[0]
    levels = [line for line in run("/lib64/ld-linux-x86-64.so.2", "--help").stdout.splitlines() if "x86-64-v" in line]
    assert proved["cpu"] == next(line.split()[0] for line in levels if "supported" in line)
    assert (proved["sealed"], proved["oldest"]) == (True, False)
    assert proved["not_examined"] == [{"what": "glibc 2.17 and an old CPU", "why": "`--oldest` does that"}]
    assert "sealed; 1 thing not examined\n" in verify(wheel, status="verified")
