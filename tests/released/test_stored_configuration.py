"""[tool.truewheel], as it stands in users' projects."""

import hashlib
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import truewheel
import truewheel.backend
from support import wheels
from support.rigs import run, tool
from support.workshop import cli

EVERY_KEY = """\
[build-system]
requires = ["truewheel", "flit-core"]
build-backend = "truewheel.backend"

[project]
name = "wrapper"
description = "Wraps a library."
dynamic = ["version"]

[tool.truewheel]
lib-path = ["libs"]
sysroot = "root"
external = ["libvendor*"]
include = ["libplugin.so"]
provided-by = ["provider"]
data = ["*/payload.so"]
no-rename = ["libdep*"]
support = { glibc = "2.99", musl = "1.2", macos = "11.0", cpu = "x86-64-v2" }
max-size = "15 MB"
strip = "all"
ignore = ["stray-rpath"]
skip = ["pkg.optional*"]
test = "python -c 'import helper' && touch {project}/tested"
test-requires = ["helper"]
jobs = 3
backend = "flit_core.buildapi"
toolchain = "conda"
version = { sdk-file = "version.txt", suffix-file = "post" }

[tool.truewheel.library.Face]
into = "wrapper/native/{os}/{arch}"
env = "OWN_FACE"
version-function = "face_version"
recipe = "face"
license = "MIT"
license-files = ["FACE-TERMS"]

[tool.truewheel.variants.npu]
external = ["libnpu.so"]
hint = "Ask the vendor for the runtime."
dependencies = ["helper>=1"]
cmake = { FROM_VARIANT = "npu" }

[tool.truewheel.licenses]
"libdep*" = { name = "dep-runtime", version = "2.1", license = "LicenseRef-Dep", license-files = ["DEP-TERMS"] }

[tool.truewheel.deps.ready]
prefix = "ready"
min-version = "2.0"
env = { READY = "{prefix}" }

[tool.truewheel.deps.face]
version = "1.4.0"
path = "vendor"
subdirectory = "face"
needs = ["ready"]
libs = ["Face"]
commands = ["mkdir {prefix}/lib {prefix}/include", "cp libFace.so {prefix}/lib", "echo {jobs} > {prefix}/jobs"]
env = { PREFIX_IS = "{prefix}", PARTS = "{include} {lib} {bin} {libs}", SYSTEM = "any" }
license = "Apache-2.0"
license-files = ["FACE-TERMS"]
contains.inner = { version = "0.3", license = "Zlib", license-files = ["INNER-TERMS"] }
linux = { env = { SYSTEM = "linux" } }

[tool.truewheel.deps.face.macos]
git = "vendor.git"
rev = "v1.4.0"
subdirectory = "mac"
libs = ["FaceMac"]
commands = []
cmake = { TEXT = "a", SWITCH = true, NUMBER = 3 }
env = { SYSTEM = "macos" }

[tool.truewheel.deps.face.windows]
url = "https://vendor.invalid/face.tar.gz"
sha256 = "0000000000000000000000000000000000000000000000000000000000000000"

[tool.truewheel.deps.ready.macos]
path = "vendor"

[tool.truewheel.deps.ready.windows]
pypi = "ready==2.1"
sha256 = "0000000000000000000000000000000000000000000000000000000000000000"
"""
SOURCES = """\
[tool.truewheel.deps.cloned]
git = "%(repository)s"
rev = "v1"
commands = ["cp mark {prefix}"]
env = { CLONED = "{prefix}/mark" }

[tool.truewheel.deps.downloaded]
url = "%(url)s/files/source-1.0.tar.gz"
sha256 = "%(downloaded)s"
commands = ["cp mark {prefix}"]
env = { DOWNLOADED = "{prefix}/mark" }

[tool.truewheel.deps.listed]
pypi = "source==2.0"
sha256 = "%(listed)s"
commands = ["cp mark {prefix}"]
env = { LISTED = "{prefix}/mark" }

[tool.truewheel.deps.overridden]
path = "absent"
linux = { prefix = "source" }
env = { OVERRIDDEN = "{prefix}/mark" }
"""
CMAKE = """\
[tool.truewheel.library.Face]
into = "wrapper/libs"
recipe = "face"

[tool.truewheel.variants.npu]
cmake = { VARIANT = "npu" }

[tool.truewheel.deps.face]
path = "source"
cmake = { TEXT = "a", SWITCH = true, NUMBER = 3, SYSTEM = "any" }
linux = { cmake = { SYSTEM = "linux" } }
env = { OPTIONS = "{prefix}/options" }
"""
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.15)
project(face NONE)
file(WRITE ${CMAKE_BINARY_DIR}/options "${TEXT} ${SWITCH} ${NUMBER} ${SYSTEM} ${VARIANT}")
install(FILES ${CMAKE_BINARY_DIR}/options DESTINATION .)
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def configure(*lines):
    write({"pyproject.toml": "\n".join(["[tool.truewheel]", *lines, ""])})


def assert_fine(*arguments):
    outcome = cli(*arguments)
    assert outcome.status == 0, outcome
    return outcome


@pytest.fixture
def project(wrapper, elf, face, index, monkeypatch):
    """The current folder, with every key in its table and all that the keys name."""
    monkeypatch.chdir(wrapper)
    terms = ("FACE-TERMS", "DEP-TERMS", "vendor/face/INNER-TERMS")
    write({"pyproject.toml": EVERY_KEY, "version.txt": "1.4.0", "post": "3", **{name: name for name in terms}})
    write({"ready/lib/pkgconfig/ready.pc": "Version: 2.1\n"})
    elf.library("dep", folder=wrapper / "libs")
    elf.library("plugin", folder=wrapper / "root/usr/lib")
    face(wrapper / "vendor/face")
    wheels.pack(index, {"helper.py": ""}, "py3-none-any", name="helper", purelib=True)
    return wrapper


def test_every_key_with_the_wheel_commands(project, elf, server):
    elf.library("dep")
    elf.library("vendor")
    files = {"pkg/payload.so": b"\x7fELF", "pkg/optional/__init__.py": "raise ImportError"}
    files["pkg/optional/_ext.so"] = elf.extension(calls=[])
    wheel = elf.wheel(elf.extension("-Wl,-z,x86-64-v2", calls=["dep", "vendor"]), files)
    assert_fine("show", wheel)
    assert_fine("auditwheel", "repair", wheel, "-w", "dialect")
    assert_fine("repair", wheel)
    (output,) = Path("wheelhouse").iterdir()
    recorded = wheels.manifest(output)
    assert recorded["bundled"] == {"demo.libs/libdep.so": "libdep.so", "demo.libs/libplugin.so": "libplugin.so"}
    assert (recorded["external"], recorded["data"], recorded["cpu_level"]) == (["libvendor.so"], ["pkg/payload.so"], 2)
    assert [b"call_value" in wheels.read(one, "pkg/_ext.so") for one in (wheel, output)] == [True, False]  # Stripped.
    assert wheels.read(output, "/DEP-TERMS") == b"DEP-TERMS"
    assert all(fact in wheels.read(output, ".cdx.json") for fact in (b'"dep-runtime"', b'"2.1"', b"LicenseRef-Dep"))
    assert "unused-provider" in {finding.code for finding in truewheel.repair(wheel, project=".").findings}

    assert_fine("check", output)
    assert_fine("twine", "check", output)
    assert_fine("publish", output, "--repository-url", server.upload_url)
    assert_fine("verify", output, "-L", elf.libs)
    assert Path("tested").exists()


def test_every_key_with_env_and_init(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "own-cache"))
    variables = assert_fine("env", "--json", "--local").json
    prefix = Path(variables["PREFIX_IS"])
    assert prefix.is_relative_to(tmp_path / "own-cache") and (prefix / "jobs").read_text() == "3\n"
    assert variables["PARTS"] == f"{prefix}/include {prefix}/lib {prefix}/bin Face"
    assert (variables["SYSTEM"], variables["READY"]) == ("linux", str(project / "ready"))
    assert_fine("init")
    assert Path("pyproject.toml").read_text() == EVERY_KEY
    write({"ready/lib/pkgconfig/ready.pc": "Version: 1.9\n"})
    assert cli("env", "--local").status == 1


def test_every_key_with_build(project, sdk):
    assert_fine("build", "--sdk", sdk, "--variant", "npu", "--no-isolation")
    (wheel,) = Path("dist").glob("wrapper_npu-1.4.0.post3-py3-none-*.whl")
    assert "wrapper/native/linux/x64/libFace.so" in wheels.members(wheel) and Path("tested").exists()
    assert b"Requires-Dist: helper>=1" in wheels.read(wheel, "/METADATA")
    assert wheels.read(wheel, "/FACE-TERMS") == b"FACE-TERMS" and b'"MIT"' in wheels.read(wheel, ".cdx.json")
    recorded = wheels.manifest(wheel)
    assert (recorded["override_variables"], recorded["variant_of"]) == (["OWN_FACE"], "wrapper")
    write({"sdk/version.txt": "1.5.0", "sdk/lib/keep": ""})
    shutil.copy(sdk / "lib/libFace.so", "sdk/lib")
    (built,) = truewheel.build(sdk=["sdk"], isolation=False).built
    assert [finding.code for finding in built.findings] == ["sdk-version"]


def test_every_key_with_the_backend(project):
    code = """if True:
        import os, truewheel.backend as backend
        os.mkdir("../out")
        for kind in ("wheel", "editable", "sdist"):
            assert isinstance(getattr(backend, "get_requires_for_build_" + kind)(), list)
            print(getattr(backend, "build_" + kind)("../out"))
    """
    names = run(sys.executable, "-c", code).stdout.split()
    wheel, editable, sdist = (project.parent / "out" / name for name in names[-3:])
    assert editable.is_file() and sdist.is_file() and sdist.name == "wrapper-1.4.0.post3.tar.gz"
    assert "wrapper/native/linux/x64/libFace.so" in wheels.members(wheel)
    assert wheels.read(wheel, "/INNER-TERMS") == b"vendor/face/INNER-TERMS"
    assert all(fact in wheels.read(wheel, ".cdx.json") for fact in (b'"inner"', b'"0.3"', b"Zlib", b"Apache-2.0"))


@pytest.mark.parametrize(
    ("variables", "settings"), [({"TRUEWHEEL_SYSTEM_LIBS": "1"}, None), ({}, {"truewheel.system-libs": "true"})]
)
def test_system_libs_calls_the_real_backend_untouched(project, variables, settings):
    write({"pyproject.toml": EVERY_KEY.replace('dynamic = ["version"]', 'version = "1.0"')})
    code = f"import truewheel.backend as backend; print(backend.build_wheel('.', {settings}))"
    assert run(sys.executable, "-c", code, env=variables).stdout.split()[-1].endswith("-none-any.whl")


def test_each_kind_of_source(server, tmp_path, monkeypatch):
    facts = {"repository": tmp_path / "source", "url": server.url}
    for mark, version in (("downloaded", "1.0"), ("listed", "2.0")):
        write({"source/mark": mark})
        archive = Path(shutil.make_archive(f"source-{version}", "gztar", ".", "source"))
        server.files[archive.name] = archive.read_bytes()
        facts[mark] = hashlib.sha256(archive.read_bytes()).hexdigest()
    write({"source/mark": "cloned"})
    for step in ("init", "add mark", "-c user.name=a -c user.email=a@example.org commit -m a", "tag v1"):
        run("git", *step.split(), cwd="source")
    write({"source/mark": "overridden", "pyproject.toml": SOURCES % facts})
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, f"{server.url}/simple/")
    variables = truewheel.env()
    for mark in ("cloned", "downloaded", "listed", "overridden"):
        assert Path(variables[mark.upper()]).read_text() == mark


def test_cmake_options_add_up():
    tool("cmake")
    write({"pyproject.toml": CMAKE, "source/CMakeLists.txt": CMAKE_LISTS})
    assert Path(truewheel.env(variant="npu")["OPTIONS"]).read_text() == "a ON 3 linux npu"


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("maturin", "maturin"),
        ("meson-python", "mesonpy"),
        ("scikit-build-core", "scikit_build_core.build"),
        ("setuptools", "setuptools.build_meta"),
        ("hatchling", "hatchling.build"),
        ("flit-core", "flit_core.buildapi"),
    ],
)
def test_backends_keep_their_short_names(name, module, monkeypatch):
    configure(f'backend = "{name}"', "[build-system]", "requires = []", 'build-backend = "truewheel.backend"')
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(get_requires_for_build_sdist=lambda settings: [module]))
    monkeypatch.setenv("MATURIN_NO_MISSING_BUILD_BACKEND_WARNING", "1")  # So that the hook's own setting is undone.
    assert truewheel.backend.get_requires_for_build_sdist() == [module]


@pytest.mark.parametrize(
    ("size", "status"), [('"1 kB"', 1), ('"1KiB"', 1), ("1000", 1), ('"0.5 MiB"', 0), ('"1GB"', 0)]
)
def test_max_size(repaired, size, status):
    configure(f"max-size = {size}")
    assert cli("check", repaired).status == status


def test_one_text_stands_for_a_list_of_it(raw):
    configure('ignore = "missing-library"')
    assert_fine("check", raw)


def test_a_key_for_another_command_is_not_judged(raw, repaired, server):
    configure('lib-path = ["absent"]', 'sysroot = "absent"')
    for command in (["check"], ["verify"], ["publish", "--repository-url", server.upload_url]):
        assert_fine(*command, repaired)
    assert_fine("env")
    assert cli("repair", raw).status == cli("show", raw).status == 2


def test_verify_does_not_take_lib_path_from_the_table(raw, libs):
    configure('lib-path = ["libs"]', 'external = ["libdep.so"]')
    assert (cli("verify", raw).status, cli("verify", raw, "-L", libs).status) == (1, 0)


def test_support_merges_with_the_key(elf):
    elf.library("dep", "long getrandom(void *, long, int); int dep(void) { char c; return getrandom(&c, 1, 0); }")
    show = ("show", elf.wheel(elf.extension("-Wl,-z,x86-64-v2")), "-L", elf.libs)
    configure('support = { glibc = "2.17", cpu = "x86-64-v2" }')
    assert cli(*show).status == cli(*show, "--support", "macos=11.0").status == 1
    assert_fine(*show, "--support", "glibc=2.28")


@pytest.mark.parametrize(
    ("command", "key", "value", "other"),
    [
        ("show", "lib-path", '["libs"]', "."),
        ("show", "external", '["libdep.so"]', "libother.so"),
        ("check", "data", '["pkg/_ext.so"]', "other"),
        ("check", "ignore", '["missing-library"]', "abi3"),
    ],
)
def test_other_flags_replace_the_key(raw, libs, command, key, value, other):
    configure(f"{key} = {value}")
    assert_fine(command, raw)
    assert cli(command, raw, f"--{key}", other).status == cli(command, raw, "--no-config").status == 1


def test_functions_read_the_table_only_when_given_the_project(raw, libs, tmp_path, monkeypatch):
    configure('lib-path = ["libs"]')
    assert "missing-library" in {finding.code for finding in truewheel.show(raw).findings}
    monkeypatch.chdir(raw.parent)  # The table's paths count from the project.
    assert truewheel.repair(raw, project=tmp_path).bundled


def test_an_unknown_key_exits_2(repaired):
    configure("no-such-key = 1")
    assert cli("check", repaired).status == 2
    assert_fine("check", repaired, "--no-config")


@pytest.mark.parametrize(("mark", "line_end"), [("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_byte_order_mark_and_crlf(raw, libs, mark, line_end):
    lines = ["[tool.truewheel]", 'lib-path = ["libs"]', "[tool.truewheel.deps.a]", 'prefix = "libs"', 'env.A = "b"', ""]
    Path("pyproject.toml").write_bytes((mark + line_end.join(lines)).encode())
    assert_fine("repair", raw)
    assert assert_fine("env", "--json").json["A"] == "b"
