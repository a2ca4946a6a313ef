"""Takes the tests, and the choice of Pythons and platforms, from [tool.cibuildwheel].

Its options are described at https://cibuildwheel.pypa.io/en/stable/options/
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from truewheel.commands.init.additions import Additions
from truewheel.commands.init.pyproject import table_text
from truewheel.config.project import Project
from truewheel.config.values import tool_table
from truewheel.project.workflow import Job

_PLATFORMS = {
    "linux-x64": "manylinux_x86_64",
    "linux-arm64": "manylinux_aarch64",
    "linux-musl-x64": "musllinux_x86_64",
    "darwin-x64": "macosx_x86_64",
    "darwin-arm64": "macosx_arm64",
    "windows-x64": "win_amd64",
}
_TEST_KEYS = ("test-command", "test-requires", "test-extras", "test-groups", "test-sources")
_NEEDLESS = ("build-verbosity", "build-frontend", "repair-wheel-command")


class _UntranslatableError(Exception):
    """A setting that has no counterpart, with the reason."""


def has_selection(project: Project) -> bool:
    """Return whether the project tells cibuildwheel what to build or skip."""
    return bool(tool_table(project.document, "cibuildwheel").keys() & {"build", "skip"})


def selected(project: Project, jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that `build` and `skip` select. A free-threaded Python counts only where `build` names it."""
    build, skip = _patterns(project, "build") or ["*"], _patterns(project, "skip")
    free_threaded = [pattern for pattern in build if re.match(r"cp[\d?*]+t", pattern)]
    return [
        job
        for job in jobs
        if _matches(job, free_threaded if job.python.endswith("t") else build) and not _matches(job, skip)
    ]


def cibuildwheel_additions(project: Project, jobs: Sequence[Job], *, is_at_top: bool) -> Additions:
    """Return the test settings, and steps that name what is not taken over. `jobs` are all that could be selected."""
    table, additions = tool_table(project.document, "cibuildwheel"), Additions()
    if "test" in tool_table(project.document, "truewheel"):
        return additions
    if table.get("test-command"):
        try:
            values = {"test": _command(table, is_at_top), "test-requires": list(_requirements(project, table))}
            additions.tables.append(table_text("tool.truewheel", {key: v for key, v in values.items() if v}))
        except _UntranslatableError as error:
            additions.steps.append(f"Set `test` yourself. That of [tool.cibuildwheel] was not taken: {error}.")
    left = [f"`{key}`" for key in table if key not in ("build", "skip", *_TEST_KEYS, *_NEEDLESS)]
    for pattern in _patterns(project, "build"):
        if not any(_matches(job, [pattern]) for job in jobs):
            left.append(f"the build `{pattern}`")
    if left:
        additions.steps.append(f"Not taken from [tool.cibuildwheel], so see to what you need of: {', '.join(left)}.")
    return additions


def _command(table: Mapping[str, Any], is_at_top: bool) -> str:
    parts = table["test-command"]
    command = " && ".join(map(str, parts)) if isinstance(parts, list) else str(parts)
    if "{wheel}" in command:
        raise _UntranslatableError("it uses {wheel}")
    sources = [source.strip("/").removeprefix("./") for source in _words(table.get("test-sources"))]
    if not is_at_top and (sources or "{project}" in command):
        raise _UntranslatableError("its paths start from wherever cibuildwheel is run")
    command = command.replace("{package}", "{project}")
    if sources:  # These are copied to where the command runs. Ours runs in an empty folder.
        names = "|".join(map(re.escape, sources))
        command = re.sub(rf"(?<=[ =])(?<!-m )(?:\./)?((?:{names})(?=[/ ]|$))", r"{project}/\1", command)
        if "{project}" not in command:
            raise _UntranslatableError("it relies on `test-sources` being in the current folder")
    return command


def _requirements(project: Project, table: Mapping[str, Any]) -> Iterator[str]:
    extras = _lookup(project.document, "project", "optional-dependencies")
    groups = _lookup(project.document, "dependency-groups")
    wanted: list[object] = [*_words(table.get("test-requires"))]
    for extra in ",".join(_words(table.get("test-extras"))).split(","):
        if extra:
            wanted += _listed(extras, extra, "extra")
    wanted += [{"include-group": group} for group in _words(table.get("test-groups"))]
    seen = []
    for item in wanted:  # It grows as groups are opened.
        if item in seen:
            continue
        seen.append(item)
        if isinstance(item, dict):
            wanted += _listed(groups, str(item.get("include-group")), "dependency group")
            continue
        try:
            Requirement(str(item))
        except InvalidRequirement:
            raise _UntranslatableError(f"{item!r} is not a requirement") from None
        yield str(item)


def _listed(lists: object, name: str, kind: str) -> list[object]:
    items = _lookup(lists, name)
    if not isinstance(items, list):
        raise _UntranslatableError(f"pyproject.toml does not list the {kind} {name!r}")
    return items


def _lookup(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _words(value: object) -> list[str]:
    """Return an option's items. It is a list, or a string with spaces between them."""
    return list(map(str, value)) if isinstance(value, list) else str(value or "").split()


def _patterns(project: Project, key: str) -> list[str]:
    words = " ".join(_words(tool_table(project.document, "cibuildwheel").get(key))).split()
    return [pattern for word in words for pattern in _without_braces(word)]


def _without_braces(pattern: str) -> list[str]:
    """Expand `cp{311,312}-*` and `cp3{11..13}-*`."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    choices = braces[1].split(",")
    if ends := re.fullmatch(r"(\d{1,3})\.\.(\d{1,3})", braces[1]):
        choices = [str(number) for number in range(int(ends[1]), int(ends[2]) + 1)]
    return [full for choice in choices for full in _without_braces(pattern.replace(braces[0], choice, 1))]


def _matches(job: Job, patterns: Sequence[str]) -> bool:
    identifier = f"cp{job.python.replace('.', '')}-{_PLATFORMS[job.platform]}"
    return any(fnmatchcase(identifier, pattern) for pattern in patterns)
