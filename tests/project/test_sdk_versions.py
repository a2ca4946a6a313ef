"""Where an SDK's version is found, and what it is held against."""

import shutil
from pathlib import Path

import pytest

from support.sdk_project import build, configure, refusal
from support.workshop import cli
from truewheel import TruewheelError
from truewheel.config.project import load_project
from truewheel.project.sdk.find import find_slices
from truewheel.project.sdk.versions import decide_versions

pytestmark = pytest.mark.usefixtures("index")

FROM_THE_SDK = 'version = { sdk-file = "version.txt", suffix-file = "post" }'


@pytest.mark.parametrize(
    ("files", "named", "outcome"),
    [
        ("a/version.txt", "a/Face/lib", "2.0"),
        ("a/version.txt", "a/Face/lib/libFaceSDK.so", "2.0"),
        ("a/Face/lib/info/version.txt", "a", "2.0"),
        ("a/Face/share/face/version.txt", "a/Face/lib", "2.0"),
        ("a/doc/version.txt b/doc/version.txt b/lib/libFaceSDK.a", ".", "2.0"),
        ("doc/version.txt", ".", "2.0"),
        ("a/version.txt a/Face/doc/version.txt", "a", "2.0"),
        ("a/doc/version.txt a/share/version.txt", "a", "differs between"),
        ("b/version.txt b/lib/libFaceSDK.a", ".", "has no version.txt"),
        ("win64/version.txt", ".", "has no version.txt"),
        ("b/version.txt", "a", "has no version.txt"),
        ("a/third_party/zlib/version.txt", "a", "has no version.txt"),
        ("a/zlib/version.txt a/zlib/lib/libz.so.1", "a", "has no version.txt"),
        ("../version.txt", ".", "has no version.txt"),
    ],
)
def test_which_version_file_is_the_slices(project, linux_sdk, tmp_path, files, named, outcome):
    """The first of `files` holds 2.0, and the others 3.0."""
    (project / "version.txt").unlink()
    shutil.copytree(linux_sdk / "lib", "all/a/Face/lib")
    for index, file in enumerate(files.split()):
        Path("all", file).parent.mkdir(parents=True, exist_ok=True)
        Path("all", file).write_text("3.0" if index else "2.0")
    loaded = load_project(project)
    (libraries,) = find_slices([Path("all", named)], loaded.libraries, tmp_path).values()
    try:
        assert decide_versions(loaded, libraries.values()).sdk == outcome
    except TruewheelError as error:
        assert not outcome[0].isdigit() and outcome in str(error)


@pytest.mark.parametrize("named", [".", "lib/libFaceSDK.so"])
def test_a_wrapper_for_another_release_of_the_sdk(project, linux_sdk, named):
    (project / "version.txt").write_text("1.3.9")
    outcome = cli("build", project, "--no-isolation", "--local", "--sdk", linux_sdk / named)
    assert outcome.status == 0 and "the wrapper is for 1.3.9, but the SDK is 1.4.0" in outcome.err


def test_a_stated_version_is_not_overruled_in_silence(project, linux_sdk):
    configure(project, 'dynamic = ["version"]', 'version = "1.3.9"')
    outcome = cli("build", project, "--no-isolation", "--local", "--sdk", linux_sdk)
    assert outcome.status == 0 and "has the version 1.3.9, but is released as 1.4.0.post3" in outcome.err


def test_the_cure_for_a_wrapper_with_no_version(project, linux_sdk):
    (project / "version.txt").unlink()
    configure(project, FROM_THE_SDK, "")
    message = refusal(project, "--sdk", linux_sdk)
    assert "would be released as 0.0.0" in message and FROM_THE_SDK in message


def test_a_setup_py_finds_the_version_file_that_the_sdks_build_generates(project, linux_sdk):
    (project / "version.txt").unlink()
    (project / "setup.py").write_text(
        "import setuptools; assert float(open('version.txt').read()[:3]); setuptools.setup()"
    )
    assert build(project, "--sdk", linux_sdk, "--local") and not (project / "version.txt").exists()
