import os

import pytest
from hypothesis import settings

from support.elf import ElfWorkshop
from support.macho import MachOWorkshop
from support.pe import PeWorkshop

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

_AMBIENT = ("LD_LIBRARY_PATH", "DYLD_", "SOURCE_DATE_EPOCH", "GITHUB_", "MACOSX_DEPLOYMENT_TARGET", "NO_COLOR")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's variables or this repository's pyproject.toml."""
    for name in [name for name in os.environ if name.startswith(_AMBIENT)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def elf(tmp_path):
    return ElfWorkshop(tmp_path)


@pytest.fixture
def mac(tmp_path):
    return MachOWorkshop(tmp_path)


@pytest.fixture
def win(tmp_path):
    return PeWorkshop(tmp_path)


@pytest.fixture
def simple(elf):
    """An unrepaired Linux wheel whose extension needs libdep, which is in `elf.libs`."""
    elf.library()
    return elf.wheel(elf.extension())
