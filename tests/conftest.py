import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings

from support.elf import ElfWorkshop
from support.macho import MachOWorkshop
from support.pe import PeWorkshop
from support.rigs import RIGS, rig
from support.wasm import WasmWorkshop

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

_AMBIENT = (
    "LD_LIBRARY_PATH",
    "DYLD_",
    "SOURCE_DATE_EPOCH",
    "GITHUB_",
    "MACOSX_DEPLOYMENT_TARGET",
    "NO_COLOR",
    "TWINE_",
    "AUDITWHEEL_",
    "ACTIONS_",
    "GITLAB_CI",
    "RUSTFLAGS",
)


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, empty_home):
    """No test sees the developer's variables or home folder, or this repository's pyproject.toml."""
    for name, folder in (("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")):
        monkeypatch.setenv(name, os.environ.get(name) or str(Path.home() / folder))
    monkeypatch.setenv("TRUEWHEEL_RIGS", str(RIGS))
    monkeypatch.setenv("HOME", str(empty_home))
    for name in [name for name in os.environ if name.startswith(_AMBIENT)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def dead_end():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_network(dead_end, monkeypatch, tmp_path_factory):
    """No test can reach any index but one that it started itself.

    This process resolves and connects only to loopback, and every child process gets a proxy that refuses.
    """

    def only_loopback(original, host_of):
        def guarded(*arguments, **keywords):
            assert host_of(arguments) in ("127.0.0.1", "localhost", "::1"), "a test tried to leave this machine"
            return original(*arguments, **keywords)

        return guarded

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback(socket.getaddrinfo, lambda arguments: arguments[0]))
    monkeypatch.setattr(
        socket.socket, "connect", only_loopback(socket.socket.connect, lambda arguments: arguments[1][0])
    )
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "127.0.0.1,localhost" if name == "no_proxy" else dead_end)
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
    for name, folder in (("UV_CACHE_DIR", "uv-cache"), ("TRUEWHEEL_CACHE_DIR", "cache")):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / folder))


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder for wheels. Installers see only it, and the rig that holds the build backends."""
    folder = tmp_path / "index"
    folder.mkdir()
    links = [str(folder), str(rig("wheelhouse"))]
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = {links}\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", " ".join(links))
    return folder


@pytest.fixture
def fetched_cache(no_network, tmp_path, monkeypatch):
    """A cache of its own, with a space in its path, that has every pinned compiler and Python that tests use."""
    folder = tmp_path / "a cache"
    folder.mkdir()
    (folder / "runtimes").symlink_to(rig("fetched") / "runtimes")
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(folder))
    return folder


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
def wasm(tmp_path):
    return WasmWorkshop(tmp_path)


@pytest.fixture
def simple(elf):
    """An unrepaired Linux wheel whose extension needs libdep, which is in `elf.libs`."""
    elf.library()
    return elf.wheel(elf.extension())
