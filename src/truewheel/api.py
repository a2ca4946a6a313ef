"""The public functions. Each takes what its command takes, returns data and raises TruewheelError.

`project` is the folder whose pyproject.toml supplies the options that are not given. The work itself
is imported on use, so that one command never pays for another's start-up.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from truewheel.config import load_settings
from truewheel.results import Progress, RepairResult, ShowResult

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
