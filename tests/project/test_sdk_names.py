"""Where a wrapped library ships and under what name, and how it reports its version."""

import shutil
import sys
from pathlib import Path

import pytest

from support import wheels
from support.rigs import rig, run
from support.sdk_project import build, configure, refusal
from truewheel import loader

pytestmark = pytest.mark.usefixtures("index")

PROJECT = """[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "one"
version = "1.4.0"
[tool.setuptools]
py-modules = ["one", "_truewheel_loader"]
[tool.truewheel.library.FaceSDK]
"""
BY_SYSTEM = """into = "_one_data"
file = { linux = "face_{arch}.so", macos = "face_{os}_{arch}.dylib" }
arch-names = { amd64 = "x86_64", macos = { aarch64 = "apple" } }
os-names = { macos = "osx" }
"""
FILLS_A_STRUCT = """struct version { unsigned char major; int minor; short patch; char notes[300]; };
long face_version(struct version *v) { *v = (struct version){1, %d, 0, "x"}; return 0; }
"""


@pytest.fixture
def module(tmp_path):
    """Writes a project that is one module, from its library's table and its code."""

    def write(table, code):
        (root := tmp_path / "one").mkdir()
        (root / "pyproject.toml").write_text(PROJECT + table)
        (root / "one.py").write_text(code)
        return root

    return write


def files(wheel):
    return sorted(name for name in wheels.members(wheel) if ".dist-info/" not in name)


def test_names_by_system_in_a_package_that_holds_only_the_library(module, sdks):
    code = "import _one_data, ctypes, os\nctypes.CDLL(os.path.dirname(_one_data.__file__) + '/face_x86_64.so')"
    built = build(module(BY_SYSTEM, code), "--sdk", sdks / "cpu")
    shipped = [name for wheel in built for name in files(wheel) if not name.endswith((".py", ".truewheel"))]
    names = ["face_osx_apple.dylib", "face_osx_x86_64.dylib", "face_x86_64.so", "face_arm64.so", "FaceSDK.dll"]
    assert shipped == [f"_one_data/{name}" for name in names]


def test_the_top_level_gets_the_library_alone_and_no_stale_one(module, linux_sdk):
    project = module('into = "."\nfile = "f_{arch}.so"', "import ctypes; ctypes.CDLL(__file__[:-6] + 'f_x64.so')")
    assert files(*build(project, "--sdk", linux_sdk)) == ["f_x64.so", "one.py"]


@pytest.mark.parametrize(
    ("table", "arguments", "shipped"),
    [
        ('into = "."\nfile = "f_{arch}.so"', "'.'", "f_x64.so"),
        (
            'into = "d/{os}-{arch}"\nfile.linux = "{arch}.so"\nos-names.linux = "gnu"\n'
            'arch-names = { x64 = "no", linux = { x86_64 = "64" } }',
            "'d/{os}-{arch}', file={'linux': '{arch}.so'}, os_names={'linux': 'gnu'}, "
            "arch_names={'x64': 'no', 'linux': {'x86_64': '64'}}",
            "d/gnu-64/64.so",
        ),
    ],
)
def test_the_loader_follows_the_names(module, linux_sdk, tmp_path, table, arguments, shipped):
    project = module(table, f"from _truewheel_loader import load\nprint(load('FaceSDK', {arguments})[1])")
    shutil.copy(loader.__file__, project / "_truewheel_loader.py")
    site = wheels.install(*build(project, "--sdk", linux_sdk, "--local"), tmp_path / "site")
    for python in (sys.executable, rig("python-3.7") / "bin/python"):
        assert run(python, "-c", "import one", cwd=site).stdout.strip() == str(site / shipped)


def test_an_sdk_may_use_the_shipped_name(module, linux_sdk, elf):
    Path("named").mkdir()
    shutil.copy(linux_sdk / "lib/libFaceSDK.so", "named/face_x86_64.so")
    shutil.copy(elf.library(), "named/face_plugin.so")
    (wheel,) = build(module(BY_SYSTEM, "import _one_data"), "--sdk", "named", "--local")
    assert wheels.read(wheel, "face_x86_64.so") == Path("named/face_x86_64.so").read_bytes()


def test_one_name_is_not_taken_for_another_systems_library(module, sdks):
    project = module('into = "."\nfile = "face.so"', "")
    assert "file.windows =" in refusal(project, "--sdk", sdks / "cpu/windows-x64")


@pytest.mark.parametrize(("into", "code"), [("_one_dtaa", "import _one_data"), ("one/libs", "'one'")])
def test_a_package_that_the_code_cannot_mean(module, linux_sdk, into, code):
    assert "has no such package" in refusal(module(f'into = "{into}"', code), "--sdk", linux_sdk)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('file = "lib/{arch}.so"', "is not a file's name"),
        ('file = "{cpu}.so"', "is not a file's name"),
        ('file = { mac = "a.dylib" }', "Did you mean 'macos'?"),
        ('arch-names = { arch64 = "a" }', "Did you mean 'aarch64'?"),
        ('arch-names = { amd64 = "a", x64 = "b" }', "are the same architecture"),
        ('arch-names = { windows = { x64 = "../a" } }', "cannot be part of a file's name"),
        ("os-names = { linux = 1 }", "expected a string"),
        ('version-struct = ["int"]', "no function is named"),
        ('version-struct = ["major"]', "is not a type of whole number"),
    ],
)
def test_wrong_keys(module, line, cause):
    assert cause in refusal(module(f'into = "."\n{line}', ""), "--sdk", ".", status=2)


def test_a_version_function_that_fills_a_struct(project, elf, tmp_path):
    fields = '["uint8", "int", "short"]'
    configure(project, "version-function =", f"version-struct = {fields}\nversion-function =")
    configure(project, "test =", "# ")
    wrapper = project / "src/facesdk/__init__.py"
    wrapper.write_text(wrapper.read_text().replace("version_function=", f"version_struct={fields}, version_function="))
    other = elf.library("other", FILLS_A_STRUCT % 300)
    assert "reports 1.300.0 from face_version()" in refusal(project, "--sdk", other)
    site = wheels.install(*build(project, "--sdk", elf.library("same", FILLS_A_STRUCT % 4)), tmp_path / "site")
    result = run(sys.executable, "-c", "import facesdk", cwd=site, env={"FACESDK_LIBRARY_PATH": other}, check=False)
    assert "is version 1.300.0, but this package was built for 1.4.0" in result.stderr
