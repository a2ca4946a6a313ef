"""Where a build leaves its logs and its failed wheels."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from truewheel.errors import TruewheelError
from truewheel.util import cache

_KIND = "logs"
_KEPT_SECONDS = 3 * 24 * 3600  # Older folders are deleted when a new one is made.


def new_log_folder(project: Path) -> Path:
    """Create a folder for one build of `project`: in the cache or, if that is read-only, the temporary folder."""
    prefix = f"{project.resolve().name}-"
    with suppress(OSError, TruewheelError):
        for folder, last_used in cache.entries():
            if folder.parent.name == _KIND and last_used < time.time() - _KEPT_SECONDS:
                cache.prune(folder)
    try:
        return cache.cached(_KIND, prefix + os.urandom(4).hex(), lambda folder: folder.chmod(0o700))
    except TruewheelError:
        return Path(tempfile.mkdtemp(prefix=f"truewheel-{prefix}"))
