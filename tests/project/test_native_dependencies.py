import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import truewheel
from support import pe, wheels
from support.compiled_project import BACKENDS, CMAKE, RECIPE, make_project, tiny, write
from support.credits import credited
from support.indexes import serve_folder
from support.rigs import REPOSITORY, run
from support.workshop import cli
from truewheel.config.project import load_project
from truewheel.platforms.host import target_of_triple
from truewheel.project.recipes.prefix import inspect_prefix

pytestmark = pytest.mark.usefixtures("index")


def answer(python):
    return run(python, "-c", "import demo; print(demo.value())").stdout.strip()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_whole_pipeline_past_a_decoy_and_then_from_the_sdist(backend, decoy, venv, monkeypatch):
    result = truewheel.build(make_project(backend), "dist")
    assert [built.status for built in result.built] == ["verified", "checked"], result
    wheel, sdist = (built.path for built in result.built)
    assert "manylinux" in wheel.name and list(wheels.manifest(wheel)["bundled"].values()) == ["libtiny.so"]
    assert wheels.read(wheel, "tiny-4.1/COPYING") == b"tiny's licence"
    names = {component["name"] for component in json.loads(wheels.read(wheel, "truewheel.cdx.json"))["components"]}
    assert (
        {"tiny", "inner"} <= names and ("pyo3-ffi" in names) == (backend == "maturin") and "target-lexicon" not in names
    )
    assert cli("check", "dist", "--strict", "--for", "pypi").status == 0
    monkeypatch.delenv("LD_LIBRARY_PATH")
    run("uv", "pip", "install", "--no-cache", "--python", venv, sdist)
    assert answer(venv) == "42"


@pytest.mark.parametrize("editable", [[], ["-e"]], ids=["plain", "editable"])
def test_pip_install(venv, editable):
    run(sys.executable, "-m", "pip", "--python", venv, "install", *editable, make_project())
    assert answer(venv) == "42"


@pytest.mark.parametrize(
    "frontend", [("uv", "build", "--no-cache"), (sys.executable, "-m", "build")], ids=["uv", "build"]
)
def test_frontends_where_the_limits_only_warn(venv, frontend):
    project = make_project(settings='max-size = "1 kB"')
    result = run(*frontend, "-o", "dist", project)
    assert "over the limit of 1.0 kB" in result.stdout + result.stderr
    assert len(list(Path("dist").glob("demo-1.0*manylinux*.whl"))) == 1
    outcome = cli("build", project, "-o", "release")
    assert outcome.status == 1 and "over the limit" in outcome.err and not Path("release").exists()


def test_packagers_can_use_the_systems_libraries(decoy, own_cache):
    run(sys.executable, "-m", "build", "-nxw", "-Ctruewheel.system-libs=true", "-o", "dist", make_project())
    (wheel,) = Path("dist").iterdir()
    assert wheels.platform_tags(wheel) == ["linux_x86_64"] and not own_cache.exists()


def test_develop_and_local(venv):
    project = make_project()
    assert cli("develop", project, "--python", venv).status == 0
    assert answer(venv) == "42"
    (built,) = truewheel.build(project, "dist", local=True).built
    assert wheels.platform_tags(built.path) == ["linux_x86_64"]
    run("uv", "pip", "install", "--reinstall", "--python", venv, built.path)
    assert answer(venv) == "42"


LIBRARY = '[tool.truewheel.library.tiny]\ninto = "pkg/{os}"\nrecipe = "tiny"\n[tool.truewheel.variants.big]\ncmake = { ANSWER = 99 }\n'


@pytest.fixture
def wrapper():
    tiny(Path("wrapper/tiny"))
    head = '[build-system]\nrequires = ["flit-core"]\nbuild-backend = "flit_core.buildapi"\n'
    head += '[project]\nname = "pkg"\nversion = "1"\ndescription = "x"\n'
    code = "from pkg.loader import load\nvalue = load('tiny', 'pkg/{os}')[0].tiny\n"
    loader = (REPOSITORY / "src/truewheel/loader.py").read_text()
    write("wrapper", {"pyproject.toml": head + RECIPE + LIBRARY, "pkg/__init__.py": code, "pkg/loader.py": loader})
    return Path("wrapper")


@pytest.mark.parametrize(("variant", "value"), [(None, 42), ("big", 99)])
def test_a_ctypes_library_is_compiled_for_each_variant(wrapper, variant, value):
    result = truewheel.build(wrapper, variant=variant, test=f"python -c 'import pkg; assert pkg.value() == {value}'")
    assert [built.status for built in result.built] == ["verified"], result


def test_the_recipe_cross_builds_for_windows(wrapper, win, monkeypatch):
    monkeypatch.setenv("CC", "x86_64-w64-mingw32-gcc")
    (built,) = truewheel.build(wrapper).built
    assert (built.status, wheels.platform_tags(built.path)) == ("not verified", ["win_amd64"])
    assert pe.value_in(win.install(built.path), "pkg") == 42


def prefix_of(project):
    return Path(truewheel.env(project)["CMAKE_PREFIX_PATH"].split(os.pathsep)[-1])


def test_the_cache_follows_source_options_and_toolchain(own_cache, monkeypatch):
    project = make_project()
    first = prefix_of(project)
    built_at = (first / "lib64/libtiny.so").stat().st_mtime_ns
    assert prefix_of(shutil.copytree(project, "moved")) == first
    assert (first / "lib64/libtiny.so").stat().st_mtime_ns == built_at
    prefixes = {first, prefix_of(make_project(recipe=RECIPE.replace("42", "43")))}
    (project / "tiny/tiny.c").write_text("int tiny(void) { return 0; }")
    prefixes.add(prefix_of(project))
    monkeypatch.setenv("CC", "clang")
    assert len(prefixes | {prefix_of(project)}) == 4


def commands_recipe(*commands):
    return f'[tool.truewheel.deps.tiny]\npath = "tiny"\ncommands = {json.dumps(commands)}\n'


def test_two_builds_at_once_and_one_that_is_killed(own_cache, tmp_path):
    # The first run kills truewheel from inside, leaving a half-made prefix.
    once = f"test -e {tmp_path}/killed || {{ touch {tmp_path}/killed {{prefix}}/half; kill -9 $PPID; }}"
    project = make_project(recipe=commands_recipe(once, f"echo built >> {tmp_path}/count; sleep 1"))
    command = [sys.executable, "-m", "truewheel", "env", str(project)]
    assert subprocess.run(command, capture_output=True, check=False).returncode == -9
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert (tmp_path / "count").read_text() == "built\n" and not list(own_cache.rglob("half"))


def test_dependency_order_and_overrides(own_cache):
    top = """[tool.truewheel.deps.top]\npath = "tiny"\nneeds = ["tiny"]\nlibs = ["top"]\ncommands = ["false"]
linux.commands = ["mkdir {prefix}/lib", "echo '#include <tiny.h>' | cc -shared -xc - $LDFLAGS -ltiny -o {prefix}/lib/libtop.so"]
env = { TOP = "{lib}:{libs}" }\n"""
    variables = truewheel.env(make_project(recipe=top + RECIPE))
    assert variables["TOP"].endswith("/prefix/lib:top") and "include/tiny4" in variables["CPATH"]


def test_a_failing_build_shows_the_error_and_the_log(own_cache):
    project = make_project()
    (project / "tiny/tiny.c").write_text("int tiny(void) { return nonsense; }")
    outcome = cli("build", project)
    assert outcome.status == 1 and "nonsense" in outcome.err
    assert "nonsense" in Path(outcome.err.partition("The whole log is ")[2].strip().rstrip(".")).read_text()


def test_all_missing_tools_are_named_first(own_cache, monkeypatch):
    project = make_project("maturin")
    (project / "Cargo.lock").write_text('name = "clang-sys"')
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("LIBCLANG_PATH", "/nowhere")
    with pytest.raises(truewheel.TruewheelError) as caught:
        truewheel.build(project)
    assert {finding.file for finding in caught.value.findings} == {"cc", "cargo", "libclang"}


@pytest.mark.parametrize("kind", ["git", "url", "pypi"])
def test_sources(kind, own_cache, tmp_path, monkeypatch):
    source = tiny(tmp_path / "upstream/tiny-4.1")
    archive = Path(shutil.make_archive(tmp_path / "www/tiny/tiny-4.1", "gztar", source.parent))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    (archive.parent / "index.html").write_text(f'<a href="{archive.name}#sha256={digest}">{archive.name}</a>')
    for step in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "x"],
        ["tag", "v4"],
    ):
        run("git", *step, cwd=source)
    with serve_folder(tmp_path / "www") as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        lines = {
            "git": f'git = "{source}"\nrev = "v4"',
            "url": f'url = "{url}/tiny/{archive.name}"',
            "pypi": 'pypi = "tiny==4.1"',
        }
        pinned = RECIPE.replace('path = "tiny"', lines[kind] + '\nsha256 = "%s"' * (kind != "git"))
        if kind != "git":
            assert "sha256" in cli("env", make_project(recipe=pinned % ("0" * 64))).err
            assert cli("env", make_project(recipe=pinned % "")).status == 2
        assert (prefix_of(make_project(recipe=pinned.replace("%s", digest))) / "lib64/libtiny.so").exists()


def test_an_existing_prefix(decoy):
    recipe = f'[tool.truewheel.deps.tiny]\nprefix = "{decoy}"\nlibs = ["tiny"]\nmin-version = "%s"\n'
    assert prefix_of(make_project(recipe=recipe % "4.0")) == decoy
    assert "has tiny 4.1, below the declared 4.2" in cli("env", make_project(recipe=recipe % "4.2")).err


@pytest.mark.parametrize("where", ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "config"])
def test_the_users_rustflags_survive(where, monkeypatch):
    project = make_project("maturin")
    if where == "config":
        write(project, {"../.cargo/config.toml": '[build]\nrustflags = ["--cfg=mine"]'})
    else:
        monkeypatch.setenv(where, "--cfg=mine")
    flags = truewheel.env(project)["RUSTFLAGS" if where == "config" else where]
    assert flags.startswith("-Lnative=") and flags.endswith("--cfg=mine")


def test_env_as_shell_text():
    value = "it's $HOME `x` \\ \u2019"
    project = make_project(recipe=RECIPE.replace('"{libs}"', json.dumps(value)))
    assert run("sh", "-c", cli("env", project).out + 'printf %s "$TINY_LIBS"').stdout == value
    assert "$env:TINY_LIBS = 'it''s $HOME `x` \\ \u2019\u2019'\n" in cli("env", project, "--shell", "powershell").out
    assert cli("env", project, "--json").json["TINY_LIBS"] == value


def test_what_visual_studio_and_xcode_would_be_given(tmp_path):
    write(tmp_path / "p", {"x64/vc17/lib/tiny4120.lib": "", "x64/vc17/bin/tiny4120.dll": "", "include/tiny/tiny.h": ""})
    found = inspect_prefix(load_project(make_project()).recipes["windows"]["tiny"], tmp_path / "p", None, "")
    assert found.expand("{libs} {bin} {include}") == f"tiny4120 {tmp_path}/p/x64/vc17/bin {tmp_path}/p/include"
    assert target_of_triple("x86_64-pc-windows-msvc", "cc").cmake_generator(has_compiler_on_path=False) == ["-A", "x64"]
    mac = target_of_triple("arm64-apple-darwin24", "cc")
    options = mac.cmake_options(mac, {"macos": (12, 0)}, [])
    assert (options["CMAKE_OSX_DEPLOYMENT_TARGET"], options["CMAKE_OSX_ARCHITECTURES"]) == ("12.0", "arm64")


def test_the_toolchain_is_not_fetched_where_the_system_is_old_enough(own_cache):
    assert "CC" not in truewheel.env(make_project(settings='toolchain = "conda"\nsupport = { glibc = "2.99" }'))


def test_an_unpacked_sdist_builds_its_wheel_and_no_second_sdist():
    _, sdist = truewheel.build(make_project(), "dist", isolation=False).built
    shutil.unpack_archive(sdist.path, "unpacked")
    assert [built.status for built in truewheel.build("unpacked/demo-1.0", isolation=False).built] == ["verified"]


@pytest.mark.parametrize("backend", ["setuptools", "scikit-build-core"])
def test_a_changed_recipe_is_never_met_with_an_old_build_folder(backend):
    project = make_project(backend, recipe=RECIPE + '[tool.scikit-build]\nbuild-dir = "build"\n')
    write(project, {".gitignore": "build"})
    assert truewheel.build(project, "dist", isolation=False).ok
    tiny(project / "tiny", offset=1)
    result = truewheel.build(
        project, "dist", isolation=False, test="python -c 'import demo; assert demo.value() == 43'"
    )
    assert result.ok, result


def test_the_cache_follows_linked_folders_licences_and_what_is_needed(own_cache):
    top = '[tool.truewheel.deps.top]\npath = "top"\nneeds = ["tiny"]\ncommands = ["true"]\nlicense-files = ["TOP"]\n'
    project = make_project(recipe=top + commands_recipe("true") + 'env = { A = "1" }\n')
    write(project, {"shared/x.c": "1", "TOP": "1", "top/x": ""})
    (project / "top/shared").symlink_to("../shared")
    prefixes = {prefix_of(project)}
    for file in ("shared/x.c", "TOP", "pyproject.toml"):
        (project / file).write_text((project / file).read_text().replace('A = "1"', 'A = "2"') + "\n")
        prefixes.add(prefix_of(project))
    assert len(prefixes) == 4


def test_neither_built_wheels_nor_our_own_variables_cause_a_rebuild(own_cache, monkeypatch):
    project = make_project(recipe=RECIPE.replace('path = "tiny"', 'path = "."\nsubdirectory = "tiny"'))
    variables = truewheel.env(project)
    write(project, {"dist/demo-1.0-py3-none-any.whl": "", "dist/demo-1.0.tar.gz": "", "demo.egg-info/PKG-INFO": ""})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert truewheel.env(project) == {}


def test_an_sdist_that_could_not_be_built_is_not_written():
    project = make_project()
    (project / "MANIFEST.in").unlink()
    wheel, sdist = truewheel.build(project, "dist", isolation=False).built
    assert (wheel.status, sdist.status, list(Path("dist").iterdir())) == ("verified", "failed", [wheel.path])
    assert "lacks the source of tiny" in sdist.findings[0].message


def test_the_sdist_does_not_take_in_the_wheels():
    project = make_project("scikit-build-core")
    _, sdist = truewheel.build(project, isolation=False).built
    assert ".whl" not in run("tar", "-tf", sdist.path).stdout and not sdist.findings
    _, sdist = truewheel.build(project, isolation=False).built
    assert "holds the earlier wheels in dist" in sdist.findings[0].message


def test_the_sdist_of_a_workspace_with_pyproject_at_its_root():
    project = make_project("maturin", recipe=RECIPE + '[tool.maturin]\nmanifest-path = "project/Cargo.toml"\n')
    for name in ("pyproject.toml", "tiny"):
        (project / name).rename(project.parent / name)
    with (project.parent / "pyproject.toml").open("a") as file:
        file.write('include = [{ path = "tiny/*", format = "sdist" }]\n')
    _, sdist = truewheel.build(project.parent, "dist").built
    assert sdist.status == "checked", sdist
    shutil.unpack_archive(sdist.path, "unpacked")
    assert prefix_of("unpacked/demo-1.0") == prefix_of(project.parent)


@pytest.mark.parametrize(
    ("table", "settings"), [("all-features = true", {}), ("", {"build-args": "--features extra"})], ids=["table", "-C"]
)
def test_crates_behind_a_feature_and_vendored_ones_are_credited(table, settings):
    project = make_project("maturin", recipe=f"{RECIPE}[tool.maturin]\n{table}\n")
    manifest = (project / "Cargo.toml").read_text()
    optional = 'extra = { path = "extra", optional = true }\nown = { path = "own" }\n[package.metadata]'
    write(project, {"Cargo.toml": manifest.replace("[package.metadata]", optional), "extra/LICENSE": "extra's licence"})
    for name in ("extra", "own"):
        write(project / name, {"Cargo.toml": f'[package]\nname = "{name}"\nversion = "2.0.0"\n', "src/lib.rs": ""})
    wheel = truewheel.build(project, "dist", config_settings=settings).built[0].path
    assert wheels.read(wheel, "extra-2.0.0/LICENSE") == b"extra's licence"
    names = {owner.rpartition("-")[0] for owner in credited(wheel)}
    assert "pyo3-ffi" in names and "own" not in names


def test_what_a_static_recipe_contains_is_credited_without_a_licence_of_its_own():
    recipe = RECIPE.replace("ANSWER = 42", "ANSWER = 42, BUILD_SHARED_LIBS = false")
    project = make_project(recipe=recipe.replace('license = "Zlib"\nlicense-files = ["COPYING"]\n', ""))
    (project / "tiny/COPYING").unlink()
    built = truewheel.build(project, "dist", isolation=False).built[0]
    assert wheels.read(built.path, "inner/INNER") == b"inner's licence"
    assert ("no-license-text", "tiny") in [(finding.code, finding.file) for finding in built.findings]


def test_a_local_wheel_finds_the_recipes_other_library(wrapper, venv):
    second = "add_library(part part.c)\ntarget_link_libraries(tiny part)\ninstall(TARGETS part DESTINATION lib64)\n"
    files = {"tiny.c": "int part(void); int tiny(void) { return part(); }", "part.c": "int part(void) { return 7; }"}
    write(wrapper / "tiny", {**files, "CMakeLists.txt": CMAKE + second})
    run("uv", "pip", "install", "--python", venv, truewheel.build(wrapper, local=True).built[0].path)
    assert run(venv, "-c", "import pkg; print(pkg.value())").stdout == "7\n"


def test_a_variants_cmake_options_are_not_dropped_silently(wrapper):
    file = wrapper / "pyproject.toml"
    file.write_text(file.read_text().replace("cmake = { ANSWER = 42 }", 'commands = ["true"]'))
    with pytest.raises(truewheel.UsageError, match="does not run CMake for tiny"):
        truewheel.build(wrapper, variant="big")


def test_the_backend_takes_the_version_from_the_version_file(wrapper):
    head = '[build-system]\nrequires = ["truewheel", "hatchling"]\nbuild-backend = "truewheel.backend"\n'
    head += '[project]\nname = "pkg"\ndynamic = ["version"]\n'
    head += '[tool.truewheel]\nbackend = "hatchling"\nversion = { sdk-file = "version.txt" }\n'
    write(wrapper, {"pyproject.toml": head + RECIPE + LIBRARY, "version.txt": "4.1"})
    run(sys.executable, "-m", "build", "-nx", "-o", "dist", wrapper)
    assert [path.name[:8] for path in sorted(Path("dist").iterdir())] == ["pkg-4.1-", "pkg-4.1."]


def test_develop_with_meson_outlives_the_command(venv):
    assert cli("develop", make_project("meson-python"), "--python", venv).status == 0
    Path("workspace/project/meson.build").touch()  # So that the import runs meson, not only ninja.
    assert answer(venv) == "42"


def test_another_packages_version_is_not_taken_for_the_prefixs(tmp_path):
    write("prefix", {"lib/pkgconfig/tinyxml.pc": "Version: 9.0\n"})
    recipe = f'[tool.truewheel.deps.tiny]\nprefix = "{tmp_path}/prefix"\nmin-version = "4.0"\n'
    assert "has no pkg-config or CMake file that shows tiny" in cli("env", make_project(recipe=recipe)).err


def test_a_cxx_compiler_is_asked_for_only_where_it_may_be_needed(own_cache, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    project = make_project()
    assert cli("env", project).status == 0
    write(project / "tiny", {"CMakeLists.txt": CMAKE.replace("tiny C)", "tiny)")})
    assert "absent++: is needed for this build" in cli("env", project).err


def test_setuptools_rust():
    project = make_project("maturin")
    head = '[build-system]\nrequires = ["setuptools_rust"]\n[project]\nname = "demo"\nversion = "1.0"\n'
    tables = '[tool.setuptools]\npackages = []\n[[tool.setuptools-rust.ext-modules]]\ntarget = "demo"\nbinding = "NoBinding"\n'
    write(project, {"pyproject.toml": head + tables + RECIPE})
    wheel, sdist = truewheel.build(project, "dist").built
    assert wheel.status == "verified" and b"pyo3-ffi" in wheels.read(wheel.path, "truewheel.cdx.json")
    assert "lacks Cargo.toml" in sdist.findings[0].message


def test_cargo_links_an_existing_prefix_again_when_it_is_updated():
    project = make_project("maturin", '[tool.truewheel.deps.tiny]\nprefix = "sdk"\nlibs = ["tiny"]\n')
    (project / "sdk/lib").mkdir(parents=True)
    for answer, status in ((41, "failed"), (42, "verified")):
        run("cc", "-c", "-fPIC", f"-DANSWER={answer}", project / "tiny/tiny.c")
        run("ar", "rcs", project / "sdk/lib/libtiny.a", "tiny.o")
        assert truewheel.build(project, "dist", isolation=False).built[0].status == status
