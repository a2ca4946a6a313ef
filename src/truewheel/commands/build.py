"""build: dependencies or an SDK → wheel → repair → check → verify, and the sdist."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel.commands import check, repair, verify
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.config.project import Project, Variant
from truewheel.errors import Finding, TruewheelError, UsageError, new_finding, usage_error
from truewheel.errors.codes import CODES
from truewheel.errors.hints import Hint
from truewheel.project import frontend
from truewheel.project.frontend import Backend, ConfigSettings, prepare_backend
from truewheel.project.native import build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdist import judge_contents
from truewheel.project.sdk.find import find_slices, for_this_machine
from truewheel.project.sdk.versions import decide_versions
from truewheel.project.sdk.wrap import sdk_components, sdk_settings, wrap
from truewheel.project.staging import stage
from truewheel.results import BuildResult, Built, Progress
from truewheel.util.files import copy_into, scratch_folder

_LOCAL_HINT = " For a wheel that only this machine needs, build with --local."


@dataclass(frozen=True)
class BuildRequest:
    project: Project
    settings: Settings
    out_dir: Path
    sdks: Sequence[Path]
    variant: Variant | None
    pythons: Sequence[str]
    config_settings: ConfigSettings
    is_isolated: bool
    is_local: bool
    progress: Progress | None

    def announce(self, stage: str) -> None:
        if self.progress:
            self.progress(stage, 0, 1)


def build(request: BuildRequest) -> BuildResult:
    require_buildable(request.project, request.sdks, request.variant)
    with scratch_folder() as scratch:
        built = list((_wrapper_wheels if request.project.libraries else _compiled_wheels)(request, scratch))
    return BuildResult(all(item.status != "failed" for item in built), tuple(built))


def require_buildable(project: Project, sdks: Sequence[Path], variant: Variant | None) -> None:
    if not (project.document or (project.root / "setup.py").is_file()):
        raise usage_error(project.root, "has neither pyproject.toml nor setup.py", "Name the project's folder.")
    if (sdks or variant) and not project.libraries:
        raise usage_error(
            project.file, "names no library to wrap", "Add [tool.truewheel.library.NAME]; `truewheel init` does that."
        )
    for library in project.libraries:
        if not sdks and not library.recipe:
            raise usage_error(
                library.name, "has to come from somewhere", "Pass --sdk PATH, or give the library a `recipe`."
            )


def _wrapper_wheels(request: BuildRequest, scratch: Path) -> Iterator[Built]:
    project, settings = request.project, request.settings
    linked: list[Component] = []
    if request.sdks:
        slices = find_slices(request.sdks, project.libraries, scratch)
        slices = for_this_machine(slices, request.sdks) if request.is_local else slices
    else:
        native = build_native(project, settings, request.variant, request.progress, for_release=not request.is_local)
        slices, settings = dict([native.built_libraries(scratch)]), native.with_prefixes_searched(settings)
        linked = native.linked_components({})
    versions = decide_versions(project, [library for libraries in slices.values() for library in libraries.values()])

    request.announce("Building the wrapper")
    source = stage(project, scratch / "source", versions and versions.wheel, request.sdks, request.out_dir)
    backend = _backend(request, None, base_variables(), scratch / "env")
    pure = backend.build("wheel", source, scratch / "pure")
    is_whole = True
    for index, (target, libraries) in enumerate(slices.items()):
        folder, own = scratch / f"wheel{index}", sdk_settings(settings, libraries, request.variant)
        credited = [*linked, *sdk_components(project, libraries, versions)]
        try:
            wheel = wrap(
                pure, folder, project, target, libraries, request.variant, versions, own, is_local=request.is_local
            )
            built = _finish(request, wheel, own, credited, request.pythons, folder)
        except UsageError:
            raise
        except TruewheelError as error:
            built = Built(f"the wheel for {target}", None, "failed", error.findings)
        is_whole &= built.status != "failed"
        yield built
    # Without the SDK or a way to build it, an sdist could only install a wrapper around nothing.
    if is_whole and not request.sdks and not request.variant and frontend.is_wrapped(project):
        yield from _deliver(request, _sdist(request, backend, source, scratch))


def _compiled_wheels(request: BuildRequest, scratch: Path) -> Iterator[Built]:
    project = request.project
    native = build_native(project, request.settings, None, request.progress, for_release=not request.is_local)
    built: dict[str, Built] = {}
    pythons: Sequence[str | None] = request.pythons or [None]
    for index, python in enumerate(pythons):
        backend = _backend(request, python, dict(native.variables), scratch / f"env{index}")
        if index == 0:  # Before there are wheels in the project's folder for it to take in.
            sdist = _sdist(request, backend, project.root, scratch)
        request.announce("Building the wheel")
        wheel = backend.build("wheel", project.root, scratch / f"wheel{index}")
        # An abi3 wheel serves every Python at once, so it is built once and verified under all.
        is_shared = "-abi3" in wheel.name or "-none-" in wheel.name
        verify_with = request.pythons if is_shared else request.pythons[index : index + 1]
        settings, linked = (
            native.with_prefixes_searched(request.settings),
            native.linked_components(request.config_settings),
        )
        built[wheel.name] = _finish(request, wheel, settings, linked, verify_with, wheel.parent)
        if is_shared:
            break
    yield from built.values()
    if all(item.status != "failed" for item in built.values()):
        yield from _deliver(request, sdist)


def _backend(request: BuildRequest, python: str | None, variables: dict[str, str], folder: Path) -> Backend:
    return prepare_backend(
        request.project, python, variables, request.config_settings, folder if request.is_isolated else None
    )


def _finish(
    request: BuildRequest,
    wheel: Path,
    settings: Settings,
    linked: Sequence[Component],
    pythons: Sequence[str],
    scratch: Path,
) -> Built:
    """Only a wheel that passes every step leaves the scratch folder."""
    if request.is_local:
        return Built(wheel.name, copy_into(wheel, request.out_dir), "local", ())
    findings: list[Finding] = []
    try:
        repaired = repair.repair(
            wheel, scratch / "repaired", settings, dry_run=False, progress=request.progress, linked=linked
        )
        wheel, findings = repaired.output, list(repaired.findings)
        if request.variant and request.variant.external and not repaired.external:
            cause = f"links none of the variant's externals ({', '.join(request.variant.external)})"
            hint = "Check that the SDK is this variant's. If it opens them at run time, all is well."
            findings.append(new_finding("sdk", wheel.name, cause, hint, severity="warning"))
    except UsageError:
        raise
    except repair.NoBinariesError as error:
        if not wheel.name.endswith("-any.whl"):
            return Built(wheel.name, None, "failed", error.findings)
    except TruewheelError as error:
        return Built(wheel.name, None, "failed", tuple(map(_with_local_hint, error.findings)))
    request.announce("Checking")
    checked = check.check([wheel], settings, for_pypi=False, strict=False)
    # The repair has said who lacks a licence, and that externals cannot be looked into is no news to who named them.
    said = ("unlicensed", "unknown-symbol") if settings.external else ("unlicensed",)
    findings += [finding for finding in checked.files[0].findings if finding.code not in said]
    if not checked.ok:
        return Built(wheel.name, None, "failed", tuple(dict.fromkeys(findings)))
    runs = verify.verify(
        wheel,
        settings,
        pythons=pythons,
        project=request.project.root,
        progress=request.progress,
    ).runs
    findings += [finding for run in runs for finding in run.findings]
    status = min((run.status for run in runs), key=("failed", "not verified", "verified").index)
    path = None if status == "failed" else copy_into(wheel, request.out_dir)
    return Built(wheel.name, path, status, tuple(dict.fromkeys(findings)))


def _with_local_hint(finding: Finding) -> Finding:
    if CODES[finding.code].works_locally:
        return replace(finding, hint=Hint(finding.hint, _LOCAL_HINT))
    return finding


def _sdist(request: BuildRequest, backend: Backend, source: Path, scratch: Path) -> Built | None:
    """Still in the scratch folder. Its failure is not raised, since the wheels are of use without it."""
    # An unpacked sdist has one already, and maturin refuses to make another from it.
    if request.is_local or (source / "PKG-INFO").is_file():
        return None
    request.announce("Building the sdist")
    try:
        sdist = backend.build("sdist", source, scratch / "sdist")
        (checked,) = check.check([sdist], replace(request.settings, max_size=None), for_pypi=False, strict=False).files
        findings = checked.findings
        if checked.ok:
            findings += tuple(judge_contents(sdist, request.project, request.out_dir, scratch / "unpacked"))
    except TruewheelError as error:
        return Built("the sdist", None, "failed", error.findings)
    if any(finding.severity == "error" for finding in findings):
        return Built(sdist.name, None, "failed", findings)
    return Built(sdist.name, sdist, "checked", findings)


def _deliver(request: BuildRequest, sdist: Built | None) -> Iterator[Built]:
    if sdist:
        yield replace(sdist, path=sdist.path and copy_into(sdist.path, request.out_dir))
