"""One thing to try in a process of its own."""

from typing import Literal, NamedTuple

from truewheel.graph import Node


class Attempt(NamedTuple):
    """A module to import, a library to load, or an entry point to look up."""

    kind: Literal["package", "extension", "library", "script", "plugin"]
    subject: str  # As findings and `--skip` name it.
    step: str  # For the probe.
    module: str = ""
    node: Node | None = None

    @property
    def action(self) -> str:
        """Return the words that a description of its failure follows."""
        if self.kind in ("script", "plugin"):
            return f"loading its entry point `{self.step.partition(':')[2]}`"
        return "loading it" if self.kind == "library" else "importing it"


def parents(module: str) -> list[str]:
    """Return the packages that hold a module: `a` and `a.b` for `a.b.c`."""
    parts = module.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts))]
