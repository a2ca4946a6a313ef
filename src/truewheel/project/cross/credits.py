"""Describes the parts of a fetched toolchain that end up in wheels, with their licence texts."""

import glob
from pathlib import Path

from truewheel.config.component import Component, purl
from truewheel.fetch.pins import LICENSES_FOLDER
from truewheel.project.cross.scripts import Parts
from truewheel.provenance.reading import license_texts


def runtime_owners(parts: Parts) -> dict[str, Component]:
    """Return the owners of the compiler's shared libraries, by a glob for their paths."""
    runtime, version = glob.escape(str(parts.runtime)), parts.target.compiler.version
    texts = _texts(parts.compiler, f"{LICENSES_FOLDER}/*binutils*/COPYING3", "share/licenses/gcc/*")
    gcc = Component("gcc", version, "GPL-3.0-or-later WITH GCC-exception-3.1", texts, purl("generic", "gcc", version))
    owners = {}
    if parts.target.is_windows:
        texts = _texts(parts.compiler, f"{LICENSES_FOLDER}/*libwinpthread/*/winpthreads/COPYING")
        owners[f"{runtime}/libwinpthread*"] = Component("winpthreads", "", "MIT AND BSD-3-Clause", texts)
    texts = _texts(parts.compiler, f"{LICENSES_FOLDER}/*binutils*/COPYING3.LIB")
    owners[f"{runtime}/libquadmath*"] = Component("libquadmath", version, "LGPL-3.0-or-later", (*gcc.texts[:1], *texts))
    return {**owners, f"{runtime}/*": gcc}


def statically_linked(parts: Parts) -> list[Component]:
    """Return what the compiler links into every binary, and whose licence asks for a notice."""
    if not parts.target.is_windows:
        return []
    return [Component("mingw-w64", "", "ZPL-2.1", _texts(parts.compiler, f"{LICENSES_FOLDER}/*-crt-*/COPYING"))]


def _texts(root: Path, *patterns: str) -> tuple[tuple[str, bytes], ...]:
    return license_texts([file for pattern in patterns for file in sorted(root.glob(pattern))])
