"""The pinned releases of Pyodide, from the file that scripts/update-pyodide writes."""

import json
from pathlib import Path

from truewheel.fetch.bundles import Bundle, Package

FOLDER = "package"  # In a bundle's root, as in every archive from npm.


def oldest_pyodide(abi: str) -> Bundle | None:
    """Return the first release that has an ABI, or None if none is pinned."""
    pin = json.loads(Path(__file__).with_name("pyodide.json").read_text("utf-8")).get(abi)
    return pyodide_bundle(pin["version"], pin["sha256"], pin["size"]) if pin else None


def pyodide_bundle(version: str, sha256: str, size: int) -> Bundle:
    """Describe one release of npm's `pyodide` package."""
    return Bundle(f"Pyodide {version}", (Package(f"pyodide/-/pyodide-{version}.tgz", sha256, size, "npm"),), "npm")
