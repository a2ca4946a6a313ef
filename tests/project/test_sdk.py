import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

import truewheel
from support import elf as tools
from support import pe, wheels
from support.macho import BOTH, assert_sound
from support.rigs import REPOSITORY, rig, run
from support.sdk_project import EXAMPLE, VERSION_FUNCTION, build, configure, refusal, tree
from support.workshop import cli

pytestmark = pytest.mark.usefixtures("index")


def test_one_command_builds_every_platform_and_the_wheels_run(project, sdks, tmp_path, monkeypatch):
    before = tree(project)
    outcome = cli("build", project, "--sdk", sdks / "cpu", "-o", "dist")
    assert (outcome.status, tree(project)) == (0, before)
    assert [line for line in outcome.err.splitlines() if not line.startswith("[")] == []
    statuses = {line.split("-none-")[1].split(".whl")[0]: line[:13].strip() for line in outcome.out.splitlines()}
    assert statuses == {
        "manylinux1_x86_64.manylinux_2_5_x86_64": "verified",
        "manylinux2014_aarch64.manylinux_2_17_aarch64": "not verified",
        "macosx_11_0_arm64": "not verified",
        "macosx_11_0_x86_64": "not verified",
        "win_amd64": "not verified",
    }
    assert cli("check", "dist", "--strict", "--for", "pypi").status == 0

    def wheel(platform):
        return next(Path("dist").glob(f"facesdk-1.4.0.post3-py3-none-*{platform}.whl"))

    pe.start_wine()
    for name, value in pe.wine_environment().items():
        monkeypatch.setenv(name, value)
    *qemu, arm_python = tools.python_on_aarch64()
    pythons = [rig(f"python-{version}") / "bin/python" for version in ("3.7", "3.14")]
    for platform, options in {
        "2_5_x86_64": {"python": pythons},
        "aarch64": {"python": [arm_python], "runner": qemu},
        "win_amd64": {"python": [pe.windows_python()], "runner": ["wine"]},
    }.items():
        result = truewheel.verify(wheel(platform), project=project, **options)
        assert result.ok and all(run.tested for run in result.runs), result
    assert_sound(wheels.install(wheel("arm64"), tmp_path / "mac") / "facesdk/libs/darwin/arm64/libFaceSDK.dylib")
    assert not [member for member in wheels.members(wheel("arm64")) if "model" in member]


BACKENDS = {
    "hatchling": ('"hatchling"', "hatchling.build"),
    "flit-core": ('"flit-core"', "flit_core.buildapi"),
    "setuptools": ('"setuptools"', "setuptools.build_meta"),
}


@pytest.mark.parametrize("backend", [*BACKENDS, "setup.py"])
def test_each_backend_and_no_stale_library(project, linux_sdk, sdks, backend):
    if backend == "setup.py":
        configure(project, (project / "pyproject.toml").read_text().partition("[tool.truewheel]")[0], "")
        arguments = "name='facesdk', version='0', package_dir={'': 'src'}, packages=['facesdk'], package_data={'': ['libs/*/*/*']}"
        (project / "setup.py").write_text(f"import setuptools; setuptools.setup({arguments})")
    else:
        configure(project, '"setuptools>=77"', BACKENDS[backend][0])
        configure(project, "setuptools.build_meta", BACKENDS[backend][1])
    for stale in ("src/facesdk/libs/linux/arm64", "build/lib/facesdk/libs/linux/arm64"):
        shutil.copytree(sdks / "cpu/linux-aarch64/FaceSDK/lib", project / stale)
    (wheel,) = build(project, "--sdk", linux_sdk)
    assert wheel.name.startswith("facesdk-1.4.0.post3-py3-none-manylinux")
    assert [member for member in wheels.members(wheel) if ".so" in member] == ["facesdk/libs/linux/x64/libFaceSDK.so"]


@pytest.mark.parametrize("form", ["library", "lib folder", "zip", "gztar"])
def test_the_forms_of_an_sdk(project, linux_sdk, form):
    (project / "version.txt").write_text("1.4")
    forms = {"library": linux_sdk / "lib/libFaceSDK.so.1", "lib folder": linux_sdk / "lib"}
    (wheel,) = build(project, "--sdk", forms.get(form) or shutil.make_archive("archive", form, linux_sdk))
    assert wheel.name.startswith("facesdk-1.4.post3-" if form == "library" else "facesdk-1.4.0.post3-")


def test_the_sdks_own_dependencies_are_bundled_unless_local(project, linux_sdk, elf):
    elf.libs = linux_sdk / "lib"
    elf.library("helper")
    code = (EXAMPLE / "sdk/facesdk.c").read_text()
    elf.library("x", code, '-DFACESDK_VERSION="1.4.0"', "-Wl,--no-as-needed", "-lhelper", file="libFaceSDK.so.1.4.0")
    local, repaired = build(project, "--sdk", linux_sdk, "--local") and build(project, "--sdk", linux_sdk)
    assert (wheels.platform_tags(local), wheels.manifest(local)["bundled"]) == (["linux_x86_64"], {})
    assert list(wheels.manifest(repaired)["bundled"].values()) == ["libhelper.so"]


def test_local_is_suggested_when_no_policy_fits(project, elf):
    code = VERSION_FUNCTION % "1.4.0" + "extern int __libc_enable_secure; int *keep = &__libc_enable_secure;"
    configure(project, 'glibc = "2.17", ', "")
    assert "--local" in refusal(project, "--sdk", elf.library("x", code, file="libFaceSDK.so"))


def test_a_universal_dylib_gives_a_wheel_for_each_architecture(project, mac):
    built = build(project, "--sdk", mac.library("FaceSDK", archs=BOTH))
    assert [wheels.platform_tags(wheel) for wheel in built] == [["macosx_11_0_arm64"], ["macosx_11_0_x86_64"]]


def test_a_wheel_whose_test_fails_never_reaches_dist(project, linux_sdk):
    assert "failed with status 3" in refusal(project, "--sdk", linux_sdk, "--test", "python -c 'exit(3)'")


@pytest.mark.parametrize(
    ("sdk_text", "suffix", "version"),
    [
        (b"1.4.0", "", "1.4.0"),
        (b"\xef\xbb\xbfv1.4.0\r\n\r\n", "post3\r\n", "1.4.0.post3"),
        (b"GCC Version: 12.2\nFace SDK Version: V1.4.0\nBuilt: 2026\n", "3", "1.4.0.post3"),
        (b"FaceSDK Version: 1.4.0 (build 77)\nCUDA Version: 12.1\n", "", "1.4.0"),
        ("Name Version: 1.4.0\r\n".encode("utf-16"), "\ufeff.post0", "1.4.0.post0"),
    ],
)
def test_version_files(project, linux_sdk, sdk_text, suffix, version):
    (linux_sdk / "version.txt").write_bytes(sdk_text)
    (project / "post").write_text(suffix)
    assert build(project, "--sdk", linux_sdk, "--local")[0].name.startswith(f"facesdk-{version}-")


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("sdk/version.txt", None, "has no version.txt"),
        ("sdk/version.txt", "unknown", "holds no version"),
        ("sdk/version.txt", "1.4.0\n1.5.0", "holds 1.4.0 and 1.5.0"),
        ("sdk/version.txt", "1.5.0", "reports 1.4.0 from face_version(), but its version file says 1.5.0"),
        ("sdk/version.txt", "1.4.0-rc1", "reports 1.4.0 from face_version(), but its version file says 1.4.0rc1"),
        ("sdk/version.txt", "Face Version: 1.4.0 (build 77)\nCUDA Version: 12.1", "holds 1.4.0 and 12.1"),
        ("sdk/version.txt", "Face Version: 1.4.0 beta\nCUDA Version: 12.1", "whose version is not clear"),
        ("my project/post", "three", "cannot follow the version"),
        ("my project/post", None, "post: cannot be read"),
    ],
)
def test_version_refusals(project, linux_sdk, file, text, cause):
    Path(file).unlink() if text is None else Path(file).write_text(text)
    assert cause in refusal(project, "--sdk", linux_sdk)


def test_slices_that_disagree(project, linux_sdk, sdks):
    (linux_sdk / "version.txt").write_text("1.3")
    assert "differs between the SDKs" in refusal(project, "--sdk", linux_sdk, "--sdk", sdks / "cpu/macosx-arm64")


def test_several_candidates(project, sdks):
    message = refusal(project, "--sdk", sdks)
    assert "several candidates for Linux x86_64" in message and "cpu/linux" in message and "npu/linux" in message


@pytest.mark.parametrize(
    ("file", "named", "cause"),
    [
        ("apple/libFaceSDK.a", "apple/libFaceSDK.a", "Pass the shared library instead"),
        ("apple/libFaceSDK.a", "apple", "Pass the shared library instead"),
        ("apple/FaceSDK.framework/FaceSDK", "apple/FaceSDK.framework", "SDKs/macosx-arm64/FaceSDK/lib"),
        ("apple/FaceSDK.xcframework/macos/libFaceSDK.dylib", "apple", ".xcframework"),
        ("apple/libOther.dylib", "apple", "holds no shared library named FaceSDK"),
        ("apple/libFaceSDK.dylib", "absent", "does not exist"),
    ],
)
def test_what_is_not_a_usable_sdk(project, mac, file, named, cause):
    mac.library().rename(mac.output(file, mac.root))
    assert cause in refusal(project, "--sdk", named)


def test_an_ios_slice_is_passed_over_or_refused(project, mac, sdks):
    shutil.copytree(sdks / "cpu/macosx-arm64", "SDKs/macosx-arm64")
    mac.library("FaceSDK", folder=mac.root / "SDKs/iphoneos/lib", platform="ios", minimum="14.0")
    assert "is for iOS" in refusal(project, "--sdk", "SDKs/iphoneos")
    assert len(build(project, "--sdk", "SDKs")) == 1


@pytest.mark.parametrize(("name", "link"), [("../escape", None), ("link", "/etc")])
def test_an_archive_that_reaches_outside(project, name, link):
    with tarfile.open("sdk.tar", "w") as archive:
        info = tarfile.TarInfo(name)
        info.type, info.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
        archive.addfile(info)
    assert "leads outside the archive" in refusal(project, "--sdk", "sdk.tar")


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("version-function", "version_function", ["--sdk", "."], "Did you mean 'version-function'?"),
        ("sdk-file", "sdkfile", ["--sdk", "."], "Did you mean 'sdk-file'?"),
        ('"facesdk/libs', '"../libs', ["--sdk", "."], "is not a folder in the wheel"),
        ("", "", ["--sdk", ".", "--variant", "nup"], "Did you mean 'npu'?"),
        ("", "", [], "Pass `--sdk PATH`"),
    ],
)
def test_wrong_calls(project, old, new, options, cause):
    configure(project, old, new)
    assert cause in refusal(project, *options, status=2)


def test_variants(project, sdks, linux_sdk, tmp_path):
    configure(project, "hint =", "dependencies = [\"npu-tools; sys_platform == 'other'\"]\nhint =")
    cpu, npu = build(project, "--sdk", linux_sdk) and build(project, "--sdk", sdks / "npu", "--variant", "npu")
    assert npu.name.startswith("facesdk_npu-1.4.0.post3-")
    assert b"Name: facesdk-npu\n" in wheels.read(npu, "METADATA") and b"npu-tools" in wheels.read(npu, "METADATA")
    assert wheels.manifest(npu)["external"] == ["libnpurt.so.2"]
    assert cli("check", "dist").status == 0
    site = tmp_path / "site"

    def attempt(wheel, **env):
        run("uv", "pip", "install", "--python", sys.executable, "--target", site, wheel)
        return run(sys.executable, project / "examples/detect.py", env={"PYTHONPATH": site, **env}, check=False)

    assert (
        "It needs libnpurt.so.2, which this machine lacks. Install the NPU runtime, version 2." in attempt(npu).stderr
    )
    assert "face at (23, 11)" in attempt(npu, LD_LIBRARY_PATH=sdks / "vendor").stdout
    assert "facesdk and facesdk_npu are installed over each other" in attempt(cpu).stderr


def test_develop_follows_the_wrapper_and_the_library(project, linux_sdk, elf, tmp_path, monkeypatch):
    run("uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    elf.libs = linux_sdk / "lib"
    elf.library("helper", value=1)
    code = "int helper(void); int answer(void) { return helper() + %d; }"
    elf.library("x", code % 1, "-lhelper", file="libFaceSDK.so.1.4.0")
    outcome = cli("develop", project, "--sdk", linux_sdk)
    assert outcome.status == 0, outcome.err
    python = tmp_path / "venv/bin/python"
    assert run(python, "-c", "import facesdk; print(facesdk._library.answer())").stdout == "2\n"
    elf.library("x", code % 5, "-lhelper", file="libFaceSDK.so.1.4.0")
    with (project / "src/facesdk/__init__.py").open("a") as wrapper:
        wrapper.write("answer = _library.answer()\n")
    assert run(python, "-c", "import facesdk; print(facesdk.answer)").stdout == "6\n"
    run("uv", "pip", "uninstall", "facesdk")
    assert not list((tmp_path / "venv").rglob("*facesdk*.pth"))


def test_the_guides_commands(tmp_path, monkeypatch):
    """Every sh block of the guide, in order, in a copy of the example."""
    blocks = (REPOSITORY / "docs/prebuilt-sdk.md").read_text().split("```sh\n")[1:]
    script = "\n".join(block.partition("```")[0] for block in blocks)
    shutil.copytree(EXAMPLE, "examples/facesdk")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    result = run("bash", "-euc", script, env={"PATH": path})
    assert "truewheel build" in script and "face at (23, 11)" in result.stdout
    assert "verified" in result.stdout


def test_the_backend_can_ask_git_from_a_worktrees_subfolder(project, linux_sdk, tmp_path):
    asks = "import subprocess, setuptools; assert b'post' in subprocess.check_output(['git', 'ls-files']).split(); setuptools.setup()"
    (project / "setup.py").write_text(asks)
    shutil.copytree(project, "repository/python")
    commit = ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "x"]
    for step in (["init", "-q"], ["add", "."], commit, ["worktree", "add", "-q", "../worktree"]):
        run("git", *step, cwd="repository")
    assert build(tmp_path / "worktree/python", "--sdk", linux_sdk, "--local")


def test_a_version_made_from_git_or_from_a_file_above_is_the_real_trees(project, linux_sdk, tmp_path):
    configure(project, 'version = { sdk-file = "version.txt", suffix-file = "post" }', "")
    asks = "subprocess.check_output(['git', 'describe', '--tags', '--dirty=+edited'], text=True).strip()"
    version = f"{asks} + open('../SUFFIX').read()"
    (project / "setup.py").write_text(f"import subprocess, setuptools; setuptools.setup(version={version})")
    shutil.copytree(project, "repository/python")
    Path("repository/README").write_text("tracked")
    commit = ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "x"]
    for step in (["init", "-q"], ["add", "."], commit, ["tag", "2.5"]):
        run("git", *step, cwd="repository")
    Path("repository/SUFFIX").write_text(".post1")
    assert build(tmp_path / "repository/python", "--sdk", linux_sdk, "--local")[0].name.startswith("facesdk-2.5.post1-")


def test_a_file_above_a_project_without_git(project, linux_sdk, tmp_path):
    (tmp_path / "README.md").write_text("From above.")
    (project / "setup.py").write_text("import setuptools; open('../README.md'); setuptools.setup()")
    assert build(project, "--sdk", linux_sdk, "--local")


def test_local_is_for_this_machines_slice_alone(project, sdks):
    assert "but this machine is Linux x86_64" in refusal(project, "--sdk", sdks / "cpu/macosx-arm64", "--local")
    assert [wheels.platform_tags(wheel) for wheel in build(project, "--sdk", sdks / "cpu", "--local")] == [
        ["linux_x86_64"]
    ]


def test_an_sdk_inside_the_project_keeps_the_files_that_the_project_packages(project, linux_sdk):
    inside = shutil.copytree(linux_sdk, project / "sdk/linux", symlinks=True)
    (inside / "EULA").write_text("terms")
    configure(project, "requires-python", 'license-files = ["sdk/linux/EULA"]\nrequires-python')
    assert wheels.read(*build(project, "--sdk", inside), "EULA") == b"terms"


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_slice_whose_library_is_not_one(project, linux_sdk, content):
    (linux_sdk / "windows").mkdir()
    (linux_sdk / "windows/FaceSDK.dll").write_bytes(content)
    assert "windows/FaceSDK.dll: is not a shared library" in refusal(project, "--sdk", linux_sdk)


def test_linked_slices_are_followed_and_loops_are_not(project, sdks):
    Path("all").mkdir()
    for name, target in {"mac": sdks / "cpu/macosx-arm64", "loop": ".", "up": ".."}.items():
        Path("all", name).symlink_to(target)
    assert len(build(project, "--sdk", "all")) == 1


def test_leftovers_of_other_variants_stay_out_and_an_extension_is_refused(project, linux_sdk, elf):
    configure(project, "[tool.truewheel]\n", '[tool.setuptools.package-data]\n"*" = ["**/*"]\n[tool.truewheel]\n')
    package = project / "src/facesdk"
    (package / "libs").mkdir()
    for name in ("libFaceSDK_trt.so", "libnpurt.so.2", "libs/libother.so", "libown.so"):
        shutil.copy(elf.library(), package / name)
    (wheel,) = build(project, "--sdk", linux_sdk, "--local")
    assert {Path(name).name for name in wheels.members(wheel) if ".so" in name} == {"libFaceSDK.so", "libown.so"}
    wheel.unlink()
    for suffix in ("cpython-311-x86_64-linux-gnu.so", "abi3t.so", "pypy311-pp73-x86_64-linux-gnu.so"):
        extension = shutil.copy(elf.library(), package / f"facesdk.{suffix}")
        assert "is an extension module" in refusal(project, "--sdk", linux_sdk, "--local")
        Path(extension).unlink()


def test_a_version_function_that_crashes(project, elf):
    code = "const char *face_version(void) { return *(char **)0; }"
    assert "face_version() crashed" in refusal(
        project, "--sdk", elf.library("x", code, file="libFaceSDK.so"), "--local"
    )


def test_a_variant_from_the_plain_sdk_and_an_extra_that_names_its_own_project(project, linux_sdk):
    extras = 'optional-dependencies = { a = ["facesdk-models"], all = ["FaceSDK[a]"] }'
    configure(project, "requires-python", f"{extras}\nrequires-python")
    outcome = cli("build", project, "--no-isolation", "-o", "dist", "--sdk", linux_sdk, "--variant", "npu")
    assert "links none of the variant's externals (libnpurt.so.*)" in outcome.err
    metadata = wheels.read(*Path("dist").iterdir(), "METADATA")
    assert b"Requires-Dist: facesdk-npu[a]" in metadata and b"Requires-Dist: facesdk-models" in metadata


@pytest.mark.parametrize("backend", BACKENDS)
def test_develop_has_the_sdks_version_and_the_real_folder(project, linux_sdk, tmp_path, backend):
    configure(project, '"setuptools>=77"', BACKENDS[backend][0])
    configure(project, "setuptools.build_meta", BACKENDS[backend][1])
    (project / "src/facesdk").rename(project / "facesdk")  # For this layout, setuptools writes an import hook.
    shutil.rmtree(project / "src"), shutil.rmtree(project / "sdk")
    project = project.rename(tmp_path / "it's mine")
    run("uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    outcome = cli("develop", project, "--sdk", linux_sdk, "--python", python := tmp_path / "venv/bin/python")
    assert outcome.status == 0, outcome.err
    code = "import facesdk, importlib.metadata as m; print(m.version('facesdk'), facesdk.__file__)"
    assert run(python, "-c", code).stdout == f"1.4.0.post3 {project}/facesdk/__init__.py\n"


def test_develop_does_not_install_into_truewheels_own_environment(project, linux_sdk, tmp_path, monkeypatch):
    (tmp_path / "uv-receipt.toml").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(truewheel.UsageError, match="no virtual environment is active"):
        truewheel.develop(project, sdk=[linux_sdk])
