import sys

import pytest

from support.indexes import TOKEN, mock_index
from truewheel.commands.publish import credentials, repository
from truewheel.util.network import retries


@pytest.fixture(autouse=True)
def waits(tmp_path, monkeypatch):
    """No real .pypirc or keyring, and no real waiting."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setitem(sys.modules, "keyring", None)
    slept = []
    monkeypatch.setattr(retries, "time", type("Clock", (), {"sleep": slept.append}))
    return slept


@pytest.fixture
def mock():
    with mock_index() as index:
        yield index


@pytest.fixture
def as_pypi(mock, monkeypatch):
    """The mock takes PyPI's place, with all of PyPI's rules."""
    for module in (repository, credentials):
        monkeypatch.setattr(
            module, "public_repositories", lambda: {"pypi": (f"{mock.url}/legacy/", f"{mock.url}/simple/")}
        )
    monkeypatch.setattr(
        repository, "_public_index", lambda url: f"{mock.url}/simple/" if url.startswith(mock.url) else None
    )
    monkeypatch.setenv("TWINE_PASSWORD", TOKEN)
    return mock
