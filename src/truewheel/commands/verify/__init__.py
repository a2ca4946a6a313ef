"""The `verify` command, which installs a wheel in a clean environment, loads all of it, and sees what was loaded."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from truewheel.analysis.scan import scan
from truewheel.analysis.survey import survey
from truewheel.analysis.targeting import settings_for_file
from truewheel.binary.image import Detail
from truewheel.commands.verify import installing, startup, together
from truewheel.commands.verify.clean_env import CleanEnv, prepare_clean_env
from truewheel.commands.verify.conclusion import conclude, nothing_loaded, status_of
from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.launchers import redirect_programs
from truewheel.commands.verify.loading import load_everything
from truewheel.commands.verify.programs import link_programs
from truewheel.commands.verify.request import Request
from truewheel.commands.verify.runtime import Runtime
from truewheel.commands.verify.sealing import sealed
from truewheel.commands.verify.syntax import too_new_syntax
from truewheel.commands.verify.user_tests import run_tests
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding, raise_errors
from truewheel.graph import Node
from truewheel.platforms.choose import platform_of
from truewheel.platforms.host import host_target
from truewheel.platforms.pyodide.abis import is_pyodide_tag
from truewheel.results import Progress, Unexamined
from truewheel.results.verify import Verification, VerifyResult
from truewheel.util import limits, processes
from truewheel.util.files import scratch_folder
from truewheel.util.text import abbreviate
from truewheel.util.venvs import locate_python
from truewheel.wheel.wheelfile import Wheel, open_wheel

_EMULATION_SLOWDOWN = 5  # The time limit for an import is longer by this much on the oldest machine.


def verify(
    path: Path,
    settings: Settings,
    *,
    pythons: Sequence[str] = (),
    runner: Sequence[str] = (),
    neighbours: Sequence[str] = (),
    external_folders: Sequence[Path] = (),
    timeout: float = limits.IMPORT_SECONDS,
    project: Path,
    progress: Progress | None,
) -> VerifyResult:
    """Verify a wheel under each of `pythons`, or under this Python if none is given.

    `runner` goes before the interpreter, `neighbours` are imported beside the wheel, `external_folders` are searched
    for externals, `timeout` is for each import, and `project` replaces `{project}` in the test command.
    With `settings.oldest`, the oldest machine comes first, and takes the place of this Python.
    """
    settings = settings_for_file(path, settings)
    for neighbour in neighbours:
        together.neighbour_name(neighbour)  # A mistake in one should not wait until all else is done.
    with open_wheel(path) as wheel:
        scanned = scan(wheel, settings, verify=False, detail=Detail.LINKS)
        raise_errors(scanned.findings)
        payload = _foreign_programs(wheel, scanned.nodes)
        nodes = [node for node in scanned.nodes if node not in payload]
        surveyed = survey(str(path), nodes, wheel, settings, host=None) if nodes else None
        request = Request(wheel, surveyed, settings, neighbours, external_folders, timeout, project, progress)
        if any(map(is_pyodide_tag, wheel.name.platforms)) or any(Path(one, "pyodide.mjs").is_file() for one in pythons):
            from truewheel.commands.verify.pyodide import verify_in_pyodide

            runs = verify_in_pyodide(pythons, request)
        elif settings.oldest:
            runs = _verify_with_oldest(pythons, runner, request)
        else:
            runs = _verify_on_each(pythons or [sys.executable], runner, request)
    if payload:
        left_out = Unexamined(abbreviate([node.location for node in payload]), "it is for another platform")
        runs = [_amended(run, (), left_out) for run in runs]
    return VerifyResult(path, all(run.status == "verified" for run in runs), tuple(runs))


def _foreign_programs(wheel: Wheel, nodes: Sequence[Node]) -> list[Node]:
    """Return the programs for other machines in a wheel for any platform, such as an installer's Windows launchers."""
    if wheel.name.platforms != ("any",) or not nodes:
        return []
    host = host_target()
    native = [
        node for node in nodes if any(host.system.reads(image) and image.arch == host.arch for image in node.images)
    ]
    return [node for node in nodes if node.is_program and node not in native]


def _verify_on_each(pythons: Sequence[str], runner: Sequence[str], request: Request) -> list[Verification]:
    located = [locate_python(python) for python in pythons]
    return [_verify_on(Runtime(python, tuple(runner)), request) for python in located]


def _verify_with_oldest(pythons: Sequence[str], runner: Sequence[str], request: Request) -> list[Verification]:
    """Verify on the oldest machine, with each of `pythons` that is a bare version, and as usual under the others."""
    from truewheel.commands.verify import oldest
    from truewheel.util import cache

    versions = list(filter(oldest.is_version, pythons))
    others = [python for python in pythons if python not in versions]
    try:
        with cache.using_cache():
            runs = [_verify_on_oldest(version, request) for version in versions or [""]]
    except oldest.UnavailableError as error:
        cause = f"was not tried on the oldest machine that it is for: {error.why}"
        findings = []
        if not isinstance(error, oldest.NeverAvailableError):
            findings.append(new_finding("no-oldest", request.wheel.archive.path.name, cause, error.hint))
        left_out = Unexamined("the oldest machine that it is for", error.why)
        return [
            _amended(run, findings, left_out) for run in _verify_on_each(others or [sys.executable], runner, request)
        ]
    # `build` names its own Python, which is no use for another platform's wheel.
    usual = _verify_on_each(others, runner, request)
    return [*runs, *(run for run in usual if "cannot-run" not in {finding.code for finding in run.findings})]


def _amended(run: Verification, findings: Sequence[Finding], left_out: Unexamined) -> Verification:
    findings = (*run.findings, *findings)
    return replace(run, status=status_of(findings), findings=findings, not_examined=(*run.not_examined, left_out))


def _verify_on_oldest(version: str, request: Request) -> Verification:
    from truewheel.commands.verify.oldest import musl, oldest_runtime

    wheel, surveyed = request.wheel, request.survey
    if surveyed and all(tag.startswith("musllinux") for tag in wheel.name.platforms):
        return musl.link_with_musl(wheel, surveyed, request.settings)
    runtime = oldest_runtime(
        wheel,
        surveyed.platform if surveyed else None,
        request.settings,
        version=version,
        external_folders=request.external_folders,
        progress=request.progress,
    )
    return _verify_on(runtime, replace(request, timeout=request.timeout * _EMULATION_SLOWDOWN))


def _verify_on(runtime: Runtime, request: Request) -> Verification:
    """Install, load and test the wheel under one interpreter."""
    wheel = request.wheel
    with scratch_folder() as scratch, processes.Scope() as scope:
        clean_env = prepare_clean_env(
            scratch,
            runtime,
            scope,
            overrides=wheel.manifest.override_variables,
            external_folders=request.external_folders,
            timeout=request.timeout,
        )
        interpreter = clean_env.describe_python()
        machine = interpreter.machine
        if not interpreter.accepts(wheel):
            hint = "Verify it on its own platform, or with `--oldest`, or pass `--python` and perhaps `--runner`."
            if request.survey and not request.survey.platform.target.system.is_built_for:
                hint = "Test it in an app, on a device or an emulator, as cibuildwheel does."
            reason = new_finding("cannot-run", wheel.archive.path.name, f"is not for this Python ({interpreter})", hint)
            return nothing_loaded(runtime, interpreter, [reason])
        request.announce("Installing")
        request = replace(request, settings=request.settings.for_target(machine.system.name, machine.arch))
        installation, why_unsealed = _install(clean_env, interpreter, request)
        if installation.has_failed:
            return nothing_loaded(runtime, interpreter, installation.findings)
        is_tested = _exercise(installation, request)
        return conclude(installation, is_tested=is_tested, why_unsealed=why_unsealed)


def _install(clean_env: CleanEnv, interpreter: Interpreter, request: Request) -> tuple[Installation, str]:
    """Install the wheel while the seal is built. The second result says why there is no seal, if there is none."""
    wheel, settings, machine = request.wheel, request.settings, interpreter.machine
    platform = request.survey.platform if request.survey else platform_of(machine, wheel)
    python = installing.create_venv(clean_env, interpreter)
    with ThreadPoolExecutor(1) as pool:
        sealing = pool.submit(sealed, clean_env, interpreter, python, platform, settings, request.external_folders)
        process = installing.install(clean_env, interpreter, [os.path.abspath(wheel.archive.path)])
        clean_env, why_unsealed = sealing.result()
    clean_env = replace(clean_env, logs_loader=machine.has_loader_log and not clean_env.runtime.has_unknown_runner)
    installation = Installation(wheel, request.survey, platform, settings, interpreter, python, clean_env)
    if process.status != 0:
        installation.findings.append(installing.install_failure(wheel.archive.path.name, process))
    elif clean_env.runtime.runner:
        installing.move_data_into_place(clean_env, interpreter, wheel)
    return installation, why_unsealed


def _exercise(installation: Installation, request: Request) -> bool:
    """Take every step, and tell whether the user's tests ran against the wheel."""
    redirect_programs(installation)
    if not startup.python_starts(installation):
        return False
    imports = load_everything(installation, request.progress)
    together.import_together(installation, imports)
    link_programs(installation)
    installation.findings += startup.foreign_shebangs(installation)
    if installation.clean_env.runtime.is_oldest and not installation.has_failed:
        installation.findings += too_new_syntax(installation)
    is_sound = status_of([*installation.findings, *installation.origins.judge(installation.reports)[1]]) == "verified"
    is_tested = False
    if is_sound and request.settings.test:
        request.announce("Testing")
        is_tested = run_tests(installation, request.settings.test, request.project)
    if is_sound and request.neighbours:
        request.announce("Importing beside other projects")
        together.import_beside(installation, imports, request.neighbours)
    return is_tested
