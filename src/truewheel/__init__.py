"""Takes native code to a wheel that is self-contained, truthfully tagged, proven and published.

The names in `__all__` are the whole public API. They are imported on first use, so that the command
starts fast.
"""

from truewheel._version import __version__

TYPE_CHECKING = False  # Type checkers know the name, and importing `typing` would slow the start.
if TYPE_CHECKING:
    from truewheel.api import build, cache, check, develop, diff, env, init, merge, publish, repair, show, verify
    from truewheel.errors import Finding, TruewheelError, UsageError
    from truewheel.results.build import BuildResult
    from truewheel.results.cache import CacheResult
    from truewheel.results.check import CheckResult
    from truewheel.results.develop import DevelopResult
    from truewheel.results.diff import DiffResult
    from truewheel.results.init import InitResult
    from truewheel.results.merge import MergeResult
    from truewheel.results.publish import PublishResult
    from truewheel.results.repair import RepairResult
    from truewheel.results.show import ShowResult
    from truewheel.results.verify import VerifyResult

__all__ = [
    "BuildResult",
    "CacheResult",
    "CheckResult",
    "DevelopResult",
    "DiffResult",
    "Finding",
    "InitResult",
    "MergeResult",
    "PublishResult",
    "RepairResult",
    "ShowResult",
    "TruewheelError",
    "UsageError",
    "VerifyResult",
    "__version__",
    "build",
    "cache",
    "check",
    "develop",
    "diff",
    "env",
    "init",
    "merge",
    "publish",
    "repair",
    "show",
    "verify",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        from importlib import import_module

        if name.endswith("Result"):
            module = f"results.{name.removesuffix('Result').lower()}"
        else:
            module = "api" if name.islower() else "errors"
        return getattr(import_module(f"truewheel.{module}"), name)
    raise AttributeError(f"module 'truewheel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
