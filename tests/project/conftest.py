import shutil
import sys

import pytest

from support.compiled_project import tiny
from support.rigs import REPOSITORY, run
from support.sdk_project import EXAMPLE


@pytest.fixture
def decoy(tmp_path, monkeypatch):
    """Another tiny, which every search variable points to."""
    prefix = tmp_path / "decoy"
    run(
        "cmake",
        "-S",
        tiny(tmp_path / "decoy-source", 100),
        "-B",
        "decoy-build",
        "-DBUILD_SHARED_LIBS=ON",
        f"-DCMAKE_INSTALL_PREFIX={prefix}",
    )
    run("cmake", "--build", "decoy-build", "--target", "install")
    lib, include = prefix / "lib64", prefix / "include/tiny4"
    variables = {
        "CMAKE_PREFIX_PATH": prefix,
        "PKG_CONFIG_PATH": lib / "pkgconfig",
        "CPATH": include,
        "CFLAGS": f"-I{include}",
    }
    variables |= {"LIBRARY_PATH": lib, "LD_LIBRARY_PATH": lib, "LDFLAGS": f"-L{lib}", "RUSTFLAGS": f"-L{lib}"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return prefix


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def venv(tmp_path, index):
    """An empty environment, and truewheel's own wheel where installers find it."""
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", index, cwd=REPOSITORY)
    run("uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    return tmp_path / "venv/bin/python"


@pytest.fixture(scope="session")
def sdks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdks")
    run(EXAMPLE / "sdk/build-sdks", folder)
    return folder


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "my project")


@pytest.fixture
def linux_sdk(sdks, tmp_path):
    return shutil.copytree(sdks / "cpu/linux-x86_64/FaceSDK", tmp_path / "sdk", symlinks=True)
