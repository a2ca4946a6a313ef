"""Takes a freshly built wheel or sdist through its checks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.analysis.targeting import settings_for_file
from truewheel.commands import check, repair, verify
from truewheel.commands.build.request import BuildRequest
from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.errors import Finding, TruewheelError, UsageError, hint_with_options, new_finding
from truewheel.errors.codes import CODES
from truewheel.errors.hints import Hint
from truewheel.project.frontend import Backend
from truewheel.project.sdist import check_contents
from truewheel.results.build import Built

_WORST_FIRST = ("failed", "not verified", "verified")
_LOCAL_HINT = " For a wheel that only this machine needs, build with `--local`."


def finish_wheel(
    request: BuildRequest,
    wheel: Path,
    settings: Settings,
    linked: Sequence[Component],
    pythons: Sequence[str],
    scratch: Path,
) -> Built:
    """Repair, check and verify a wheel. The result's `path` is in the scratch folder, even if it failed."""
    if request.is_local:
        return Built(wheel.name, wheel, "local", ())
    settings = settings_for_file(wheel, settings)
    findings: list[Finding] = []
    external_folders: Sequence[Path] = ()
    backport = None
    debug_files: tuple[Path, ...] = ()
    request.announce(f"Repairing {wheel.name}")
    try:
        repaired = repair.repair(
            wheel, scratch / "repaired", settings, dry_run=False, progress=request.progress, linked=linked
        )
        wheel, findings, debug_files = repaired.output, list(repaired.findings), repaired.debug_files
        if backport := repaired.backport:
            settings = replace(settings, oldest=True)  # This machine's glibc would forgive what the backport got wrong.
        if repaired.external:
            external_folders = settings_for_file(wheel, request.settings).lib_path
        if request.variant and request.variant.external and not repaired.external:
            cause = f"links none of the variant's externals ({', '.join(request.variant.external)})"
            hint = "Check that the SDK is this variant's. If it opens them at run time, all is well."
            findings.append(new_finding("sdk", wheel.name, cause, hint, severity="warning"))
    except UsageError:
        raise
    except repair.NoBinariesError as error:
        if not wheel.name.endswith("-any.whl"):
            return Built(wheel.name, wheel, "failed", error.findings)
    except TruewheelError as error:
        return Built(wheel.name, wheel, "failed", tuple(map(_with_local_hint, error.findings)))
    request.announce(f"Checking {wheel.name}")
    checked = check.check([wheel], settings, for_pypi=False, strict=False)
    # The repair has already reported missing licences. Unknown symbols are expected with `--external`.
    expected = ("unlicensed", "unknown-symbol") if settings.external else ("unlicensed",)
    findings += [finding for finding in checked.files[0].findings if finding.code not in expected]
    if not checked.ok:
        return Built(wheel.name, wheel, "failed", tuple(dict.fromkeys(findings)))
    request.announce(f"Verifying {wheel.name}")
    runs = verify.verify(
        wheel,
        settings,
        pythons=pythons,
        external_folders=external_folders,
        project=request.project.root,
        progress=request.progress,
    ).runs
    findings += [finding for run in runs for finding in run.findings]
    status = min((run.status for run in runs), key=_WORST_FIRST.index)
    is_tested = all(run.tested for run in runs)
    return Built(
        wheel.name,
        wheel,
        status,
        tuple(dict.fromkeys(findings)),
        tested=is_tested,
        runs=runs,
        backport=backport,
        debug_files=debug_files,
    )


def _with_local_hint(finding: Finding) -> Finding:
    if CODES[finding.code].works_locally:
        return replace(finding, hint=Hint(hint_with_options(finding), _LOCAL_HINT))
    return finding


def build_sdist(request: BuildRequest, backend: Backend, source: Path, scratch: Path) -> list[Built]:
    """Build and check the sdist in the scratch folder, if this build is to have one.

    A failure is returned, not raised, since the wheels are of use without it.
    """
    # An unpacked sdist has one already, and maturin refuses to make another from it.
    if request.is_local or (source / "PKG-INFO").is_file():
        return []
    try:
        sdist = backend.build("sdist", source, scratch / "sdist")
        (checked,) = check.check([sdist], replace(request.settings, max_size=None), for_pypi=False, strict=False).files
        findings = checked.findings
        if checked.ok:
            findings += tuple(check_contents(sdist, request.project, request.out_dir, scratch / "unpacked"))
    except TruewheelError as error:
        return [Built("the sdist", None, "failed", error.findings)]
    if any(finding.severity == "error" for finding in findings):
        return [Built(sdist.name, sdist, "failed", findings)]
    return [Built(sdist.name, sdist, "checked", findings)]
