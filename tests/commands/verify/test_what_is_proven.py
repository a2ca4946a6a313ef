"""Wheels that import well and are broken all the same, and sound ones that look broken."""

import shlex
import sys

import pytest

from support import sources, wheels
from support.checking import verify

pytestmark = pytest.mark.usefixtures("index")


def opening(library):
    """Return Python code that defines `open_it()`, which opens `library` with ctypes."""
    return f"import ctypes\ndef open_it(): ctypes.CDLL('{library}')\n"


def test_a_wrapper_whose_library_was_left_out(elf):
    wheel = elf.pack({"pkg/__init__.py": opening(elf.library()) + "open_it()"}, "py3-none-linux_x86_64")
    assert "libdep.so: was loaded at run time" in verify(wheel, status="failed")


def test_a_run_time_external_is_remembered(elf):
    wheel = elf.wheel(elf.extension(calls=[]), {"pkg/__init__.py": opening(elf.library()) + "open_it()"})
    repaired = elf.repair(wheel, "--external", "libdep.so*")
    assert "matches no library that is linked" in elf.last.err
    assert "libdep.so (external)" in verify(repaired, status="verified")
    assert elf.repair(repaired).read_bytes() == repaired.read_bytes()


def test_a_library_that_this_python_happens_to_have(elf):
    code = "import lzma\n" + opening("liblzma.so.5") + "open_it()"
    assert "liblzma.so" in verify(elf.pack({"pkg/__init__.py": code}, "py3-none-any"), status="failed")


@pytest.mark.parametrize(
    ("theirs", "ours", "test", "status"),
    [
        ("open_it()", "import other", [], "verified"),
        ("", "import other; other.open_it()", [], "failed"),
        ("", "", ["--test", "python -m other"], "failed"),
    ],
    ids=["for itself", "for the wheel", "for the tests"],
)
def test_a_dependency_answers_for_what_its_import_opens(elf, theirs, ours, test, status):
    source = f"{opening(elf.library())}{theirs}\nif __name__ == '__main__': open_it()"
    wheels.pack("index", {"other.py": source}, "py3-none-any", name="other")
    verify(elf.pack({"pkg/__init__.py": ours}, "py3-none-any", metadata="Requires-Dist: other\n"), *test, status=status)


@pytest.mark.parametrize(("name", "status"), [("value", "verified"), ("renamed_away", "failed")])
def test_a_circular_import_passes_only_if_some_order_works(elf, name, status):
    """The extension imports its helper, which imports it back, and it cannot be entered twice."""
    code = sources.extension("7", "void *PyImport_ImportModule(const char *); static int entered;").replace(
        "return PyModule_Create2(&module, 3);",
        'return !entered++ && PyImport_ImportModule("pkg.helper") ? PyModule_Create2(&module, 3) : 0;',
    )
    helper = f"from pkg._ext import {name}"
    verify(elf.wheel(elf.extension(code=code, calls=[]), {"pkg/helper.py": helper}), status=status)


def test_tests_that_start_nothing_of_the_wheels_prove_nothing(elf):
    tool = elf.compile(elf.output("tool"), "int main(void) { return 0; }")
    wheel = elf.pack({"pkg/__init__.py": "", "demo-1.0.data/scripts/tool": tool}, "py3-none-linux_x86_64")
    output = verify(wheel, "--test", shlex.join([sys.executable, "-c", "pass"]), status="not verified")
    assert "what it tested is unknown" in output and "tests     passed" not in output
    verify(wheel, "--test", "cd / && tool --version", status="verified")


def test_tests_that_import_nothing_of_the_wheels_prove_nothing(elf):
    wheel = elf.pack({"pkg/__init__.py": ""}, "py3-none-any")
    output = verify(wheel, "--test", "python -c pass", status="verified")
    assert "without importing or loading" in output and "tests     passed" not in output
    verify(wheel, "--test", "python -c pass", "--skip", "pkg", status="not verified")
    assert "run outside the seal" in verify(wheel, "--test", "python -c 'import pkg'", status="verified")


def test_an_external_that_only_a_program_needs(elf):
    elf.library()
    repaired = elf.repair(elf.pack({"pkg/tool": elf.program()}), "--external", "libdep.so")
    assert "libdep.so: is external" in verify(repaired, status="not verified")


def test_the_wrapper_in_a_namespace_package_is_imported_and_can_be_skipped(elf):
    files = {"pkg/lib/libdep.so": elf.library(), "pkg/sdk.py": "raise OSError", "examples/run.py": "raise SystemExit"}
    output = verify(elf.pack(files), status="failed")
    assert "pkg.sdk: importing it fails" in output and "error: examples" not in output
    assert "note: pkg.sdk: was not loaded" in verify(elf.pack(files), "--skip", "*.sdk", status="verified")


def test_a_wheel_for_a_later_python_cannot_be_run_here(elf):
    wheel = elf.pack({"pkg/__init__.py": ""}, "py3-none-any", metadata="Requires-Python: >=3.99\n")
    assert "is not for this Python" in verify(wheel, status="not verified")
