"""Finds the ready-made recipes that `init --dep` writes.

Each is a file in `recipes/`, named after its dependency and written as it should appear in pyproject.toml.
It may also have a [tool.truewheel] table, with the settings that it needs.
"""

from collections.abc import Sequence
from pathlib import Path

from truewheel.errors import usage_error

_FOLDER = Path(__file__).with_name("recipes")


def ready_recipes(names: Sequence[str]) -> dict[str, str]:
    """Return the TOML text of each named recipe."""
    files = {file.stem: file for file in sorted(_FOLDER.glob("*.toml"))}
    for name in names:
        if name not in files:
            hint = f"The known ones are: {', '.join(files)}. Write any other under `[tool.truewheel.deps]`."
            raise usage_error("--dep", f"there is no ready-made recipe for {name!r}", hint)
    return {name: files[name].read_text("utf-8") for name in names}
