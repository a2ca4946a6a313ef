"""What was released, and so must keep working. These tests use only the public surface, and no message's wording.

Additions pass. When one fails, the change breaks somebody's program or stored file: mend the change, not the test.
"""

import shutil

import pytest

from support.elf import ElfWorkshop
from support.indexes import mock_index

WRAPPER = """\
[build-system]
requires = ["flit-core"]
build-backend = "flit_core.buildapi"

[project]
name = "wrapper"
description = "Wraps a library."
dynamic = ["version"]

[tool.truewheel]
version = { sdk-file = "version.txt" }

[tool.truewheel.library.Face]
into = "wrapper/libs/{os}/{arch}"
version-function = "face_version"

[tool.truewheel.variants.npu]
external = ["libnpu.so"]
hint = "Ask the vendor for the runtime."
"""


@pytest.fixture(scope="session")
def _compiled(tmp_path_factory):
    elf = ElfWorkshop(tmp_path_factory.mktemp("compiled"))
    elf.library()
    return elf.wheel(elf.extension()), elf.libs


@pytest.fixture
def raw(_compiled, tmp_path):
    """An unrepaired wheel whose extension needs libdep.so, which is in `libs`."""
    (tmp_path / "raw").mkdir()
    return shutil.copy(_compiled[0], tmp_path / "raw" / _compiled[0].name)


@pytest.fixture
def libs(_compiled, tmp_path):
    return shutil.copytree(_compiled[1], tmp_path / "libs")


@pytest.fixture
def repaired(elf, raw, libs):
    return elf.repair(raw, "-L", libs, search=False)


@pytest.fixture
def wrapper(tmp_path):
    """A project that wraps the library Face, and has no loader yet."""
    root = tmp_path / "project"
    (root / "wrapper").mkdir(parents=True)
    (root / "wrapper/__init__.py").write_text("")
    (root / "pyproject.toml").write_text(WRAPPER)
    return root


@pytest.fixture
def face(elf):
    """Compiles libFace.so into a folder, with the version that it is to report."""

    def compile_into(folder, version="1.4.0", needs=None):
        code = f'const char *face_version(void) {{ return "{version}"; }}'
        code += f"int {needs}(void); int face(void) {{ return {needs}(); }}" if needs else ""
        return elf.library("Face", code, folder=folder, calls=[needs] if needs else [])

    return compile_into


@pytest.fixture
def sdk(face, tmp_path):
    face(tmp_path / "sdk/lib")
    (tmp_path / "sdk/version.txt").write_text("1.4.0\n")
    return tmp_path / "sdk"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An index on loopback, with credentials for it, and no ~/.pypirc."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TWINE_USERNAME", "alice")
    monkeypatch.setenv("TWINE_PASSWORD", "s3cret")
    with mock_index() as index:
        index.upload_url = f"{index.url}/legacy/"
        yield index
