"""The other tools' command lines, translated. docs/migrating.md lists each difference in behaviour."""

from collections.abc import Sequence
from importlib import import_module

# The command, and the module and function that speak it.
DIALECTS = {
    "auditwheel": ("auditwheel", "run"),
    "delocate-wheel": ("delocate", "run_wheel"),
    "delocate-listdeps": ("delocate", "run_listdeps"),
    "delvewheel": ("delvewheel", "run"),
    "twine": ("twine", "run"),
}


def run(name: str, arguments: Sequence[str]) -> int:
    module, function = DIALECTS[name]
    return int(getattr(import_module(f"{__name__}.{module}"), function)(arguments))
