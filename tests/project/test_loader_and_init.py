import shutil
import sys
from pathlib import Path

import pytest

from support import elf as tools
from support.rigs import REPOSITORY, rig, run
from truewheel import loader

VERSIONED = 'const char *version(void) { return "%s"; }'


@pytest.fixture
def load(elf, tmp_path):
    """Loads in a child process, from a package whose bundled library is version 1.2.3."""
    folder = tmp_path / "pkg/libs/linux/x64"
    elf.library("Sdk", VERSIONED % "Sdk v1.2.3", folder=folder)
    (folder / "Sdk.demo.truewheel").write_text("version=1.2.3\nfrom-a-later-release=x\n")
    shutil.copy(loader.__file__, tmp_path / "pkg/_loader.py")
    code = 'from pkg._loader import load; print(load("Sdk", "pkg/libs/{os}/{arch}", version_function="version")[1])'

    def attempt(override="", python=(sys.executable,)):
        result = run(*python, "-c", code, env={"SDK_LIBRARY_PATH": override}, check=False)
        assert result.returncode in (0, 1)
        return (result.stdout or result.stderr).splitlines()[-1]

    return attempt


def test_the_bundled_library_and_the_override(load, elf, tmp_path):
    assert load() == load(python=[rig("python-3.7") / "bin/python"]) == str(tmp_path / "pkg/libs/linux/x64/libSdk.so")
    other = elf.library("other", VERSIONED % "1.2.3")
    assert load(other) == str(other)


def test_a_bad_override_never_falls_back(load, elf):
    assert load("absent.so").startswith("RuntimeError: SDK_LIBRARY_PATH names a file that does not exist: absent.so")
    assert load(elf.libs).startswith("RuntimeError: SDK_LIBRARY_PATH names a folder")
    assert (
        "ImportError: Cannot load" in (message := load(elf.source("text " * 100))) and "invalid ELF header" in message
    )


def test_the_processs_architecture_decides(load):
    assert "no Sdk library for this linux arm64 process" in load(python=tools.python_on_aarch64())


def test_the_loader_names_a_wrong_architecture_or_system(load, elf, mac, win):
    elf.toolchain = tools.AARCH64
    library = elf.library()
    assert load(library) == f"ImportError: Cannot load {library}: it is for linux arm64, but this process is linux x64."
    assert "it is for darwin x64 and arm64" in load(mac.library(archs=["x86_64", "arm64"]))
    assert "it is for darwin arm64" in load(mac.library())
    assert "it is for windows x64" in load(win.library())


@pytest.mark.parametrize("size", [30, 6000])
def test_the_loader_refuses_a_truncated_library(load, elf, size):
    library = elf.library()
    library.write_bytes(library.read_bytes()[:size])
    assert "the file is truncated" in load(library)


def test_the_loader_refuses_another_sdk_version(load, elf):
    library = elf.library("other", VERSIONED % "1.3.0")
    assert load(library) == f"ImportError: {library} is version 1.3.0, but this package was built for 1.2.3."
    assert "has no version()" in load(elf.library())


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Sdk2 v1.2", "1.2.0", True),
        ("1.2.0-RC.1 (Linux)", "1.2rc1", True),
        ("1.2.0-b2f3c", "1.2.0", True),
        ("1.2.0-rc1", "1.2.0", False),
        ("1.2.0 beta2", "1.2.0b1", False),
        ("1.2.0.dev1", "1.2.0", False),
    ],
)
def test_how_versions_compare(one, other, is_same):
    assert loader.is_same_version(one, other) == is_same


def test_the_examples_loader_is_current():
    copy = REPOSITORY / "examples/facesdk/src/facesdk/_truewheel_loader.py"
    assert copy.read_text() == Path(loader.__file__).read_text()


def test_a_missing_dependency_and_an_old_glibc(load, elf):
    elf.library("leaf")
    message = load(elf.library(calls=["leaf"]))
    assert "libleaf.so: cannot open" in message and "a library that it depends on" in message
    script = elf.source("GLIBC_2.99 { global: *; };", ".map")
    stub = elf.library("future", None, f"-Wl,--version-script={script}", file="libm.so.6")
    assert "It needs glibc 2.99, and this system has glibc 2." in load(
        elf.library("x", "int future(); int x() { return future(); }", stub)
    )
