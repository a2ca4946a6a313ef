"""Makes the build's Python describe the target's: its headers, its suffixes, its compiler and its CPU.

This file is copied into the build's environment, where a .pth file calls `describe_target`. It runs on Python 3.7.
`sys.platform` stays as it is, since the standard library and the build tools go by it to do their own work.
"""

from __future__ import annotations

import os
from typing import Any

VARIABLE = "TRUEWHEEL_TARGET_PYTHON"  # Names a JSON file. It is unset for installers, which must see this machine.


def describe_target() -> None:
    """Change what `sysconfig`, `platform` and `importlib.machinery` answer, if a target is named."""
    if not os.environ.get(VARIABLE):
        return
    import importlib.machinery
    import json
    import sysconfig

    with open(os.environ[VARIABLE], "rb") as file:
        target = json.load(file)
    own_paths, own_uname = sysconfig.get_paths, os.uname()

    def get_paths(*arguments: Any, **options: Any) -> dict[str, str]:
        return {**own_paths(*arguments, **options), "include": target["include"], "platinclude": target["include"]}

    sysconfig.get_config_vars().update(target["config"])
    sysconfig.get_paths = get_paths
    sysconfig.get_platform = lambda: target["platform"]
    # The import system has a list of its own, so this Python still imports its own extensions.
    importlib.machinery.EXTENSION_SUFFIXES = target["suffixes"]  # type: ignore[misc]
    os.uname = lambda: os.uname_result((*own_uname[:4], target["machine"]))
