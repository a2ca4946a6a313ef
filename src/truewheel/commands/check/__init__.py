"""The `check` command, which applies every rule to every file. docs/checks.md explains each finding's code.

To add a rule:

1. Write it in the module for its topic, as a function that takes that module's subject (see subject.py) and yields
   findings. Its docstring says what it reports.
2. List it in that module's `RULES`.
3. Give its code a row in errors/codes.py, under one of `CHECK_TOPICS`, and run scripts/update-code-tables.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from packaging.utils import canonicalize_name, canonicalize_version

from truewheel.analysis.scan import scan
from truewheel.analysis.survey import survey
from truewheel.analysis.targeting import settings_for_file
from truewheel.binary.image import Detail
from truewheel.commands.check import archive, credits, metadata, native, python_api, release, sdist
from truewheel.commands.check.subject import Distribution, SurveyedWheel, WheelSubject
from truewheel.config import Settings, unknown_key
from truewheel.errors import Finding, TruewheelError, new_finding, problem, usage_error
from truewheel.errors.codes import IGNORABLE
from truewheel.results import CheckedFile, CheckResult
from truewheel.util.parallel import run_in_order
from truewheel.wheel.wheelfile import open_wheel

T = TypeVar("T")

_USUAL_EXPANSION = 4  # Unpacked size over packed size.
# An sdist in an obsolete format counts, so that it is refused and not passed over.
_DISTRIBUTION_NAME = re.compile(r".*\.(whl|tar\.gz)|.+-\d[\w.!+]*\.(zip|tgz|tar\.bz2|tar\.xz)", re.DOTALL)


def check(
    paths: Sequence[Path], settings: Settings, *, for_pypi: bool, strict: bool, beside: Sequence[Path] = ()
) -> CheckResult:
    """Check wheels and sdists as one release. With `strict`, a warning fails a file too."""
    return examine(paths, settings, for_pypi=for_pypi, strict=strict)[0]


def examine(
    paths: Sequence[Path], settings: Settings, *, for_pypi: bool, strict: bool, several_releases: bool = False
) -> tuple[CheckResult, list[Distribution]]:
    """Check the files, and return the result together with what was read of each.

    With `several_releases`, a file is compared only with others of the same name and version.
    """
    ignored = set(settings.ignore).union(*(table.get("ignore", ()) for table in settings.overrides.values()))
    if unknown := sorted(ignored - IGNORABLE):
        raise unknown_key("ignore", unknown[0], IGNORABLE, "code")
    files = distribution_files(paths)
    by_file = {file: settings_for_file(file, settings) for file in files}
    jobs = ((_weight(file), partial(_check_file, file, by_file[file], for_pypi)) for file in files)
    checked = list(run_in_order(jobs, settings.jobs))
    distributions = [distribution for distribution, _ in checked if distribution]
    batches = _by_release(distributions) if several_releases else [distributions]
    disagreements: dict[Path, list[Finding]] = {}
    for batch in batches:
        disagreements |= release.disagreements(batch)
    reports = []
    for file, (_, findings) in zip(files, checked, strict=True):
        distinct = dict.fromkeys([*findings, *disagreements.get(file, ())])
        kept = [finding for finding in distinct if finding.code not in by_file[file].ignore]
        kept.sort(key=lambda finding: ("error", "warning", "note").index(finding.severity))
        failing = ("error", "warning") if strict else ("error",)
        reports.append(CheckedFile(file, not any(finding.severity in failing for finding in kept), tuple(kept)))
    return CheckResult(all(report.ok for report in reports), tuple(reports)), distributions


def _by_release(distributions: Iterable[Distribution]) -> list[list[Distribution]]:
    releases: dict[tuple[str, str], list[Distribution]] = {}
    for dist in distributions:
        releases.setdefault((canonicalize_name(dist.name), canonicalize_version(dist.version)), []).append(dist)
    return list(releases.values())


def _weight(file: Path) -> int:
    """Estimate a file's unpacked size, so that small files share the cores and memory, and a large one has them all."""
    return file.stat().st_size * _USUAL_EXPANSION if file.is_file() else 0


def distribution_files(paths: Sequence[Path]) -> list[Path]:
    """Return the files that `paths` name. A folder stands for the wheels and sdists in it."""
    if not paths:
        raise usage_error("check", "was given no files", "Name wheels, sdists or a folder of them.")
    files = []
    for path in paths:
        inside = sorted(p for p in path.glob("*") if _DISTRIBUTION_NAME.fullmatch(p.name)) if path.is_dir() else [path]
        if not inside:
            raise problem("io", path, "holds no wheel or sdist", "Build first, or name another folder.")
        files += inside
    return list(dict.fromkeys(files))


def _check_file(path: Path, settings: Settings, for_pypi: bool) -> tuple[Distribution | None, list[Finding]]:
    """Apply the rules to one file. The distribution is None if an error stopped the check."""
    findings: list[Finding] = []
    try:
        if path.name.endswith(".whl"):
            distribution = _check_wheel(path, settings, for_pypi, findings)
        else:
            distribution = sdist.read_sdist(path, settings, for_pypi, findings)
    except TruewheelError as error:
        findings += error.findings
        if _all_ignored(error, settings):
            # Nothing more could be checked, so ignoring the error's code must not make the file pass.
            cause = "could not be checked any further, because of an error whose code is ignored"
            codes = ", ".join(sorted({f"`{finding.code}`" for finding in error.findings}))
            hint = f"Stop ignoring {codes} to see the error, and fix it."
            findings.append(new_finding("unchecked", path.name, cause, hint))
        return None, findings
    return distribution, [*findings, *_apply(metadata.RULES, distribution)]


def _check_wheel(path: Path, settings: Settings, for_pypi: bool, findings: list[Finding]) -> Distribution:
    """Apply the rules for wheels. They add to `findings`, so that an error loses none of the earlier ones."""
    with open_wheel(path) as wheel:
        scanned = scan(wheel, settings, verify=True, detail=Detail.SIGNATURES)
        distribution = metadata.from_wheel(wheel, settings, for_pypi)
        subject = WheelSubject(wheel, scanned, distribution)
        findings += _apply((*archive.RULES, *credits.RULES), subject)
        try:
            if scanned.nodes:
                surveyed = survey(path.name, scanned.nodes, wheel, settings, host=None)
                findings += _apply((*native.RULES, *python_api.RULES), SurveyedWheel(subject, surveyed))
        except TruewheelError as error:
            findings += native.survey_failure(subject, error)
    return distribution


def _all_ignored(error: TruewheelError, settings: Settings) -> bool:
    return all(finding.code in settings.ignore for finding in error.findings)


def _apply(rules: Iterable[Callable[[T], Iterable[Finding]]], subject: T) -> list[Finding]:
    return [finding for rule in rules for finding in rule(subject)]
