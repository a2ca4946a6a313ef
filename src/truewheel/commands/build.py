"""Runs `build`: makes a project's wheels and sdist, and repairs, checks and verifies the wheels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel.commands import check, repair, verify
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.config.libraries import Variant
from truewheel.config.project import Project
from truewheel.errors import Finding, TruewheelError, UsageError, hint_with_options, new_finding, usage_error
from truewheel.errors.codes import CODES
from truewheel.errors.hints import Hint
from truewheel.project import frontend
from truewheel.project.frontend import Backend, ConfigSettings, prepare_backend
from truewheel.project.native import build_native
from truewheel.project.recipes.toolchain import base_variables
from truewheel.project.sdist import check_contents
from truewheel.project.sdk.find import find_slices, for_this_machine
from truewheel.project.sdk.versions import decide_versions
from truewheel.project.sdk.wrap import sdk_components, sdk_settings, wrap
from truewheel.project.staging import stage
from truewheel.results import BuildResult, Built, Progress
from truewheel.util.files import copy_into, scratch_folder

_WORST_FIRST = ("failed", "not verified", "verified")
_LOCAL_HINT = " For a wheel that only this machine needs, build with `--local`."


@dataclass(frozen=True)
class BuildRequest:
    """What to build, and the options of one `build` command."""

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
        """Tell the progress callback, if there is one, that a stage has begun."""
        if self.progress:
            self.progress(stage, 0, 1)


def build(request: BuildRequest) -> BuildResult:
    """Build the project's distributions, and put those that pass into the output folder."""
    require_buildable(request.project, request.sdks, request.variant)
    with scratch_folder() as scratch:
        if request.project.libraries:
            built = list(_wrapper_wheels(request, scratch))
        else:
            built = list(_compiled_wheels(request, scratch))
    return BuildResult(all(item.status != "failed" for item in built), tuple(built))


def require_buildable(project: Project, sdks: Sequence[Path], variant: Variant | None) -> None:
    """Raise a usage error unless this is a Python project, and each library that it wraps has a source."""
    if not (project.document or (project.root / "setup.py").is_file()):
        raise usage_error(project.root, "has neither pyproject.toml nor setup.py", "Name the project's folder.")
    if (sdks or variant) and not project.libraries:
        hint = "Add `[tool.truewheel.library.NAME]`; `truewheel init` does that."
        raise usage_error(project.file, "names no library to wrap", hint)
    for library in project.libraries:
        if not sdks and not library.recipe:
            hint = "Pass `--sdk PATH`, or give the library a `recipe`."
            raise usage_error(library.name, "no source is configured for this library", hint)


def _wrapper_wheels(request: BuildRequest, scratch: Path) -> Iterator[Built]:
    """Build a ctypes wrapper once, and make a wheel of it for each platform's libraries."""
    project, settings = request.project, request.settings
    linked: list[Component] = []
    if request.sdks:
        slices = find_slices(request.sdks, project.libraries, scratch)
        if request.is_local:
            slices = for_this_machine(slices, request.sdks)
    else:
        native = build_native(project, settings, request.variant, request.progress, for_release=not request.is_local)
        target, libraries = native.built_libraries(scratch)
        slices = {target: libraries}
        settings = native.with_prefixes_searched(settings)
        linked = native.linked_components({})
    versions = decide_versions(project, [library for libraries in slices.values() for library in libraries.values()])

    request.announce("Building the wrapper")
    source = stage(project, scratch / "source", versions and versions.wheel, request.sdks, request.out_dir)
    backend = _backend(request, python=None, variables=base_variables(), folder=scratch / "env")
    pure = backend.build("wheel", source, scratch / "pure")
    all_passed = True
    for index, (target, libraries) in enumerate(slices.items()):
        folder = scratch / f"wheel{index}"
        slice_settings = sdk_settings(settings, libraries, request.variant)
        credited = [*linked, *sdk_components(project, libraries, versions)]
        try:
            wheel = wrap(
                pure,
                folder,
                project,
                target,
                libraries,
                request.variant,
                versions,
                slice_settings,
                is_local=request.is_local,
            )
            built = _repair_check_verify(request, wheel, slice_settings, credited, request.pythons, folder)
        except UsageError:
            raise
        except TruewheelError as error:
            built = Built(f"the wheel for {target}", None, "failed", error.findings)
        all_passed &= built.status != "failed"
        yield built
    # Without the SDK or a way to build it, an sdist could only install a wrapper around nothing.
    if all_passed and not request.sdks and not request.variant and frontend.is_wrapped(project):
        yield from _deliver(request, _sdist(request, backend, source, scratch))


def _compiled_wheels(request: BuildRequest, scratch: Path) -> Iterator[Built]:
    """Build a project whose backend compiles it, once for each Python that needs a wheel of its own."""
    project = request.project
    native = build_native(
        project, request.settings, variant=None, progress=request.progress, for_release=not request.is_local
    )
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
        settings = native.with_prefixes_searched(request.settings)
        linked = native.linked_components(request.config_settings)
        built[wheel.name] = _repair_check_verify(request, wheel, settings, linked, verify_with, wheel.parent)
        if is_shared:
            break
    yield from built.values()
    if all(item.status != "failed" for item in built.values()):
        yield from _deliver(request, sdist)


def _backend(request: BuildRequest, python: str | None, variables: dict[str, str], folder: Path) -> Backend:
    isolation = folder if request.is_isolated else None
    return prepare_backend(request.project, python, variables, request.config_settings, isolation)


def _repair_check_verify(
    request: BuildRequest,
    wheel: Path,
    settings: Settings,
    linked: Sequence[Component],
    pythons: Sequence[str],
    scratch: Path,
) -> Built:
    """Repair, check and verify a wheel. Only one that passes every step is copied to the output folder."""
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
    # The repair has already reported missing licences. Unknown symbols are expected with `--external`.
    expected = ("unlicensed", "unknown-symbol") if settings.external else ("unlicensed",)
    findings += [finding for finding in checked.files[0].findings if finding.code not in expected]
    if not checked.ok:
        return Built(wheel.name, None, "failed", tuple(dict.fromkeys(findings)))
    runs = verify.verify(wheel, settings, pythons=pythons, project=request.project.root, progress=request.progress).runs
    findings += [finding for run in runs for finding in run.findings]
    status = min((run.status for run in runs), key=_WORST_FIRST.index)
    path = None if status == "failed" else copy_into(wheel, request.out_dir)
    return Built(wheel.name, path, status, tuple(dict.fromkeys(findings)))


def _with_local_hint(finding: Finding) -> Finding:
    if CODES[finding.code].works_locally:
        return replace(finding, hint=Hint(hint_with_options(finding), _LOCAL_HINT))
    return finding


def _sdist(request: BuildRequest, backend: Backend, source: Path, scratch: Path) -> Built | None:
    """Build and check the sdist, and leave it in the scratch folder.

    A failure is returned, not raised, since the wheels are of use without it.
    """
    # An unpacked sdist has one already, and maturin refuses to make another from it.
    if request.is_local or (source / "PKG-INFO").is_file():
        return None
    request.announce("Building the sdist")
    try:
        sdist = backend.build("sdist", source, scratch / "sdist")
        (checked,) = check.check([sdist], replace(request.settings, max_size=None), for_pypi=False, strict=False).files
        findings = checked.findings
        if checked.ok:
            findings += tuple(check_contents(sdist, request.project, request.out_dir, scratch / "unpacked"))
    except TruewheelError as error:
        return Built("the sdist", None, "failed", error.findings)
    if any(finding.severity == "error" for finding in findings):
        return Built(sdist.name, None, "failed", findings)
    return Built(sdist.name, sdist, "checked", findings)


def _deliver(request: BuildRequest, sdist: Built | None) -> Iterator[Built]:
    """Copy the sdist to the output folder if it passed, and yield its result."""
    if sdist:
        yield replace(sdist, path=sdist.path and copy_into(sdist.path, request.out_dir))
