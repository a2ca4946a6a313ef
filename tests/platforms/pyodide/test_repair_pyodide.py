"""Repaired Pyodide wheels compute in the real runtime, and the unrepaired ones do not."""

import json
import re

import pytest

import truewheel
from support import wheels
from support.checking import findings
from support.indexes import TOKEN, mock_index
from support.rigs import run
from support.workshop import cli


def dylink(path):
    """The first section, as LLVM reads it."""
    return re.search(r"(?s)Name: +dylink.0.*?(?=\n  - Type)", run("obj2yaml", path).stdout)[0]


@pytest.mark.parametrize("compiler", ["clang", "emscripten"])
@pytest.mark.parametrize("abi", ["2025_0", "2026_0"])
def test_a_chain_of_libraries(wasm, abi, compiler):
    wasm.abi, wasm.compiler = abi, compiler
    wasm.library("inner"), wasm.library(calls=["inner"])
    wheel = wasm.wheel(wasm.extension())
    assert wasm.outcomes(wheel, "import pkg._ext") == ["ImportError"] and "missing-library" in findings(wheel)
    repaired = wasm.repair(wheel)
    assert repaired.name == wheel.name and findings(repaired) == {}
    assert wasm.outcomes(repaired, how="install") == ["ok", 84]


def test_an_abi_with_no_run_paths_gets_its_libraries_where_the_installer_looks(wasm):
    wasm.abi = "2024_0"
    inner = wasm.library("inner")
    wasm.library(calls=["inner"])
    wheel = wasm.wheel(wasm.extension(), {"elsewhere/libinner.so": inner})
    repaired = wasm.repair(wheel)
    assert wasm.outcomes(repaired, how="install") == ["ok", 84] and findings(repaired) == {}
    beside = wasm.wheel(wasm.extension(calls=["inner"]), {"pkg/lib/libinner.so": inner})
    assert wasm.outcomes(beside, how="install") == ["ok", 42] and findings(beside) == {}


def test_only_the_first_section_changes(wasm):
    library = wasm.library()
    extension = wasm.extension()
    repaired = wasm.repair(wasm.wheel(extension))
    wasm.assert_reproducible(wasm.wheel(extension))
    before, (bundled,) = extension.read_bytes(), wheels.manifest(repaired)["bundled"]
    assert wheels.read(repaired, bundled) == library.read_bytes()
    assert wheels.read(repaired, "_ext.so").endswith(before[10 + before[9] :])
    assert f"- {bundled.partition('/')[2]}" in dylink(wasm.install(repaired) / "pkg/_ext.so")


def test_this_machines_folders_are_not_searched(wasm, elf, monkeypatch):
    wasm.library()
    wheel = wasm.wheel(wasm.extension())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(wasm.libs))
    assert "libdep.so: was not found" in wasm.refusal(wheel, search=False)
    elf.library()
    assert "not a library for this system" in wasm.refusal(wheel)


@pytest.mark.parametrize(
    ("tag", "options", "expected"),
    [
        ("cp313-cp313-emscripten_4_0_9_wasm32", [], "pyemscripten_2025_0_wasm32"),
        ("cp313-cp313-pyodide_2025_0_wasm32", [], "pyodide_2025_0_wasm32"),
        ("cp313-cp313-pyodide_2025_0_wasm32", ["--support", "pyodide=2025_0"], "pyemscripten_2025_0_wasm32"),
        ("cp314-cp314-any", [], "pyemscripten_2026_0_wasm32"),
        ("py3-none-any", ["--support", "pyodide=2026_0"], "pyemscripten_2026_0_wasm32"),
    ],
)
def test_the_tag(wasm, tag, options, expected):
    assert wheels.platform_tags(wasm.repair(wasm.wheel(wasm.extension(calls=()), tag=tag), *options)) == [expected]


def test_a_tag_is_never_guessed_or_moved_to_another_abi(wasm):
    extension = wasm.extension(calls=())
    assert "--support pyodide=" in wasm.refusal(wasm.wheel(extension, tag="py3-none-any"))
    assert "is for the ABI 2026_0" in wasm.refusal(wasm.wheel(extension), "--support", "pyodide=2025_0")
    old_spelling = wasm.wheel(extension, tag="cp313-cp313-pyodide_2025_0_wasm32")
    assert "--support pyodide=2025_0" in findings(old_spelling, "--for", "pypi")["pypi-tag"]


def test_licences_diff_and_publish(wasm, tmp_path):
    (tmp_path / "COPYING").write_text("Terms")
    table = '[tool.truewheel.licenses."libdep*"]\nlicense = "Zlib"\nlicense-files = ["COPYING"]\n'
    (tmp_path / "pyproject.toml").write_text(table)
    old = wasm.repair(wasm.wheel(wasm.extension(calls=())))
    wasm.library()
    new = wasm.repair(wasm.wheel(wasm.extension(), version="2.0"))
    assert wheels.read(new, "COPYING") == b"Terms" and "Zlib" in json.dumps(json.loads(wheels.read(new, ".cdx.json")))
    assert ("library", "added", "libdep") in {
        (one.topic, one.action, one.name) for one in truewheel.diff(old, new).changes
    }
    assert cli("check", new, "--for", "pypi", "--strict").status == 0
    with mock_index() as index:
        assert cli("publish", new, "--repository-url", f"{index.url}/legacy/", "-p", TOKEN).status == 0
        assert list(index.files) == [new.name]


def test_a_damaged_module_is_a_clear_error(wasm):
    whole = wasm.extension(calls=()).read_bytes()
    assert "pkg/_ext.so: is not a valid binary: it is cut short" in wasm.refusal(wasm.wheel(whole[:-20]))
