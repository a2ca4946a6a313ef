"""The public functions. Each takes what its command takes, returns data and raises TruewheelError.

`project` is the folder whose pyproject.toml supplies the options that are not given. The work itself
is imported on use, so that one command never pays for another's start-up.
"""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from truewheel.config import load_settings
from truewheel.errors import misuse
from truewheel.results import CheckResult, Progress, RepairResult, ShowResult, VerifyResult

StrPath = str | os.PathLike[str]


def repair(
    wheel: StrPath,
    wheel_dir: StrPath = "wheelhouse",
    *,
    lib_path: Sequence[StrPath] = (),
    sysroot: StrPath | None = None,
    external: Sequence[str] = (),
    include: Sequence[StrPath] = (),
    provided_by: Sequence[str] = (),
    data: Sequence[str] = (),
    no_rename: Sequence[str] = (),
    support: Mapping[str, str] | None = None,
    max_size: int | str | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    keep: Sequence[StrPath] = (),
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> RepairResult:
    """Write a self-contained, truthfully tagged copy of `wheel` into `wheel_dir`.

    It is an error if that would replace `wheel` or one of the files in `keep`.
    """
    from truewheel import repairing

    settings = load_settings(
        project,
        lib_path=lib_path,
        sysroot=sysroot,
        external=external,
        include=include,
        provided_by=provided_by,
        data=data,
        no_rename=no_rename,
        support=support,
        max_size=max_size,
        jobs=jobs,
    )
    kept = [Path(path) for path in keep]
    return repairing.repair(Path(wheel), Path(wheel_dir), settings, dry_run=dry_run, progress=progress, keep=kept)


def show(
    path: StrPath,
    *,
    lib_path: Sequence[StrPath] = (),
    sysroot: StrPath | None = None,
    external: Sequence[str] = (),
    include: Sequence[StrPath] = (),
    provided_by: Sequence[str] = (),
    data: Sequence[str] = (),
    support: Mapping[str, str] | None = None,
    jobs: int | None = None,
    project: StrPath | None = None,
) -> ShowResult:
    """Describe a wheel or a bare library. What would stop a repair is in `findings`, not raised."""
    from truewheel import showing

    settings = load_settings(
        project,
        lib_path=lib_path,
        sysroot=sysroot,
        external=external,
        include=include,
        provided_by=provided_by,
        data=data,
        support=support,
        jobs=jobs,
    )
    return showing.show(Path(path), settings)


def check(
    *paths: StrPath,
    for_index: Literal["pypi"] | None = None,
    strict: bool = False,
    ignore: Sequence[str] = (),
    external: Sequence[str] = (),
    data: Sequence[str] = (),
    support: Mapping[str, str] | None = None,
    max_size: int | str | None = None,
    jobs: int | None = None,
    project: StrPath | None = None,
) -> CheckResult:
    """Judge wheels and sdists, or folders of them, by their bytes. A bad file gives `ok=False`, not an exception."""
    from truewheel import checks

    if for_index not in (None, "pypi"):
        raise misuse("--for", f"{for_index!r} is not an index with rules of its own", "The only one is 'pypi'.")
    settings = load_settings(
        project, ignore=ignore, external=external, data=data, support=support, max_size=max_size, jobs=jobs
    )
    return checks.check([Path(path) for path in paths], settings, for_pypi=for_index == "pypi", strict=strict)


def verify(
    wheel: StrPath,
    *,
    python: Sequence[StrPath] = (),
    runner: Sequence[StrPath] = (),
    test: str | None = None,
    test_requires: Sequence[str] = (),
    timeout: float = 120,
    lib_path: Sequence[StrPath] = (),
    external: Sequence[str] = (),
    data: Sequence[str] = (),
    jobs: int | None = None,
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Install `wheel` afresh for each `python`, load all of it, and run `test`. This runs the wheel's code.

    `runner` is the command to put before the interpreter, and `timeout` the seconds for each import.
    """
    from truewheel import verifying

    settings = load_settings(project, test=test, test_requires=test_requires, external=external, data=data, jobs=jobs)
    # The configured lib-path is where the build's libraries are, which is just what must not be found here.
    settings = replace(settings, lib_path=load_settings(None, lib_path=lib_path).lib_path)
    return verifying.verify(
        Path(wheel),
        settings,
        pythons=[str(path) for path in ([python] if isinstance(python, str | os.PathLike) else python)],
        runner=shlex.split(runner) if isinstance(runner, str) else [str(word) for word in runner],
        timeout=timeout,
        project=Path(project or os.curdir).absolute(),
        progress=progress,
    )
