"""Finds the index that uv or pip is set to install from.

uv: https://docs.astral.sh/uv/concepts/configuration-files/
pip: https://pip.pypa.io/en/stable/topics/configuration/
"""

import configparser
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tomlkit
from platformdirs import site_config_path, user_config_path

from truewheel.util.text import decode_text

_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
_PIP_FILE = "pip.ini" if os.name == "nt" else "pip.conf"
# The installer itself will report such a file.
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, AttributeError, configparser.Error)


def configured_index() -> str | None:
    """Return the first index that the installers' variables or configuration files name."""
    return next(filter(None, _settings()), None)


def _settings() -> Iterator[str | None]:
    for name in _VARIABLES:
        yield os.environ.get(name)
    for file in _uv_files():
        with suppress(*_UNREADABLE):
            table = tomlkit.parse(decode_text(file.read_bytes())).unwrap()
            table = table["tool"]["uv"] if file.name == "pyproject.toml" else table
            yield from (str(index["url"]) for index in table.get("index", ()) if index.get("default"))
            yield from (str(own["index-url"]) for own in (table, table.get("pip", {})) if "index-url" in own)
    for file in _pip_files():
        with suppress(*_UNREADABLE):
            parser = configparser.RawConfigParser()
            parser.read_string(decode_text(file.read_bytes()))
            for section in ("install", "global"):
                yield from (parser.get(section, key, fallback=None) for key in ("index-url", "index_url"))


def _uv_files() -> list[Path]:
    if file := os.environ.get("UV_CONFIG_FILE"):
        return [Path(file)]
    home = os.environ.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [Path("uv.toml"), Path("pyproject.toml"), Path(home, "uv/uv.toml"), Path("/etc/uv/uv.toml")]


def _pip_files() -> list[Path]:
    """Return pip's files, the one that wins first."""
    if (file := os.environ.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return []
    user_folders = [user_config_path("pip", appauthor=False, roaming=True)]
    user_folders += [Path(os.path.expanduser(folder)) for folder in ("~/.config/pip", "~/.pip", "~/pip")]
    folders = [Path(sys.prefix), *user_folders, Path("/etc"), site_config_path("pip", appauthor=False)]
    return [*([Path(file)] if file else []), *(folder / _PIP_FILE for folder in folders)]
