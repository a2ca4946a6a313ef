"""Systems whose processes cannot be had here: the reports are made up, and the files are real."""

import sys

import pytest

from truewheel.binary.image import Need
from truewheel.commands.verify import installing
from truewheel.commands.verify.clean_env import prepare_clean_env
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.origins import Origins
from truewheel.commands.verify.reports import Raised, Report
from truewheel.commands.verify.runtime import Runtime
from truewheel.graph import Link
from truewheel.platforms.choose import platform_of
from truewheel.platforms.host import machine_of
from truewheel.platforms.system import PythonHost
from truewheel.util import processes
from truewheel.wheel.wheelfile import open_wheel


def origins_for(workshop, host, own):
    machine = machine_of(host, "python")
    standard = (str(workshop.root / "python/lib-dynload"),)
    interpreter = Interpreter("cpython", (3, 12, 0), "cp312", machine, str(workshop.root / "python"), standard)
    with open_wheel(workshop.pack({"pkg/__init__.py": ""}, "py3-none-any")) as wheel:
        return Origins(platform_of(machine, wheel), interpreter, workshop.root / "env", own, ())


def judge(workshop, host, libraries, own=()):
    origins = origins_for(workshop, host, dict.fromkeys(own, ()))
    loaded, _ = origins.judge([Report(libraries=list(map(str, libraries)))])
    return {library.path: library.origin for library in loaded}


def test_python_and_the_wheel_each_have_a_library_of_one_name(mac):
    built = mac.library("crypto")
    module = mac.extension(calls=["crypto"])
    paths = [
        mac.root / name for name in ("python/lib-dynload/_ssl.so", "python/libcrypto.dylib", "env/libcrypto.dylib")
    ]
    for path, source in zip(paths, (module, built, built), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.read_bytes())
    host = PythonHost("macosx-11.0-arm64", "arm64", True, (14, 0))
    assert [judge(mac, host, paths, own=paths[2:])[str(path)] for path in paths] == [
        "interpreter",
        "interpreter",
        "wheel",
    ]
    assert judge(mac, host, paths[1:], own=paths[2:])[str(paths[1])] == "outside"


def test_what_windows_injects_is_not_the_wheels(win):
    defender = r"C:\ProgramData\Microsoft\Windows Defender\Platform\4.18.2\MpOav.dll"
    found = judge(win, PythonHost("win-amd64", "", True, ()), [defender, r"C:\ProgramData\Vendor\sdk.dll"])
    assert list(found.values()) == ["system", "outside"]


@pytest.mark.parametrize(("failures", "severity"), [([True], "warning"), ([False], "error"), ([True, False], "error")])
def test_what_a_failed_load_leaves_behind_is_only_a_warning(win, failures, severity):
    own = {win.root / "env/pkg/bin/sdk.dll": [Link(Need("kernel32.dll"), "amd64", "system")]}
    raised = Raised("OSError: [WinError 126] Module not found", "", "", ())
    reports = [Report(libraries=["C:/vendor/SDK.dll"], raised=raised if failed else None) for failed in failures]
    _, (finding,) = origins_for(win, PythonHost("win-amd64", "", True, ()), own).judge(reports)
    assert finding.severity == severity and finding.hint.startswith("The wheel has")


@pytest.mark.parametrize(("macos", "is_installed"), [((14, 0), True), ((13, 0), False)])
def test_under_a_runner_the_installer_is_told_the_real_macos(mac, index, macos, is_installed):
    wheel = mac.pack({"pkg/__init__.py": ""}, "py3-none-macosx_14_0_x86_64")
    clean_env = prepare_clean_env(mac.root, Runtime(sys.executable, ("arch", "-x86_64")), processes.Scope())
    assert clean_env.variables["SYSTEM_VERSION_COMPAT"] == "0"  # Or an old Python is told that this is 10.16.
    machine = machine_of(PythonHost("macosx-10.9-universal2", "x86_64", True, macos), "python")
    (clean_env.venv / "lib/python3.12/site-packages").mkdir(parents=True)
    installing.install(clean_env, Interpreter("cpython", (3, 12, 0), "cp312", machine), [str(wheel)])
    assert (machine.site_in(clean_env.venv) / "pkg").exists() == is_installed
