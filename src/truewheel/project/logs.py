"""Where a build leaves its logs and its failed wheels."""

import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from truewheel.project.recipes.cache import cache_folder

# Older folders are deleted when a new one is made. A younger one may belong to a build that is still running.
_KEPT_SECONDS = 3 * 24 * 3600


def new_log_folder(project: Path) -> Path:
    """Create a folder for one build of `project`: in the cache or, if that is read-only, the temporary folder."""
    parent, prefix = cache_folder() / "logs", f"{project.resolve().name}-"
    with suppress(OSError):
        for folder in parent.iterdir():
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    except OSError:
        return Path(tempfile.mkdtemp(prefix=f"truewheel-{prefix}"))
