"""The public functions. Each takes what its command takes, returns data and raises TruewheelError.

The work itself is imported on use, so that one command never pays for another's start-up.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import truewheel
from truewheel.config import load_settings
from truewheel.errors import usage_error
from truewheel.results import Progress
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
    backport: bool | None = None,
    max_size: int | str | None = None,
    strip: Literal["all", "debug"] | None = None,
    debug_dir: StrPath | None = None,
    rewrite_record: bool | None = None,
    keep_metadata_version: bool | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    keep: Sequence[StrPath] = (),
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> truewheel.RepairResult:
    """Write a self-contained, truthfully tagged copy of `wheel` into `wheel_dir`.

    :param wheel: The wheel to repair, which is never changed.
    :param wheel_dir: The folder to write into.
    :param lib_path: Folders to search first for libraries.
    :param sysroot: The target's root folder, which is searched instead of this machine's.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param include: Names or paths of libraries that are opened at run time, to bundle as well.
    :param provided_by: Distributions whose libraries are linked to instead of copied.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param no_rename: Globs for libraries to bundle under their own names.
    :param support: The oldest systems to run on, such as `{"glibc": "2.28"}`.
    :param backport: Change binaries that need a newer glibc than `support` names, so that they run on that one.
    :param max_size: The largest wheel to accept, in bytes or as a string such as `"15 MB"`.
    :param strip: Remove `"all"` symbols from the binaries, or only `"debug"` information.
    :param debug_dir: Strip the binaries, and keep their symbols and debug information in this folder.
    :param rewrite_record: Accept a wheel that was edited after it was built, and so no longer matches its RECORD.
    :param keep_metadata_version: Do not raise Metadata-Version to 2.4 to list the bundled libraries' licence files.
    :param jobs: The number of threads, by default one for each core.
    :param dry_run: Plan the repair, and write nothing.
    :param keep: Files that the output must not replace.
    :param project: The folder whose pyproject.toml supplies the options that are not given. None reads no file.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: The output's path, its tags, and what was bundled.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If the wheel cannot be repaired, or the output would replace it or a file in `keep`.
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
        backport=backport,
        max_size=max_size,
        strip=strip,
        debug_dir=debug_dir,
        rewrite_record=rewrite_record,
        keep_metadata_version=keep_metadata_version,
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
    backport: bool | None = None,
    detailed: bool = False,
    jobs: int | None = None,
    project: StrPath | None = None,
) -> truewheel.ShowResult:
    """Describe a wheel or a bare library: its dependencies, its size, and the tag that it earns.

    :param path: The wheel or library.
    :param lib_path: Folders to search first for libraries.
    :param sysroot: The target's root folder, which is searched instead of this machine's.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param include: Names or paths of libraries that are opened at run time, to bundle as well.
    :param provided_by: Distributions whose libraries are linked to instead of copied.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param support: The oldest systems to run on, such as `{"glibc": "2.28"}`.
    :param backport: Describe the binaries as a backport to the glibc in `support` would leave them.
    :param detailed: Also find each library's owner and compressed size, which takes about as long as a repair.
    :param jobs: The number of threads, by default one for each core.
    :param project: The folder whose pyproject.toml supplies the options that are not given. None reads no file.
    :returns: The description. What would stop a repair is in its `findings`, not raised.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If the file cannot be read as a wheel or a binary.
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
        backport=backport,
        jobs=jobs,
    )
    return show.show(Path(path), settings, detailed=detailed)


def check(
    *paths: StrPath | Sequence[StrPath],
    for_index: Literal["pypi"] | None = None,
    strict: bool = False,
    beside: Sequence[StrPath] = (),
    ignore: Sequence[str] = (),
    external: Sequence[str] = (),
    data: Sequence[str] = (),
    support: Mapping[str, str] | None = None,
    max_size: int | str | None = None,
    jobs: int | None = None,
    project: StrPath | None = None,
) -> truewheel.CheckResult:
    """Check wheels and sdists for faults, by their bytes alone.

    :param paths: Wheels, sdists or folders of them, singly or in lists.
    :param for_index: `"pypi"` to apply PyPI's own rules too.
    :param strict: Fail on warnings as well as errors.
    :param beside: The dependencies' wheels, folders of them, or a site-packages. They are looked into, not checked.
    :param ignore: Codes of findings to drop.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param support: The oldest systems to run on, such as `{"glibc": "2.28"}`.
    :param max_size: The largest wheel to accept, in bytes or as a string such as `"15 MB"`.
    :param jobs: The number of threads, by default one for each core.
    :param project: The folder whose pyproject.toml supplies the options that are not given. None reads no file.
    :returns: The findings for each file. A bad file gives `ok=False`, not an exception.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If `paths` lead to no file to check.
    """
    from truewheel.commands import check

    if for_index not in (None, "pypi"):
        raise usage_error("--for", f"{for_index!r} is not an index with rules of its own", "The only one is `pypi`.")
    settings = load_settings(
        project, "check", ignore=ignore, external=external, data=data, support=support, max_size=max_size, jobs=jobs
    )
    others = [Path(path) for path in _as_list(beside)]
    return check.check(_flattened(paths), settings, for_pypi=for_index == "pypi", strict=strict, beside=others)


def verify(
    wheel: StrPath,
    *,
    python: Sequence[StrPath] = (),
    runner: Sequence[StrPath] = (),
    oldest: bool | None = None,
    seal: bool | None = None,
    beside: Sequence[StrPath] = (),
    support: Mapping[str, str] | None = None,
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
) -> truewheel.VerifyResult:
    """Install `wheel` into a clean environment, load all of it, and run `test`. This runs the wheel's code.

    :param wheel: The wheel to verify.
    :param python: The interpreters to verify with, each a path, a command or a version. By default, this one.
    :param runner: The command to put before the interpreter, such as QEMU or Wine.
    :param oldest: Verify on the oldest glibc, Python and CPU that the tag admits. They are downloaded once.
    :param seal: False lets the wheel see all of this machine's files. By default they are hidden, where Linux allows.
    :param beside: Requirements or wheels to import in one process with this wheel, in both orders.
    :param support: The oldest systems that the wheel is for. `oldest` emulates its `cpu`.
    :param test: A shell command to run against the installed wheel. `{project}` is the project's folder.
    :param test_requires: Requirements to install for `test`.
    :param timeout: The seconds to allow for each import.
    :param skip: Globs for modules or files in the wheel not to import or load.
    :param lib_path: Folders that hold the external libraries. The configured `lib-path` is not used.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param jobs: The number of threads, by default one for each core.
    :param project: The folder whose pyproject.toml supplies the options that are not given. None reads no file.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: One run for each interpreter. A wheel that fails to install or load gives `ok=False`.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If the wheel cannot be read, or an environment cannot be made.
    """
    from truewheel.commands import verify

    settings = load_settings(
        project,
        "verify",
        oldest=oldest,
        seal=seal,
        support=support,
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
        neighbours=_as_list(beside),
        runner=shlex.split(runner) if isinstance(runner, str) else [str(word) for word in runner],
        timeout=timeout,
        project=Path(project or os.curdir).absolute(),
        progress=progress,
    )


def diff(
    old: StrPath,
    new: StrPath,
    *,
    index_url: str | None = None,
    only: Sequence[str] = (),
    accept: Sequence[str] = (),
    ignore: Sequence[str] = (),
    external: Sequence[str] = (),
    data: Sequence[str] = (),
    jobs: int | None = None,
    project: StrPath | None = None,
    progress: Progress | None = None,
) -> truewheel.DiffResult:
    """Tell what changed between two releases, for the people who install them.

    :param old: A wheel, a folder of wheels, or a published release as `NAME==VERSION` or `NAME==latest`.
    :param new: The same, for the later release.
    :param index_url: The simple index to download from. By default, the one that uv or pip is set to use.
    :param only: Globs for parts of the names of the wheels whose contents to compare. By default, all.
    :param accept: Globs for the names or new values of changes that are meant, such as `"CPython 3.9"`.
    :param ignore: Codes of `check`'s findings that do not count as faults.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param jobs: The number of threads, by default one for each core.
    :param project: The folder whose pyproject.toml supplies the options that are not given. None reads no file.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: The changes. `ok` is False if one leaves some user of the old release without a working wheel.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If a release cannot be found, or a wheel cannot be read.
    """
    from truewheel.commands import diff

    settings = load_settings(project, "diff", ignore=ignore, external=external, data=data, jobs=jobs)
    return diff.diff(
        str(old),
        str(new),
        settings,
        index_url=index_url,
        only=_as_list(only),
        accept=_as_list(accept),
        progress=progress,
    )


def merge(
    first: StrPath, second: StrPath, wheel_dir: StrPath = "wheelhouse", *, project: StrPath | None = None
) -> truewheel.MergeResult:
    """Merge a macOS wheel for x86_64 and one for arm64 into a universal2 wheel. The inputs are not changed.

    :param first: One of the wheels.
    :param second: The other.
    :param wheel_dir: The folder to write into.
    :param project: A folder whose `[tool.truewheel]` gives the settings, of which `data` counts.
    :returns: The new wheel's path and tags, and the members that were joined.
    :raises UsageError: If the configuration is wrong.
    :raises TruewheelError: If the two do not belong together, or a file that is not code differs between them.
    """
    from truewheel.commands import merge

    return merge.merge(Path(first), Path(second), Path(wheel_dir), load_settings(project, "check"))


def build(
    project: StrPath = os.curdir,
    out_dir: StrPath | None = None,
    *,
    sdk: Sequence[StrPath] = (),
    variant: str | None = None,
    local: bool = False,
    target: Sequence[str] = (),
    python: Sequence[StrPath] = (),
    dry_run: bool = False,
    config_settings: Mapping[str, str | list[str]] | None = None,
    isolation: bool = True,
    oldest: bool | None = None,
    seal: bool | None = None,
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
    backport: bool | None = None,
    max_size: int | str | None = None,
    strip: Literal["all", "debug"] | None = None,
    debug_dir: StrPath | None = None,
    keep_metadata_version: bool | None = None,
    jobs: int | None = None,
    ignore: Sequence[str] = (),
    skip: Sequence[str] = (),
    use_config: bool = True,
    progress: Progress | None = None,
) -> truewheel.BuildResult:
    """Build, repair, check and verify a project's wheels. This runs the project's code.

    :param project: The folder that holds the project's pyproject.toml.
    :param out_dir: The folder to write into, by default the project's `dist`.
    :param sdk: Prebuilt libraries to wrap: each a library, an SDK folder or an archive.
    :param variant: The name of one of `[tool.truewheel.variants]`.
    :param local: Build for this machine only, with no repair and no verification.
    :param target: The platforms to build for with fetched compilers, such as `"linux-aarch64"`.
    :param python: The interpreters to build and verify with, each a path, a command or a version to fetch if need be.
    :param dry_run: Only work out the targets, and what would be downloaded.
    :param config_settings: Settings to pass to the build backend.
    :param isolation: Whether to install the build requirements into an environment of their own.
    :param oldest: Verify on the oldest glibc, Python and CPU that each wheel's tag admits, too.
    :param seal: False lets the wheels see all of this machine's files while they are verified.
    :param test: A shell command to run against the installed wheel. `{project}` is the project's folder.
    :param test_requires: Requirements to install for `test`.
    :param lib_path: Folders to search first for libraries.
    :param sysroot: The target's root folder, which is searched instead of this machine's.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param include: Names or paths of libraries that are opened at run time, to bundle as well.
    :param provided_by: Distributions whose libraries are linked to instead of copied.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param no_rename: Globs for libraries to bundle under their own names.
    :param support: The oldest systems to run on, such as `{"glibc": "2.28"}`.
    :param backport: Change binaries that need a newer glibc than `support` names, so that they run on that one.
    :param max_size: The largest wheel to accept, in bytes or as a string such as `"15 MB"`.
    :param strip: Remove `"all"` symbols from the binaries, or only `"debug"` information.
    :param debug_dir: Strip the binaries, and keep their symbols and debug information in this folder.
    :param keep_metadata_version: Do not raise Metadata-Version to 2.4 to list the bundled libraries' licence files.
    :param jobs: The number of threads, by default one for each core.
    :param ignore: Finding codes for the check to drop.
    :param skip: Globs for modules or files in the wheel that are not to be imported or loaded.
    :param use_config: Whether to read `[tool.truewheel]`.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: Each wheel and sdist with its status. One that fails a step is put aside, and gives `ok=False`.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If a step that all wheels share fails, such as building a native dependency.
    """
    from truewheel.commands import build
    from truewheel.config.project import load_project

    settings = load_settings(
        project if use_config else None,
        "build",
        targets=_as_list(target),
        pythons=_as_list(python),
        oldest=oldest,
        seal=seal,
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
        backport=backport,
        max_size=max_size,
        strip=strip,
        debug_dir=debug_dir,
        keep_metadata_version=keep_metadata_version,
        jobs=jobs,
        ignore=ignore,
        skip=skip,
    )
    loaded = load_project(project, use_config=use_config)
    request = build.BuildRequest(
        project=loaded,
        settings=settings,
        out_dir=Path(project, "dist") if out_dir is None else Path(out_dir),
        sdks=[Path(path) for path in _as_list(sdk)],
        variant=loaded.variant(variant),
        matrix=build.plan_matrix(loaded, settings, has_sdk=bool(sdk), is_local=local, is_isolated=isolation),
        config_settings=config_settings or {},
        is_isolated=isolation,
        is_local=local,
        progress=progress,
    )
    return build.build(request, dry_run=dry_run)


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
) -> truewheel.DevelopResult:
    """Install a project in editable form, with its native libraries. This runs the project's code.

    :param project: The folder that holds the project's pyproject.toml.
    :param sdk: Prebuilt libraries to wrap: each a library, an SDK folder or an archive.
    :param variant: The name of one of `[tool.truewheel.variants]`.
    :param python: The interpreter to install for, by default the active environment's.
    :param config_settings: Settings to pass to the build backend.
    :param isolation: Whether to install the build requirements into an environment of their own.
    :param jobs: The number of threads, by default one for each core.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: The interpreter, and the libraries that the install uses.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If the project cannot be built or installed.
    """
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
    """Build a project's native dependencies, and return the environment for building against them.

    :param project: The folder that holds the project's pyproject.toml.
    :param variant: The name of one of `[tool.truewheel.variants]`.
    :param local: Use this machine's compiler, as `develop` does, and not the one for releases.
    :param jobs: The number of threads, by default one for each core.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: The environment variables that `build` would add or change.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If a dependency cannot be fetched or built.
    """
    from truewheel.config.project import load_project
    from truewheel.project.native import build_native
    from truewheel.util.cache import using_cache

    settings = load_settings(project, "env", jobs=jobs)
    loaded = load_project(project)
    with using_cache():
        native = build_native(loaded, settings, loaded.variant(variant), progress, for_release=not local)
    return {name: value for name, value in sorted(native.variables.items()) if os.environ.get(name) != value}


def init(
    project: StrPath = os.curdir, *, library: str | None = None, dep: Sequence[str] = (), loader: bool = False
) -> truewheel.InitResult:
    """Add what a project lacks of the configuration, a loader and a release workflow. Nothing is overwritten.

    :param project: The folder that holds the project's pyproject.toml.
    :param library: The name of the prebuilt library that the project wraps, such as `FaceSDK`.
    :param dep: Native dependencies to write a ready-made recipe for, such as `opencv`.
    :param loader: Copy truewheel's loader in even if the project has one of its own.
    :returns: What happened to each file, and the steps that are left to do by hand.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If a file cannot be read or written.
    """
    from truewheel.commands.init import init as initialise

    load_settings(project, "init")  # A configuration that is already there must be sound.
    return initialise(Path(project), library, [dep] if isinstance(dep, str) else dep, wants_loader=loader)


def cache(*, prune: bool = False, kind: Sequence[str] = (), unused_for: float = 0) -> truewheel.CacheResult:
    """List the entries of truewheel's cache, and delete them if asked. It is safe beside a running build.

    :param prune: Delete the listed entries, except those that a running build uses.
    :param kind: Only entries of these kinds, such as `"recipes"` or `"logs"`.
    :param unused_for: Only entries that no build has used for this many days.
    :returns: Each entry's size, its last use, and what became of it.
    :raises UsageError: If an argument is wrong.
    :raises TruewheelError: If an entry cannot be deleted.
    """
    from truewheel.commands.cache import list_cache

    return list_cache(_as_list(kind), unused_for, prune=prune)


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
) -> truewheel.PublishResult:
    """Check a release and upload the files that the repository lacks. If any fails the check, none is sent.

    :param paths: Wheels, sdists or folders of them, singly or in lists.
    :param repository: A section of .pypirc, or an upload URL. By default, `pypi`.
    :param repository_url: The upload URL, instead of `repository`.
    :param index_url: The repository's simple index if it is not in a usual place, or `"none"` to do without.
    :param rehearse: A repository to upload to, download from and verify first. This runs the wheels' code.
    :param username: The user name, by default from `TWINE_USERNAME` or .pypirc.
    :param password: The password or API token, by default from `TWINE_PASSWORD`, .pypirc or keyring.
    :param cert: The path of the certificate authority's certificate to trust.
    :param client_cert: The path of a PEM file with the client's key and certificate.
    :param config_file: The file to read instead of `~/.pypirc`.
    :param trusted_publishing: When to use Trusted Publishing. `"auto"` is for PyPI or TestPyPI, in CI, with no
        password.
    :param attestations: Require an attestation for each file, and send it even without Trusted Publishing.
    :param comment: A comment to store with each file.
    :param allow_http: Let credentials travel over plain HTTP.
    :param several_releases: Accept files of more than one project or version.
    :param interactive: Ask on the terminal for credentials that are missing.
    :param dry_run: Check the files and compare them with the repository's, and upload nothing.
    :param ignore: Codes of findings to drop.
    :param external: Globs for libraries that users' machines provide, which are not bundled.
    :param data: Globs for files in the wheel that are payload, and are never checked or edited as binaries.
    :param support: The oldest systems to run on, such as `{"glibc": "2.28"}`.
    :param max_size: The largest wheel to accept, in bytes or as a string such as `"15 MB"`.
    :param test: A shell command to run in the rehearsal. `{project}` is the project's folder.
    :param test_requires: Requirements to install for `test`.
    :param jobs: The number of threads, by default one for each core.
    :param project: The folder whose pyproject.toml supplies the options that are not given. None reads no file.
    :param progress: Called with the current step, how much of it is done, and its total.
    :returns: Whether each file was uploaded or was already there, and the rehearsal's results.
    :raises UsageError: If an argument or the configuration is wrong.
    :raises TruewheelError: If the check, the rehearsal or an upload fails, or a file's name is taken.
    """
    from truewheel.util.digests import Digests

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
        hint = "Add `--rehearse REPOSITORY`, or leave it out."
        raise usage_error(flag, "has no effect: only a rehearsal runs tests", hint)
    if trusted_publishing not in ("auto", "always", "never"):
        cause = f"{trusted_publishing!r} is not a valid choice"
        raise usage_error("--trusted-publishing", cause, "Give `auto`, `always` or `never`.")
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
        may_prompt=interactive and not release.is_unattended(),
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
    """Return `paths` as a list of strings. One path where a list belongs is that path, not its letters."""
    return [str(paths)] if isinstance(paths, str | os.PathLike) else [str(path) for path in paths]
