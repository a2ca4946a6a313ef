"""Rules for what a wheel holds by mistake."""

import re
from collections.abc import Iterator

from truewheel.commands.check.subject import WheelSubject
from truewheel.errors import Finding, new_finding
from truewheel.util.text import abbreviate, human_size
from truewheel.wheel import places

_LEAST_DEBUG_BYTES = 10**6
_LEAST_DEBUG_SHARE = 0.05
# The folders and files that lie beside a package in its repository, where automatic discovery picks them up.
_REPOSITORY_NAME = re.compile(
    r"(tests?|testing|test_?data|docs?|examples?|samples?|bench|benchmarks?|build|dist|src|scripts|tools|utils|venv|wheelhouse)/"
    r"|(__init__|__main__|setup|conftest|noxfile|tests?|utils)\.py|pyproject\.toml|setup\.cfg"
    r"|(readme|licen[cs]e|copying|changelog|changes|notice)(\.(md|rst|txt))?",
    re.IGNORECASE,
)
_LEFTOVERS = {
    "left over from the build": re.compile(
        r"(^|/)(CMakeFiles/|CMakeCache\.txt$|\.ninja_(log|deps)$|meson-(private|logs)/)|\.(c|cc|cpp|cxx)\.(o|obj|o\.d)$"
        r"|^[^/]+\.egg-info/|(^|/)build/(temp|lib)\.[\w.-]+/|\.(gcda|gcno|ilk|iobj|ipdb|tlog)$"
    ),
    "left over from an editor, a test run or version control": re.compile(
        r"(^|/)(\.(git|hg|svn|tox|nox|idea|vscode|pytest_cache|mypy_cache|ruff_cache|ipynb_checkpoints)/"
        r"|(\.DS_Store|Thumbs\.db|\.coverage|\.env|#[^/]+#)$|\.[^/]+\.sw[op]$)|\.(py|pyx|c|cpp|h)(~|\.orig|\.rej|\.bak)$"
    ),
}
_EXCLUDE = "Exclude it in the build backend's configuration, or build from a clean checkout."


def debug_data(subject: WheelSubject) -> Iterator[Finding]:
    """Note a wheel of which much is debug data."""
    sizes = subject.scan.debug_sizes
    total, unpacked = sum(sizes.values()), sum(member.file_size for member in subject.wheel.archive.members.values())
    if total >= max(_LEAST_DEBUG_BYTES, _LEAST_DEBUG_SHARE * unpacked):
        largest = max(sizes, key=sizes.__getitem__)
        cause = (
            f"holds {human_size(total)} of debug data, which is {total / unpacked:.0%} of it once unpacked; "
            f"{largest} has {human_size(sizes[largest])}"
        )
        hint = (
            "`truewheel repair --debug-dir DIR` takes it out of Linux and Windows wheels, and keeps it for a debugger."
        )
        yield new_finding("debug-data", subject.distribution.path.name, cause, hint)


def shared_top_level(subject: WheelSubject) -> Iterator[Finding]:
    """Report names at the top of site-packages that other wheels install too, so that each overwrites the other's."""
    wheel = subject.wheel
    installed = (
        places.in_site_path(place) for place in map(wheel.place_of, wheel.archive.members) if places.in_site(place)
    )
    tops = dict.fromkeys("".join(path.partition("/")[:2]) for path in installed)
    own_names = (f"{wheel.name.distribution}/", f"{wheel.name.distribution}.py")
    shared = [top for top in tops if is_repository_name(top) and top.lower() not in own_names]
    if shared:
        cause = (
            "installs at the top of site-packages, where any other wheel with that name in it overwrites it, "
            "and uninstalling either deletes the other's files"
        )
        hint = "Move it into your package, or exclude it in the build backend's configuration."
        yield new_finding("shared-top-level", abbreviate(shared), cause, hint)


def is_repository_name(top: str) -> bool:
    """Return whether a file, or a folder with its slash, is one that gets into a wheel's top level by mistake."""
    return bool(_REPOSITORY_NAME.fullmatch(top))


def leftovers(subject: WheelSubject) -> Iterator[Finding]:
    """Note files that only the machine which built the wheel had a use for."""
    members = subject.wheel.archive.members
    # Outside __pycache__, and with no source beside it, bytecode is the module itself.
    bytecode = [name for name in members if name.endswith(".pyc") and ("__pycache__/" in name or name[:-1] in members)]
    by_kind = {"cached bytecode, which installers make for themselves": bytecode}
    by_kind |= {kind: list(filter(pattern.search, members)) for kind, pattern in _LEFTOVERS.items()}
    for kind, names in by_kind.items():
        if names:
            size = human_size(sum(members[name].compress_size for name in names))
            yield new_finding("leftover", abbreviate(names), f"is {kind}, and costs {size}", _EXCLUDE)


RULES = (debug_data, shared_top_level, leftovers)
