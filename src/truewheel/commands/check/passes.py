"""Keeps what was found in a wheel that passed, so that `publish` need not check the same bytes again.

An entry counts only for the same SHA-256, file name and options, and for this very installation of truewheel.
"""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import astuple
from functools import cache
from pathlib import Path
from zlib import crc32

import packaging

from truewheel import _version
from truewheel.config import KEYS, Settings
from truewheel.errors import Finding
from truewheel.results import Unexamined
from truewheel.util.blobs import Blobs
from truewheel.util.cache import cache_folder

_LIMIT = 4 << 20
_OPTIONS = [key for key, entry in KEYS.items() if "check" in entry.commands and key not in ("ignore", "jobs")]


def keep_pass(
    path: Path, sha256: str, settings: Settings, findings: Sequence[Finding], not_examined: Sequence[Unexamined]
) -> None:
    """Store what the rules for a wheel's contents found, unless there is an error among it."""
    if not any(finding.severity == "error" for finding in findings):
        store = _store()
        content = json.dumps([list(map(astuple, findings)), list(map(astuple, not_examined))])
        store.put(_name(path, sha256, settings), content.encode())
        store.trim()


def earlier_pass(path: Path, sha256: str, settings: Settings) -> tuple[list[Finding], list[Unexamined]] | None:
    """Return what `keep_pass` stored for this wheel, or None."""
    if (content := _store().get(_name(path, sha256, settings))) is None:
        return None
    findings, not_examined = json.loads(bytes(content))
    return [Finding(*fields) for fields in findings], [Unexamined(*fields) for fields in not_examined]


def _store() -> Blobs:
    return Blobs(cache_folder() / "checked" / "wheels", _LIMIT, crc32)


def _name(path: Path, sha256: str, settings: Settings) -> str:
    options = [getattr(settings, key.replace("-", "_")) for key in _OPTIONS]
    return hashlib.sha256(ascii((path.name, sha256, options, _installation())).encode()).hexdigest()


@cache
def _installation() -> str:
    """Return a text that changes with Python, with any of our files, and whenever a package is installed beside us."""
    paths = [os.path.dirname(os.path.dirname(packaging.__file__))]
    for folder, below, files in os.walk(os.path.dirname(_version.__file__)):
        below[:] = [name for name in below if name != "__pycache__"]
        paths += [os.path.join(folder, file) for file in files]
    stamps = [(path, os.stat(path).st_mtime_ns) for path in sorted(paths)]
    return hashlib.sha256(ascii((sys.version, _version.__version__, stamps)).encode()).hexdigest()
