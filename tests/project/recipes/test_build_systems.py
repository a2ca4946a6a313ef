"""Meson and autotools, the tools that are installed for a recipe, and its log."""

import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.compiled_project import make_project, tiny, write
from support.recipes import CONFIGURE_AC, MAKEFILE_AM, MESON, MESON_OPTIONS, TINY, built, declare, hide_programs
from support.rigs import rig, run, tool
from support.workshop import cli
from truewheel.config.project import load_project
from truewheel.project.recipes.tools import pinned_requirement

pytestmark = pytest.mark.usefixtures("own_cache", "index")

FILES = {
    "meson": {**TINY, "meson.build": MESON, "meson_options.txt": MESON_OPTIONS},
    "configure": {**TINY, "configure.ac": CONFIGURE_AC, "Makefile.am": MAKEFILE_AM},
}
ANSWER = {"meson": "meson = { answer = 42, werror = false }", "configure": 'configure = ["--with-answer=42"]'}
each_system = pytest.mark.parametrize("system", FILES)


def answer(prefix):
    code = f"import ctypes; print(ctypes.CDLL('{prefix}/lib/libtiny.so').tiny())"
    return int(run(sys.executable, "-c", code).stdout)


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """An autotools source as it is released, with its configure script."""
    folder = tmp_path_factory.mktemp("generated")
    write(folder, FILES["configure"])
    run("autoreconf", "--install", cwd=folder)
    return folder


@each_system
def test_from_the_source_to_a_verified_wheel(system):
    tool("autoreconf")
    project = make_project(recipe=f'[tool.truewheel.deps.tiny]\npath = "tiny"\nlibs = ["tiny"]\n{ANSWER[system]}\n')
    write(project / "tiny", FILES[system])  # Beside its CMakeLists.txt, which the key overrules.
    wheel, sdist = truewheel.build(project, "dist", isolation=False).built
    assert (wheel.status, sdist.status) == ("verified", "checked")
    (bundled,) = wheels.manifest(wheel.path)["bundled"]
    assert b".debug_info" not in wheels.read(wheel.path, bundled)


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "x86_64-w64-mingw32-gcc"])
@each_system
def test_the_system_is_found_from_the_files_and_cross_builds(system, compiler, generated, monkeypatch):
    monkeypatch.setenv("CC", tool(compiler))
    if system == "configure":
        shutil.copytree(generated, "p/c")
    else:
        write("p/c", FILES[system])
    prefix = built(declare('path = "c"\nlibs = ["tiny"]'))
    if "mingw" in compiler:
        assert next(prefix.glob("bin/libtiny*.dll")).read_bytes().startswith(b"MZ")
    else:
        assert "AArch64" in run("readelf", "-h", prefix / "lib/libtiny.so").stdout


def test_meson_finds_what_it_needs_and_takes_lists():
    build = "project('top', 'c')\nlibrary('tiny', 'top.c', dependencies: dependency('part'), install: true)"
    write("p/part", {**FILES["meson"], "meson.build": MESON.replace("library('tiny'", "library('part'")})
    write("p/part", {"tiny.c": "int part(void) { return ANSWER; }"})
    write("p/top", {"meson.build": build, "top.c": "int part(void); int tiny(void) { return part() + A + B; }"})
    keys = 'path = "top"\nneeds = ["part"]\nmeson.c_args = ["-DA=10", "-DB=100"]\n'
    assert answer(built(declare(keys + '[tool.truewheel.deps.part]\npath = "part"'))) == 111


def test_a_checkouts_order_of_writing_does_not_run_automake(generated, monkeypatch):
    shutil.copytree(generated, "p/c")
    for age, name in enumerate(["configure.ac", "Makefile.am", "aclocal.m4", "configure", "Makefile.in"]):
        os.utime(f"p/c/{name}", (time.time() - age,) * 2)
    for path in Path("p/c").glob("*.m4"):
        path.chmod(0o444)
    Path("p/c/configure").chmod(0o644)
    hide_programs(monkeypatch, *(path.name for glob in ("auto*", "aclocal*") for path in Path("/usr/bin").glob(glob)))
    assert answer(built(declare('path = "c"'))) == 1
    Path("p/c/configure").unlink()
    assert "autoreconf: is needed to build tiny" in cli("env", "p").err


def test_a_hand_written_configure_gets_only_the_prefix_and_its_own_options():
    script = 'echo "$@" > arguments; printf "all:\\ninstall:\\n\\tcp arguments ${1#*=}\\n" > Makefile'
    prefix = built(declare('path = "c"\nconfigure = ["--static", "$(a) b"]', {"c/configure": f"#!/bin/sh\n{script}\n"}))
    assert (prefix / "arguments").read_text() == f"--prefix={prefix} --static $(a) b\n"


@pytest.mark.parametrize(
    ("keys", "linux", "windows"),
    [
        ("configure = []\nwindows.cmake = {}", "configure", "cmake"),
        ('meson = {}\nwindows.commands = ["x"]', "meson", "commands"),
        ('commands = ["x"]\nlinux.meson = {}\nwindows.cmake = {}', "meson", "commands"),
        ('commands = ["x"]\nlinux.commands = []', "", "commands"),
    ],
)
def test_a_systems_table_may_name_another_build_system(keys, linux, windows):
    recipes = load_project(declare(f'path = "c"\n{keys}')).recipes
    assert (recipes["linux"]["tiny"].build_system, recipes["windows"]["tiny"].build_system) == (linux, windows)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("meson = {}\nconfigure = []", "has both `meson` and `configure`"),
        ('meson = {}\ncommands = ["x"]', "has both `meson` and `commands`"),
        ('meson = { "-x" = 1 }', "cannot be an option's name"),
        ("meson = { x = 1.5 }", "meson.x"),
        ('tools = ["cmak"]', "cmake"),
        ("meson = {}", "its source has no meson.build"),
        ("", "its source has no CMakeLists.txt or meson.build or configure"),
        ('subdirectory = "absent"', "its source has no absent"),
    ],
)
def test_mistakes(keys, words):
    outcome = cli("env", declare(f'path = "c"\n{keys}', {"c/x": ""}))
    assert outcome.status != 0 and words in outcome.err


@pytest.fixture
def pinned_wheels(index):
    for wheel in rig("build-tools").glob("*.whl"):
        (index / wheel.name).symlink_to(wheel)


def test_absent_tools_are_installed_once_and_only_for_a_build(pinned_wheels, own_cache, monkeypatch):
    hide_programs(monkeypatch, "cmake", "ninja")
    lists = tiny(Path("p/c")) / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("3.16", "2.8"))
    prefix = built(declare('path = "c"\nlibs = ["tiny"]'))
    assert sorted(path.name.partition("-")[0] for path in own_cache.glob("tools/*/") if path.is_dir()) == [
        "cmake",
        "ninja",
    ]
    shutil.rmtree(own_cache / "tools")
    assert built() == prefix and not (own_cache / "tools").exists()


def test_tools_come_first_on_path_without_their_python(pinned_wheels, own_cache):
    commands = '["meson --version > {prefix}/version", "command -v meson > {prefix}/where; command -v python3 >> {prefix}/where"]'
    prefix = built(declare(f'path = "c"\ntools = ["meson"]\ncommands = {commands}', {"c/x": ""}))
    assert f"meson=={(prefix / 'version').read_text().strip()}" == pinned_requirement("meson")
    meson, *_, python = map(Path, (prefix / "where").read_text().split())
    assert meson.is_relative_to(own_cache) and not python.is_relative_to(own_cache)


def test_a_tool_with_another_hash_is_refused(index):
    (wheel,) = rig("build-tools").glob("ninja-*.whl")
    (index / wheel.name).write_bytes(wheel.read_bytes() + b"\0")
    outcome = cli("env", declare('path = "c"\ntools = ["ninja"]\ncommands = ["true"]', {"c/x": ""}))
    assert outcome.status == 1 and "could not be installed" in outcome.err and "hash" in outcome.err.lower()


def test_a_tool_that_is_too_old_has_a_cure():
    outcome = cli("env", declare('path = "c"', {"c/CMakeLists.txt": "cmake_minimum_required(VERSION 99.0)"}))
    assert '`tools = ["cmake"]`' in outcome.err


def test_without_a_terminal_each_step_names_its_log_and_verbose_streams_it(own_cache):
    declare('path = "c"\ncommands = ["cat x"]', {"c/x": "first words\n"})
    printed = run(sys.executable, "-m", "truewheel", "env", "p").stderr
    log = Path(re.search(r"Building tiny \(log: (.*)\)", printed)[1])
    assert log.is_relative_to(own_cache / "logs") and log.read_text() == "$ cat x\nfirst words\n"
    assert "first words" not in printed
    write("p", {"c/x": "second words\n"})
    assert "| second words" in run(sys.executable, "-m", "truewheel", "env", "p", "-v").stderr
