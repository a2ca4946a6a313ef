"""The public functions. Each takes what its command takes, returns data and raises TruewheelError.

`project` is the folder whose pyproject.toml supplies the options that are not given. The work itself
is imported on use, so that one command never pays for another's start-up.
"""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from truewheel.config import load_settings
from truewheel.errors import usage_error
from truewheel.results import (
    BuildResult,
    CheckResult,
    DevelopResult,
    InitResult,
    Progress,
    PublishResult,
    RepairResult,
    ShowResult,
    VerifyResult,
)
from truewheel.util import limits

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
    strip: Literal["all", "debug"] | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    keep: Sequence[StrPath] = (),
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> RepairResult:
    """Write a self-contained, truthfully tagged copy of `wheel` into `wheel_dir`.

    It is an error if that would replace `wheel` or one of the files in `keep`.
    """
    from truewheel.commands import repair

    settings = load_settings(
        project,
        "repair",
        lib_path=lib_path,
        sysroot=sysroot,
        external=external,
        include=include,
        provided_by=provided_by,
        data=data,
        no_rename=no_rename,
        support=support,
        max_size=max_size,
        strip=strip,
        jobs=jobs,
    )
    kept = [Path(path) for path in keep]
    return repair.repair(Path(wheel), Path(wheel_dir), settings, dry_run=dry_run, progress=progress, keep=kept)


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
    detailed: bool = False,
    jobs: int | None = None,
    project: StrPath | None = None,
) -> ShowResult:
    """Describe a wheel or a bare library. What would stop a repair is in `findings`, not raised.

    `detailed` also finds each library's owner and compressed size, which takes about as long as a repair.
    """
    from truewheel.commands import show

    settings = load_settings(
        project,
        "show",
        lib_path=lib_path,
        sysroot=sysroot,
        external=external,
        include=include,
        provided_by=provided_by,
        data=data,
        support=support,
        jobs=jobs,
    )
    return show.show(Path(path), settings, detailed=detailed)


def check(
    *paths: StrPath | Sequence[StrPath],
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
    from truewheel.commands import check

    if for_index not in (None, "pypi"):
        raise usage_error("--for", f"{for_index!r} is not an index with rules of its own", "The only one is 'pypi'.")
    settings = load_settings(
        project, "check", ignore=ignore, external=external, data=data, support=support, max_size=max_size, jobs=jobs
    )
    return check.check(_flattened(paths), settings, for_pypi=for_index == "pypi", strict=strict)


def verify(
    wheel: StrPath,
    *,
    python: Sequence[StrPath] = (),
    runner: Sequence[StrPath] = (),
    test: str | None = None,
    test_requires: Sequence[str] = (),
    timeout: float = limits.IMPORT_SECONDS,
    skip: Sequence[str] = (),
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
    from truewheel.commands import verify

    settings = load_settings(
        project,
        "verify",
        test=test,
        test_requires=test_requires,
        skip=skip,
        external=external,
        data=data,
        jobs=jobs,
    )
    return verify.verify(
        Path(wheel),
        settings,
        # Only the flag: the configured lib-path is where the build's libraries are, which must not be found here.
        external_folders=load_settings(None, "verify", lib_path=lib_path).lib_path,
        pythons=_as_list(python),
        runner=shlex.split(runner) if isinstance(runner, str) else [str(word) for word in runner],
        timeout=timeout,
        project=Path(project or os.curdir).absolute(),
        progress=progress,
    )


def build(
    project: StrPath = os.curdir,
    out_dir: StrPath | None = None,
    *,
    sdk: Sequence[StrPath] = (),
    variant: str | None = None,
    local: bool = False,
    python: Sequence[StrPath] = (),
    config_settings: Mapping[str, str | list[str]] | None = None,
    isolation: bool = True,
    test: str | None = None,
    test_requires: Sequence[str] = (),
    lib_path: Sequence[StrPath] = (),
    sysroot: StrPath | None = None,
    external: Sequence[str] = (),
    include: Sequence[StrPath] = (),
    provided_by: Sequence[str] = (),
    data: Sequence[str] = (),
    no_rename: Sequence[str] = (),
    support: Mapping[str, str] | None = None,
    max_size: int | str | None = None,
    strip: Literal["all", "debug"] | None = None,
    jobs: int | None = None,
    use_config: bool = True,
    progress: Progress | None = None,
) -> BuildResult:
    """Build, repair, check and verify a project's wheels into `out_dir`, by default its dist folder.

    A wheel that fails a step is not written, and makes `ok` false. This runs the project's code.
    """
    from truewheel.commands import build
    from truewheel.config.project import load_project
    from truewheel.util.venvs import locate_python

    settings = load_settings(
        project if use_config else None,
        "build",
        test=test,
        test_requires=test_requires,
        lib_path=lib_path,
        sysroot=sysroot,
        external=external,
        include=include,
        provided_by=provided_by,
        data=data,
        no_rename=no_rename,
        support=support,
        max_size=max_size,
        strip=strip,
        jobs=jobs,
    )
    loaded = load_project(project, use_config=use_config)
    request = build.BuildRequest(
        project=loaded,
        settings=settings,
        out_dir=Path(project, "dist") if out_dir is None else Path(out_dir),
        sdks=[Path(path) for path in _as_list(sdk)],
        variant=loaded.variant(variant),
        pythons=[locate_python(path) for path in _as_list(python)],
        config_settings=config_settings or {},
        is_isolated=isolation,
        is_local=local,
        progress=progress,
    )
    return build.build(request)


def develop(
    project: StrPath = os.curdir,
    *,
    sdk: Sequence[StrPath] = (),
    variant: str | None = None,
    python: StrPath | None = None,
    config_settings: Mapping[str, str | list[str]] | None = None,
    isolation: bool = True,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> DevelopResult:
    """Install a project in editable form for `python`, by default the active environment's."""
    from truewheel.commands import develop
    from truewheel.config.project import load_project
    from truewheel.util.venvs import locate_python

    settings = load_settings(project, "develop", jobs=jobs)
    loaded = load_project(project)
    return develop.develop(
        loaded,
        settings,
        sdks=[Path(path) for path in _as_list(sdk)],
        variant=loaded.variant(variant),
        python=locate_python(str(python)) if python else None,
        config_settings=config_settings or {},
        is_isolated=isolation,
        progress=progress,
    )


def env(
    project: StrPath = os.curdir,
    *,
    variant: str | None = None,
    local: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[str, str]:
    """Build a project's native dependencies, and return the variables that `build` would add or change."""
    from truewheel.config.project import load_project
    from truewheel.project.native import build_native

    settings = load_settings(project, "env", jobs=jobs)
    loaded = load_project(project)
    native = build_native(loaded, settings, loaded.variant(variant), progress, for_release=not local)
    return {name: value for name, value in sorted(native.variables.items()) if os.environ.get(name) != value}


def init(project: StrPath = os.curdir, *, library: str | None = None) -> InitResult:
    """Add what a project lacks of the configuration, the loader and a release workflow. Overwrites nothing."""
    from truewheel.commands.init import init as initialise

    load_settings(project, "init")  # A configuration that is already there must be sound.
    return initialise(Path(project), library)


def publish(
    *paths: StrPath | Sequence[StrPath],
    repository: str | None = None,
    repository_url: str | None = None,
    index_url: str | None = None,
    rehearse: str | None = None,
    username: str | None = None,
    password: str | None = None,
    cert: str | None = None,
    client_cert: str | None = None,
    config_file: str | None = None,
    trusted_publishing: Literal["auto", "always", "never"] = "auto",
    attestations: bool = False,
    comment: str | None = None,
    allow_http: bool = False,
    several_releases: bool = False,
    interactive: bool = False,
    dry_run: bool = False,
    ignore: Sequence[str] = (),
    external: Sequence[str] = (),
    data: Sequence[str] = (),
    support: Mapping[str, str] | None = None,
    max_size: int | str | None = None,
    test: str | None = None,
    test_requires: Sequence[str] = (),
    jobs: int | None = None,
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> PublishResult:
    """Check a release and upload the files that the repository lacks. If any fails the check, none is sent."""
    from truewheel.commands.publish.digests import Digests

    files = _flattened(paths)
    digests = Digests(files)  # Another core hashes while this one imports.
    from truewheel.commands.publish import release
    from truewheel.commands.publish.repository import Access

    destinations = {
        "--repository": repository,
        "--repository-url": repository_url,
        "--index-url": index_url,
        "--rehearse": rehearse,
        "--config-file": config_file,
    }
    # An unset shell variable must not mean PyPI, or no rehearsal.
    for flag, value in destinations.items():
        if value is not None and not str(value).strip():
            raise usage_error(flag, "is empty", "Give it a value, or leave it out.")
    if rehearse is None and (test is not None or test_requires):
        flag = "--test-requires" if test is None else "--test"
        raise usage_error(
            flag, "has no effect: only a rehearsal runs tests", "Add --rehearse REPOSITORY, or leave it out."
        )
    if trusted_publishing not in ("auto", "always", "never"):
        raise usage_error(
            "--trusted-publishing", f"{trusted_publishing!r} is not a choice", "Give auto, always or never."
        )
    settings = load_settings(
        project,
        "publish",
        ignore=ignore,
        external=external,
        data=data,
        support=support,
        max_size=max_size,
        test=test,
        test_requires=test_requires,
        jobs=jobs,
    )
    is_unattended = os.environ.get("TWINE_NON_INTERACTIVE", "").lower() not in ("", "0", "false", "no")
    request = release.PublishRequest(
        paths=files,
        digests=digests,
        settings=settings,
        several_releases=several_releases,
        access=Access(
            repository=repository,
            repository_url=repository_url,
            index_url=index_url,
            username=username,
            password=password,
            cert=cert,
            client_cert=client_cert,
            config_file=config_file,
            allow_http=allow_http,
        ),
        rehearse=rehearse,
        trusted=trusted_publishing,
        may_prompt=interactive and not is_unattended,
        send_attestations=attestations,
        comment=comment,
        dry_run=dry_run,
        project=Path(project or os.curdir).absolute(),
        progress=progress,
    )
    return release.publish(request)


def _flattened(paths: Sequence[StrPath | Sequence[StrPath]]) -> list[Path]:
    return [Path(path) for group in paths for path in _as_list(group)]


def _as_list(paths: Sequence[StrPath] | StrPath) -> list[str]:
    """One path where a list belongs is taken as that path, not as its letters."""
    return [str(paths)] if isinstance(paths, str | os.PathLike) else [str(path) for path in paths]
