"""The real thing: an extension over the system's OpenCV, with over a hundred libraries behind it."""

import glob
import json
import os
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

import truewheel
from support import wheels
from support.credits import credited
from support.elf import ElfWorkshop, complaints
from support.glibcs import cxx_neighbour, python_on
from support.rigs import REPOSITORY, missing, run

pytestmark = pytest.mark.xdist_group("cvdemo")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    if not os.path.isdir("/usr/include/opencv4"):
        missing("OpenCV")
    folder = tmp_path_factory.mktemp("cvdemo")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    wheel = run(REPOSITORY / "examples/cvdemo/make-wheel", folder, env={"PATH": path}).stdout.strip()
    return truewheel.repair(wheel, folder / "wheelhouse")


@pytest.fixture(scope="module")
def backported(result):
    return truewheel.repair(result.source, result.output.parent, support={"glibc": "2.28"}, backport=True)


def thumbnail_without_the_systems_libraries(result, site):
    hidden = [word for library in result.bundled for word in ("--ro-bind", "/dev/null", library.source)]
    assert any("libopencv_core" in word for word in hidden)
    room = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", *hidden, "--chdir", site)
    return run(*room, sys.executable, "-S", "-c", "import cvdemo; print(cvdemo.thumbnail(64, 48))", check=False)


def test_the_tag_and_its_cause(result):
    assert len(result.bundled) > 100
    assert result.tags == ("manylinux_2_35_x86_64",)
    assert result.reasons[0].needs == "hypot@GLIBC_2.35"


@pytest.mark.parametrize("installer", [(sys.executable, "-m", "pip"), ("uv", "--no-cache", "pip")], ids=["pip", "uv"])
def test_it_works_where_there_is_no_opencv(result, installer, tmp_path):
    python = ("--python", sys.executable) if installer[0] == "uv" else ()
    run(*installer, "install", "--no-index", *python, "--target", tmp_path / "site", result.output)
    assert thumbnail_without_the_systems_libraries(result, tmp_path / "site").stdout == "(64, 48)\n"


def test_the_unrepaired_wheel_fails_there(result, tmp_path):
    outcome = thumbnail_without_the_systems_libraries(result, wheels.install(result.source, tmp_path))
    assert "ImportError" in outcome.stderr and "libopencv" in outcome.stderr


def test_auditwheel_agrees(result):
    assert json.loads(run("auditwheel", "show", "--json", result.output).stdout)["overall_tag"] == result.tags[0]


def test_elflint_finds_nothing_new(result, tmp_path):
    site = wheels.install(result.output, tmp_path)
    assert len(glob.glob(f"{site}/cvdemo.libs/*")) == len(result.bundled)
    for library in result.bundled:
        assert complaints(site / library.member) <= complaints(Path(library.source)), library.name


def test_check_and_verify_pass_it_and_fail_the_unrepaired_one(result):
    assert (truewheel.check(result.output).ok, truewheel.check(result.source).ok) == (True, False)
    assert truewheel.verify(result.output).ok
    (unrepaired,) = truewheel.verify(result.source).runs
    outside = {finding.file for finding in unrepaired.findings if finding.code == "outside-library"}
    assert unrepaired.status == "failed" and any("libopencv_core" in path for path in outside)


def test_every_library_has_an_owner_and_a_licence_text(result):
    assert not [finding for finding in result.findings if finding.code in ("unknown-owner", "no-license-text")]
    edges = {
        edge["ref"]: edge["dependsOn"] for edge in json.loads(wheels.read(result.output, ".cdx.json"))["dependencies"]
    }
    folders = credited(result.output)
    for library in result.bundled:
        (owner,) = [ref.split("/")[2].partition("@")[0] for ref in edges[library.member] if ref.startswith("pkg:deb/")]
        assert any(folder.startswith(f"{unquote(owner)}-") for folder in folders)


def test_backported_it_computes_on_glibc_2_28_and_here(backported, result, tmp_path):
    assert backported.tags == ("manylinux_2_28_x86_64",) and backported.size <= 1.03 * result.size
    site = wheels.install(backported.output, tmp_path)
    cxx_neighbour(ElfWorkshop(tmp_path)).rename(site / "other.so")
    ours = "import cvdemo; cvdemo.thumbnail(8, 8)"
    theirs = "import ctypes; other = ctypes.CDLL('./other.so', ctypes.RTLD_GLOBAL).other; other()"
    for steps in ((ours, theirs), (theirs, ours)):
        code = "\n".join([*steps, "print(cvdemo.thumbnail(64, 48), other())"])
        assert python_on("2.28", site, code).stdout == "(64, 48) 3\n"
        assert run(sys.executable, "-S", "-c", code, cwd=site).stdout == "(64, 48) 3\n"


def test_other_tools_accept_the_backport(backported, tmp_path):
    shown = json.loads(run("auditwheel", "show", "--json", backported.output).stdout)
    assert shown["overall_tag"] == backported.tags[0]
    assert truewheel.check(backported.output).ok
    site = wheels.install(backported.output, tmp_path)
    for library in backported.bundled:
        before = complaints(Path(library.source)) if os.path.isabs(library.source) else set()
        assert complaints(site / library.member) <= before, library.name
