"""Seals a clean environment, or says why it cannot be."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.analysis.resolver import is_external
from truewheel.binary.image import Need
from truewheel.commands.verify.clean_env import CleanEnv
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.seal import Contents, build_seal, contents
from truewheel.config import Settings
from truewheel.platforms.base import Platform


def sealed(
    clean_env: CleanEnv,
    interpreter: Interpreter,
    python: Sequence[str],
    platform: Platform,
    settings: Settings,
    external_folders: Sequence[Path],
) -> tuple[CleanEnv, str]:
    """Return `clean_env` with a seal. If it can have none, return it as it is, with the reason."""
    if not settings.seal:
        return clean_env, "the seal is switched off"
    if sys.platform != "linux" or interpreter.machine.system.name != "linux":
        return clean_env, "there is a seal only for Linux"
    if clean_env.runtime.has_unknown_runner:
        return clean_env, "what `--runner` starts cannot be sealed"

    def is_allowed(name: str) -> bool:
        return bool(platform.loaded_kind(name, [name])) or is_external(platform, Need(name), settings.external)

    scratch = clean_env.folder.parent
    shown = contents.every_linux(clean_env.variables)
    shown |= clean_env.runtime.contents or contents.python(python[0], interpreter.prefix, interpreter.standard_folders)
    if not clean_env.runtime.has_own_libraries:
        shown |= contents.system_libraries(is_allowed, external_folders, shown)
    # Some Pythons keep their site-packages inside the standard library's folder.
    (scratch / "empty").mkdir(exist_ok=True)
    sites = [os.path.join(folder, "site-packages") for folder in interpreter.standard_folders]
    hidden = dict.fromkeys(filter(os.path.isdir, sites), str(scratch / "empty"))
    shown |= Contents(shown=[str(clean_env.folder)], moved=hidden)
    candidate = replace(clean_env, seal=build_seal(shown, scratch))
    # With -S it runs none of the wheel's code, so only the seal can be at fault.
    probed = candidate.probe([*python, "-S"], [])
    if not probed.failure:
        return candidate, ""
    detail = probed.process.tail(1) or probed.process.describe_exit()
    if detail.startswith(("unshare:", "mount")) or "Permission denied" in detail or "not permitted" in detail:
        return clean_env, f"this machine allows no namespaces ({detail})"
    return clean_env, f"this Python does not start inside the seal ({detail})"
