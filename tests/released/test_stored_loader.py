"""Loaders that were copied into projects, and the side files that they read.

loader-format-1.txt is the released loader, byte for byte. Users' projects hold it, so it is never to be updated.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from support import wheels
from support.rigs import run
from support.workshop import cli

RELEASED = Path(__file__).with_name("loader-format-1.txt")
FOLDER = "wrapper/libs/linux/x64"
HINT = "Ask the vendor for the runtime."
SIDE_FILE = """\
version=1.4.0
external=libnpu.so/libnpu-extra.so
hint=Ask the vendor for the runtime.
needs={needs}
from-a-later-release=a=b
"""
LOAD = """\
import ctypes, json, sys
from wrapper._truewheel_loader import load
try:
    library, path = load("Face", "wrapper/libs/{os}/{arch}", version_function="face_version", **json.loads(sys.argv[1]))
except (ImportError, RuntimeError) as error:
    print(json.dumps([type(error).__name__, str(error)]))
else:
    print(json.dumps([type(library).__name__, path]))
"""


def load(site, variables=None, **options):
    """["CDLL", the path], or [the exception's class, its text]."""
    return json.loads(run(sys.executable, "-c", LOAD, json.dumps(options), cwd=site, env=variables).stdout)


def assert_refused(outcome, *facts):
    assert outcome[0] == "ImportError" and all(fact in outcome[1] for fact in facts), outcome


@pytest.fixture
def install(wrapper, sdk, index, tmp_path):
    """Builds the project with the released loader in it, and returns site-packages."""
    shutil.copy(RELEASED, wrapper / "wrapper/_truewheel_loader.py")

    def build_and_install(*options):
        outcome = cli("build", wrapper, "--sdk", sdk, "--no-isolation", "-o", "dist", *options)
        assert outcome.status == 0, outcome
        (wheel,) = Path("dist").iterdir()
        return wheels.install(wheel, tmp_path / "installed")

    return build_and_install


def test_released_loader_loads_a_new_wheel_and_checks_its_version(install, face):
    site = install()
    assert (site / "wrapper/_truewheel_loader.py").read_bytes() == RELEASED.read_bytes()
    assert load(site) == ["CDLL", str(site / FOLDER / "libFace.so")]
    face(site / FOLDER, "1.5.0")
    assert_refused(load(site), "1.4.0", "1.5.0")


def test_released_loader_explains_a_new_variants_external(install, elf, face, sdk):
    elf.library("npu")
    face(sdk / "lib", needs="npu")
    site = install("--variant", "npu")
    assert (site / FOLDER / "Face.wrapper_npu.truewheel").is_file()
    assert_refused(load(site), "libnpu.so", HINT)
    assert load(site, {"LD_LIBRARY_PATH": elf.libs})[0] == "CDLL"


def test_released_loader_loads_a_new_local_wheels_needs(install, elf, face, sdk):
    elf.library("dep")
    face(sdk / "lib", needs="dep")
    assert load(install("--local", "-L", elf.libs))[0] == "CDLL"


@pytest.fixture
def site(wrapper, elf, face):
    """The loader that `init` copies now, beside a released side file. libFace needs libnpu, which needs libdep."""
    assert cli("init", wrapper).status == 0
    needs = f"{elf.library('dep')}:{elf.library('npu', calls=['dep'])}"
    face(wrapper / FOLDER, needs="npu")
    (wrapper / FOLDER / "Face.wrapper_npu.truewheel").write_text(SIDE_FILE.format(needs=needs))
    return wrapper


def test_new_loader_reads_needs_and_version(site, face):
    assert load(site) == ["CDLL", str(site / FOLDER / "libFace.so")]
    face(site / FOLDER, "1.5.0")
    assert_refused(load(site), "1.4.0", "1.5.0")
    assert load(site, version="1.5.0")[0] == "CDLL"


def test_new_loader_reads_external_and_hint(site, elf):
    (elf.libs / "libnpu.so").unlink()
    assert_refused(load(site), "libnpu.so", "libnpu-extra.so", HINT)


def test_new_loader_refuses_two_variants(site):
    (site / FOLDER / "Face.wrapper_gpu.truewheel").write_text("version=1.4.0\n")
    assert_refused(load(site), "wrapper_gpu", "wrapper_npu")


def test_new_loader_heeds_the_override_variables(site, elf, face, tmp_path):
    other = str(face(tmp_path / "other", needs="dep"))
    needs = elf.libs / "libdep.so"
    assert load(site, {"FACE_LIBRARY_PATH": other, "FACE_LIBRARY_PATH_NEEDS": needs}) == ["CDLL", other]
    assert load(site, {"OWN": other, "OWN_NEEDS": needs}, env="OWN") == ["CDLL", other]
    assert load(site, {"FACE_LIBRARY_PATH": tmp_path / "absent"})[0] == "RuntimeError"
