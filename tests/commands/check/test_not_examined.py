"""Not looking is not passing: `check` lists what it left out, and ignoring one finding hides no other."""

import pytest

from support import elf as tools
from support.checking import assert_trips, findings
from support.workshop import cli

WEBASSEMBLY = b"\0asm\1\0\0\0"


def left_out(wheel, *options):
    return [item["what"] for item in cli("check", wheel, "--json", *options).json["files"][0]["not_examined"]]


def test_a_wheel_that_was_wholly_examined_says_nothing_more(elf):
    wheel = elf.wheel(elf.extension(calls=[]))
    assert cli("check", wheel).out == f"ok     {wheel}\n" and left_out(wheel) == []


def test_the_summary_line_counts_what_was_left_out(elf, win):
    files = {"pkg/firmware.so": elf.library(), "pkg/tool.dll": win.library(), "pkg/libodd.so": b"\1\337" + bytes(2000)}
    wheel = elf.wheel(elf.extension(calls=[]), files)
    options = ("--data", "*/firmware.so", "--ignore", "foreign-binary")
    assert sorted(left_out(wheel, *options)) == sorted(files)
    summary, *details = cli("check", wheel, *options).out.splitlines()
    assert summary.endswith(": 3 things not examined") and "  not examined: pkg/firmware.so: marked as data" in details


@pytest.mark.parametrize(
    ("tag", "codes"),
    [
        ("manylinux_2_34_aarch64", ["wrong-arch"]),
        ("manylinux_2_34_x86_64.win_amd64", ["mixed-platforms"]),
        ("manylinux_2_34_x86_64.plan9_x86_64", ["unknown-platform"]),
        ("any", ["any-tag"]),
    ],
)
def test_ignoring_a_wrong_platform_does_not_hide_a_missing_library(elf, tag, codes):
    elf.library()
    wheel = elf.wheel(elf.extension(), tag=f"cp310-abi3-{tag}")
    assert findings(wheel).keys() == {*codes, "missing-library"}
    assert list(findings(wheel, *(f"--ignore={code}" for code in codes))) == ["missing-library"]


def test_ignoring_mixed_c_libraries_does_not_hide_a_missing_library(elf):
    elf.library()
    ext = elf.extension("-Wl,--no-as-needed", "-lc")
    elf.toolchain = tools.MUSL
    wheel = elf.wheel(ext, {"pkg/libx.so": elf.library("x")}, tag="cp310-abi3-manylinux_2_34_x86_64")
    assert list(findings(wheel, "--ignore", "mixed-libc")) == ["missing-library"]


def test_the_binaries_of_an_unknown_platform_are_listed(elf):
    wheel = elf.wheel(elf.extension(calls=[]), tag="cp310-abi3-freebsd_14_0_amd64")
    assert left_out(wheel, "--ignore", "unknown-platform") == ["pkg/_ext.so"]


@pytest.mark.parametrize(
    ("platform", "code", "severity"),
    [
        ("any", "any-tag", "error"),
        ("linux_x86_64", "wrong-arch", "error"),
        ("pyemscripten_2025_0_wasm32", "not-loadable", "error"),
    ],
)
def test_a_webassembly_extension(elf, platform, code, severity):
    name = "pkg/_ext.cpython-313-wasm32-emscripten.so"
    wheel = elf.pack({name: WEBASSEMBLY}, f"py3-none-{platform}")
    assert findings(wheel)[code].startswith(f"{severity} {name}") and left_out(wheel) == [name]
    assert findings(elf.pack({"pkg/page.wasm": WEBASSEMBLY}, "py3-none-any")) == {}


def test_a_python_whose_symbols_are_not_listed(elf):
    assert left_out(elf.wheel(elf.extension(calls=[]), tag="cp399-cp399-linux_x86_64")) == ["the use of Python's C API"]


def test_a_symlink_that_has_become_a_text_file(elf):
    ext, library = elf.extension(calls=[]), {"pkg/libdep.so.1": elf.library()}
    wheel = elf.wheel(ext, {**library, "pkg/libdep.so": "libdep.so.1"})
    assert_trips(wheel, "symlink", "pkg/libdep.so:", severity="warning", twin=elf.wheel(ext, library))


def test_files_with_one_fault_make_one_finding(elf):
    library = elf.library("x", None, "-Wl,-rpath,/build/lib")
    wheel = elf.pack({f"pkg/lib{number}.so": library for number in range(9)}, "py3-none-linux_x86_64")
    (finding,) = cli("check", wheel, "--json").json["files"][0]["findings"]
    assert finding["file"] == "pkg/lib0.so" and finding["message"].endswith("pkg/lib3.so and 5 more")
