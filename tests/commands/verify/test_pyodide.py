"""`verify` in the real Pyodide."""

from pathlib import Path

import pytest

import truewheel
from support import sources, wheels
from support.checking import verify
from support.rigs import tool
from support.wasm import PYTHONS, runtime
from support.workshop import cli


@pytest.fixture(autouse=True)
def has_node():
    tool("node")


@pytest.mark.parametrize(
    ("abi", "version"),
    [("2024_0", "0.26.0"), ("2025_0", "0.28.0"), ("2026_0", "314.0.0"), ("2026_5", "315.0.0")],
)
def test_the_first_release_of_each_abi(wasm, fetched_cache, abi, version):
    wasm.abi = abi
    wasm.library()
    (run,) = truewheel.verify(wasm.repair(wasm.wheel(wasm.extension())), oldest=True).runs
    assert (run.status, run.findings, run.oldest) == ("verified", (), True)
    assert "pkg._ext" in run.exercised and f"Pyodide {version}" in run.description
    assert run.python_version.startswith(f"3.{PYTHONS[abi][3:]}.")


def test_without_a_runtime_nothing_is_fetched_or_verified(wasm):
    wheel = wasm.wheel(wasm.extension(calls=()))
    assert "--oldest" in verify(wheel, status="not verified")
    assert "whose ABI is 2025_0" in verify(wheel, "--python", runtime("2025_0"), status="not verified")
    assert cli("verify", wheel, "--python", "3.14").status == 2
    outcome = cli("verify", wheel, "--oldest")
    assert outcome.status == 1 and "NPM_CONFIG_REGISTRY" in outcome.err


def test_one_failure_does_not_spread_to_sound_modules(wasm):
    broken = wasm.extension(calls=(), code=sources.extension("absent", "extern int absent;"))
    wheel = wasm.wheel(broken, {"pkg/sound.so": wasm.extension(calls=(), name="sound")})
    (run,) = truewheel.verify(wheel, python=[runtime("2026_0")]).runs
    assert run.status == "failed" and run.exercised == ("pkg.sound",)
    assert [(one.code, one.file) for one in run.findings] == [("install", wheel.name), ("load-failure", "pkg._ext")]


def test_a_module_that_loads_and_would_die_at_a_call_fails(wasm):
    wheel = wasm.wheel(wasm.extension(calls=(), code=sources.extension("absent()", "int absent(void);")))
    assert "absent" in verify(wheel, "--python", runtime("2026_0"), status="failed")


def test_dependencies_and_tests(wasm, index):
    Path("node_modules").mkdir()
    Path("node_modules/pyodide").symlink_to(runtime("2026_0"))
    requirements = (
        'Requires-Dist: helper; sys_platform == "emscripten"\nRequires-Dist: absent; sys_platform == "linux"\n'
    )
    wheel = wasm.wheel(wasm.extension(calls=()), {"pkg/__init__.py": "import helper"}, metadata=requirements)
    assert "needs helper" in verify(wheel, status="not verified")
    wheels.pack(index, {"helper.py": ""}, "py3-none-any", name="helper")
    Path("checks").mkdir()
    Path("checks/beside.py").touch()
    Path("checks/check.py").write_text(
        "import beside, sys, pkg._ext\nassert sys.platform == 'emscripten'\n"
        "sys.exit(pkg._ext.value() - int(sys.argv[1]))"
    )
    assert "passed" in verify(wheel, "--test", "cd {project} && python -X dev checks/check.py 7", status="verified")
    assert "failed with status 1" in verify(wheel, "--test", "python {project}/checks/check.py 6", status="failed")


def test_nothing_is_downloaded(wasm):
    code = "import js, pyodide.ffi\nassert 'nothing may be downloaded' in js.fetch.toString()"
    wheel = wasm.pack({"pkg/__init__.py": code}, "py3-none-any")
    verify(wheel, "--python", runtime("2026_0"), status="verified")
