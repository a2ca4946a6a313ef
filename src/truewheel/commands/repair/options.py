"""The options of a repair that only the dialects, the other tools' command lines, can set."""

from typing import NamedTuple

from truewheel.platforms.base import Bundling


class DialectOptions(NamedTuple):
    """The ways in which a dialect's repair may differ. The defaults are what `truewheel repair` does."""

    bundling: Bundling = Bundling()
    compression_level: int | None = None
    required_tag: str | None = None  # auditwheel's --plat.
    only_required_tag: bool = False
    uses_system_folders: bool = True
    strips_own_binaries: bool = True
    includes_pdb_files: bool = False  # delvewheel's --include-symbols.
