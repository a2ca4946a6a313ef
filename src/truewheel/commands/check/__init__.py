"""The `check` command, which applies every rule to every file. docs/checks.md explains each finding's code.

To add a rule:

1. Write it in the module for its topic, as a function that takes that module's subject (see subject.py) and yields
   findings. Its docstring says what it reports.
2. List it in that module's `RULES`.
3. Give its code a row in errors/codes.py, under one of `CHECK_TOPICS`, and run scripts/update-code-tables.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.utils import canonicalize_name, canonicalize_version

from truewheel.analysis.neighbours import Dependencies, Neighbours, requirement_name
from truewheel.analysis.scan import scan
from truewheel.analysis.survey import Survey, survey_choice
from truewheel.analysis.targeting import settings_for_file
from truewheel.binary.image import Detail
from truewheel.commands.check import archive, credits, hygiene, libraries, metadata, native, python_api, release, sdist
from truewheel.commands.check.passes import earlier_pass, keep_pass
from truewheel.commands.check.subject import Distribution, OpenWheel, SurveyedWheel, WheelSubject
from truewheel.commands.check.unexamined import unexamined
from truewheel.config import Settings, unknown_key
from truewheel.errors import Finding, TruewheelError, merged, new_finding, problem, usage_error
from truewheel.errors.codes import IGNORABLE
from truewheel.platforms.base import Bundling
from truewheel.platforms.choose import Choice, choose_each_platform, choose_platform
from truewheel.platforms.registry import system_of_tag
from truewheel.results import Unexamined
from truewheel.results.check import CheckedFile, CheckResult
from truewheel.util.digests import Digests
from truewheel.util.parallel import run_in_order
from truewheel.wheel.wheelfile import Wheel, open_wheel, parse_name

T = TypeVar("T")

_USUAL_EXPANSION = 4  # Unpacked size over packed size.
# An sdist in an obsolete format counts, so that it is refused and not passed over.
_DISTRIBUTION_NAME = re.compile(r".*\.(whl|tar\.gz)|.+-\d[\w.!+]*\.(zip|tgz|tar\.bz2|tar\.xz)", re.DOTALL)


class _Checked(NamedTuple):
    """What the rules found in one file."""

    distribution: Distribution | None  # None if an error stopped the check.
    findings: list[Finding]
    not_examined: list[Unexamined]


class _Batch(NamedTuple):
    """What the files of one call share."""

    for_pypi: bool
    neighbours: Neighbours
    digests: Digests | None  # None if passes are neither kept nor reused.
    reuses_passes: bool


def check(
    paths: Sequence[Path], settings: Settings, *, for_pypi: bool, strict: bool, beside: Sequence[Path] = ()
) -> CheckResult:
    """Check wheels and sdists as one release, with any of its dependencies. With `strict`, a warning fails a file too.

    `beside` has further dependencies' wheels and folders, which are only looked into.
    """
    return examine(paths, settings, for_pypi=for_pypi, strict=strict, beside=beside, allows_dependencies=True)[0]


def examine(
    paths: Sequence[Path],
    settings: Settings,
    *,
    for_pypi: bool,
    strict: bool,
    several_releases: bool = False,
    beside: Sequence[Path] = (),
    allows_dependencies: bool = False,
    digests: Digests | None = None,
    reuses_passes: bool = False,
) -> tuple[CheckResult, list[Distribution]]:
    """Check the files, and return the result together with what was read of each.

    With `several_releases`, a file is compared only with others of the same name and version. With
    `allows_dependencies`, a project that another in the batch requires counts as a release of its own. With
    `reuses_passes`, a wheel that passed before is not read again. `digests` are the files', if the caller has those.
    """
    ignored = set(settings.ignore).union(*(table.get("ignore", ()) for table in settings.overrides.values()))
    if unknown := sorted(ignored - IGNORABLE):
        raise unknown_key("ignore", unknown[0], IGNORABLE, "code")
    files = distribution_files(paths)
    by_file = {file: settings_for_file(file, settings) for file in files}
    with ExitStack() as stack:
        wheels = list(filter(_is_wheel, files))
        # What is found in a wheel may rest on another project's.
        stands_alone = not beside and len({parse_name(wheel).distribution for wheel in wheels}) == 1
        digests = (digests or Digests(wheels, ("sha256",))) if stands_alone else None
        batch = _Batch(for_pypi, Neighbours(beside, wheels, stack), digests, reuses_passes)
        jobs = ((_weight(file), partial(_check_file, file, by_file[file], batch)) for file in files)
        checked = list(run_in_order(jobs, settings.jobs))
    distributions = [one.distribution for one in checked if one.distribution]
    batches = [distributions]
    if several_releases:
        batches = by_release(distributions)
    elif allows_dependencies:
        batches = _apart_from_dependencies(distributions)
    disagreements: dict[Path, list[Finding]] = {}
    for together in batches:
        disagreements |= release.disagreements(together)
    reports = []
    for file, (_, findings, not_examined) in zip(files, checked, strict=True):
        distinct = dict.fromkeys([*findings, *disagreements.get(file, ())])
        kept = [finding for finding in distinct if finding.code not in by_file[file].ignore]
        kept.sort(key=lambda finding: ("error", "warning", "note").index(finding.severity))
        failing = ("error", "warning") if strict else ("error",)
        is_ok = not any(finding.severity in failing for finding in kept)
        reports.append(CheckedFile(file, is_ok, tuple(kept), tuple(dict.fromkeys(not_examined))))
    return CheckResult(all(report.ok for report in reports), tuple(reports)), distributions


def _is_wheel(file: Path) -> bool:
    try:
        return file.suffix == ".whl" and bool(parse_name(file))
    except TruewheelError:
        return False  # Its own check says what is wrong with the name.


def _apart_from_dependencies(distributions: Sequence[Distribution]) -> list[list[Distribution]]:
    """Group the files of each project that another one requires, and all the others."""
    required = set()
    for dist in distributions:
        names = {requirement_name(line) for line in dist.metadata.get("requires_dist", ())}
        required |= names - {canonicalize_name(dist.name)}
    batches: dict[str, list[Distribution]] = {}
    for dist in distributions:
        name = canonicalize_name(dist.variant_of or dist.name)
        batches.setdefault(name if name in required else "", []).append(dist)
    return list(batches.values())


def by_release(distributions: Iterable[Distribution]) -> list[list[Distribution]]:
    """Group files by their project and version."""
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


def _check_file(path: Path, settings: Settings, batch: _Batch) -> _Checked:
    """Apply the rules to one file."""
    findings: list[Finding] = []
    not_examined: list[Unexamined] = []
    try:
        if path.name.endswith(".whl"):
            distribution, not_examined = _check_wheel(path, settings, batch, findings)
        else:
            distribution = sdist.read_sdist(path, settings, batch.for_pypi, findings)
    except TruewheelError as error:
        findings += error.findings
        if _all_ignored(error, settings):
            # Nothing more could be checked, so ignoring the error's code must not make the file pass.
            cause = "could not be checked any further, because of an error whose code is ignored"
            codes = ", ".join(sorted({f"`{finding.code}`" for finding in error.findings}))
            hint = f"Stop ignoring {codes} to see the error, and fix it."
            findings.append(new_finding("unchecked", path.name, cause, hint))
        return _Checked(None, findings, [Unexamined("the rest of the file", "an error ended its check")])
    return _Checked(distribution, [*findings, *_apply(metadata.RULES, distribution)], not_examined)


def _check_wheel(
    path: Path, settings: Settings, batch: _Batch, findings: list[Finding]
) -> tuple[Distribution, list[Unexamined]]:
    """Apply the rules for wheels. They add to `findings`, so that an error loses none of the earlier ones."""
    with open_wheel(path) as wheel:
        digests = batch.digests
        if digests and batch.reuses_passes and (kept := earlier_pass(path, digests.of(path)["sha256"], settings)):
            findings += kept[0]
            not_examined, distribution = kept[1], metadata.from_wheel(wheel, settings, batch.for_pypi)
        else:
            subject, surveys = apply_wheel_rules(wheel, settings, batch.for_pypi, batch.neighbours, findings)
            not_examined, distribution = list(unexamined(subject, surveys, findings)), subject.distribution
            if digests and digests.are_of(path, wheel.archive.stamp):
                wheel.archive.require_unchanged()
                keep_pass(path, digests.of(path)["sha256"], settings, findings, not_examined)
        findings += merged(_apply(archive.INDEX_RULES, OpenWheel(wheel, distribution)))
        return distribution, not_examined


def apply_wheel_rules(
    wheel: Wheel, settings: Settings, for_pypi: bool, neighbours: Neighbours, findings: list[Finding]
) -> tuple[WheelSubject, list[Survey]]:
    """Add what the rules find in an open wheel's contents to `findings`, and return what they looked at."""
    scanned = scan(wheel, settings, verify=True, detail=Detail.SIGNATURES)
    subject = WheelSubject(wheel, metadata.from_wheel(wheel, settings, for_pypi), scanned)
    findings += merged(_apply((*archive.RULES, *credits.RULES, *hygiene.RULES), subject))
    findings += merged(_apply(native.SCAN_RULES, subject))
    surveys = []
    for choice in _choices(subject, findings):
        dependencies = Dependencies(neighbours, wheel, choice.platform)
        surveys.append(survey_choice(choice, settings, host=None, dependencies=dependencies))
        rules = (*native.RULES, *libraries.RULES, *python_api.RULES)
        findings += merged(_apply(rules, SurveyedWheel(subject, surveys[-1], dependencies)))
    return subject, surveys


def survey_without_rules(wheel: Wheel, settings: Settings) -> tuple[WheelSubject, list[Survey]]:
    """Return what `apply_wheel_rules` does, having read only the binaries and judged nothing."""
    scanned = scan(wheel, settings, verify=False, detail=Detail.SYMBOLS)
    subject = WheelSubject(wheel, metadata.from_wheel(wheel, settings, for_pypi=False), scanned)
    return subject, [survey_choice(choice, settings, host=None) for choice in _choices(subject, [])]


def _choices(subject: WheelSubject, findings: list[Finding]) -> list[Choice]:
    """Return the wheel's platform. If it has no one, add why to `findings`, and return each that its binaries have."""
    wheel, nodes = subject.wheel, subject.scan.nodes
    if not nodes:
        return []
    try:
        return [choose_platform(wheel.archive.path.name, nodes, wheel, Bundling())]
    except TruewheelError as error:
        findings += merged(native.survey_failure(error))
    # Another system may have binaries of the same format, and other rules for them.
    is_known = any(tag == "any" or system_of_tag(tag) for tag in wheel.name.platforms)
    return choose_each_platform(nodes, wheel) if is_known else []


def _all_ignored(error: TruewheelError, settings: Settings) -> bool:
    return all(finding.code in settings.ignore for finding in error.findings)


def _apply(rules: Iterable[Callable[[T], Iterable[Finding]]], subject: T) -> list[Finding]:
    return [finding for rule in rules for finding in rule(subject)]
