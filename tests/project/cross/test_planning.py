"""What `build` settles before it fetches or compiles anything. The cache is empty, and nothing can be downloaded."""

import sys

import pytest

import truewheel
from support import compiled_project, cxx20_project
from support.compiled_project import write
from support.rigs import rig
from support.workshop import cli
from truewheel import fetch


@pytest.fixture(autouse=True)
def nothing_is_written(own_cache):
    yield
    assert not own_cache.exists()


def refusal(project, *options):
    result = cli("build", project, *options)
    assert result.status == 2, result.err
    return result.err


def test_a_dry_run_shows_the_table_and_the_downloads():
    project = cxx20_project.make_project()
    options = ("--target=linux-aarch64", "--target=windows-amd64", "--python=3.14", "--python=3.12")
    result = cli("build", project, *options, "--dry-run")
    heading, first, second = (line.split() for line in result.out.splitlines()[:3])
    assert result.status == 0 and heading[:3] == ["target", "3.12", "3.14"] and not (project / "dist").exists()
    assert first[:3] == ["linux-aarch64", "build", "build"] and "2.28" in first and "MinGW-w64" in second
    size = fetch.compiler("linux", "aarch64").bundle.size
    assert f"{size / 1e6:.1f} MB  GCC 14.3 for Linux aarch64" in result.out
    assert "CPython 3.12 for Linux x86_64" in result.out and "GCC 14.3 for Linux x86_64" not in result.out


def test_each_target_has_its_own_floor():
    project = cxx20_project.make_project(settings='linux.aarch64.support.glibc = "2.31"\nsupport.glibc = "2.17"')
    planned = truewheel.build(project, target=["linux-x86_64", "linux-aarch64"], dry_run=True).planned
    assert [row.compiler for row in planned] == ["GCC 14.3, glibc 2.17", "GCC 14.3, glibc 2.28"]
    assert planned[0].pythons == (f"3.{sys.version_info.minor}",)


def test_a_path_stands_for_its_version():
    result = truewheel.build(cxx20_project.make_project(), target="linux-aarch64", python=sys.executable, dry_run=True)
    assert result.planned[0].pythons == (f"3.{sys.version_info.minor}",)


@pytest.mark.parametrize("options", [{"target": ["native"]}, {"local": True}])
def test_configured_targets_can_be_overridden(options):
    project = cxx20_project.make_project(settings='targets = ["linux-aarch64"]')
    result = truewheel.build(project, dry_run=True, **options)
    assert [row.name for row in result.planned] == ["native"] and not result.downloads


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--target macos-arm64", "Apple's SDK"),
        ("--target linux-arm64", "Did you mean 'linux-aarch64'?"),
        ("--target linux-x86_64 --target native", "cannot be combined"),
        ("--target linux-x86_64 --local", "cannot be combined with `--local`"),
        ("--target linux-x86_64 --no-isolation", "--no-isolation: cannot build for a target"),
        ("--target linux-x86_64 --python 3.9", "requires Python >=3.10"),
        ("--target linux-aarch64 --python 3.99", "has no Python 3.99 that can be fetched"),
        ("--target linux-x86_64 --support glibc=2.12", "Declare glibc 2.17 or later"),
        ("--target linux-x86_64 --target musllinux-x86_64", "has no C++ library, and the project compiles area.cpp"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    assert words in refusal(cxx20_project.make_project(), *options.split())


def test_rust_is_refused_for_windows_and_musl_at_once():
    text = refusal(compiled_project.make_project("maturin"), "--target=windows-amd64", "--target=musllinux-x86_64")
    assert text.count("cannot be built from Rust") == 2 and "run `truewheel build` on Windows" in text


def test_cxx_that_is_not_built_does_not_stop_musl():
    project = compiled_project.make_project()
    write(project, {"tiny/tests/all.cpp": "#include <vector>", "tiny/tests/CMakeLists.txt": "all.cpp"})
    write(project, {"wrapper.cpp": "#include <vector>"})
    assert truewheel.build(project, target=["musllinux-x86_64"], dry_run=True).ok


def test_a_prefix_of_this_machine_is_refused():
    project = compiled_project.make_project(recipe='[tool.truewheel.deps.z]\nprefix = "/usr"')
    assert "cannot take z from /usr" in refusal(project, "--target=linux-x86_64")


def test_a_conda_prefix_for_another_cpu_is_not_this_machines():
    for name, status in (("python-aarch64", 0), ("python-3.14", 2)):
        project = compiled_project.make_project(recipe=f'[tool.truewheel.deps.z]\nprefix = "{rig(name)}"')
        assert cli("build", project, "--target", "linux-aarch64", "--dry-run").status == status
