"""Builds a project, and holds what `check` and `repair` say of it against what the machines do."""

import functools
import inspect
import re
import traceback
from collections import Counter
from dataclasses import dataclass, field

import truewheel
from differential import builder, machines
from differential.exceptions import EXCEPTIONS, UNRELATED_WARNINGS
from differential.project import ON_BUILD_MACHINE, is_included, names
from differential.tools import BuildError

PROPERTIES = {
    "missed": "`check` is clean, and the wheel does not work",
    "false-error": "the wheel works, and `check` has an error",
    "made-worse": "it worked on the build machine, and does not after `repair`",
    "unexplained": "what `repair` wrote fails `check`, and `repair` did not say so",
    "hidden": "ignoring one code hides another",
    "crash": "truewheel raised an exception that is not its own",
}
AS_BUILT, REPAIRED = "the wheel as built", "the repaired wheel"


@dataclass(frozen=True)
class Disagreement:
    property: str
    subject: str
    sign: str  # What stays the same while a project is shrunk: a code, or a symptom without its names and numbers.
    detail: str = field(compare=False)


@dataclass
class Outcome:
    disagreements: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)

    def add(self, *fields):
        if (found := Disagreement(*fields)) not in self.disagreements:
            self.disagreements.append(found)


def examine(project, folder, cache, subjects=(AS_BUILT, REPAIRED)):
    """Return the disagreements over a project, which is built in `folder`, and counts of what happened."""
    outcome = Outcome()
    try:
        built = builder.build(project, folder, cache)
    except BuildError as error:
        (folder / "error.txt").write_text(str(error))
        outcome.counts["not buildable"] += 1
        return outcome
    failures = functools.cache(functools.partial(machines.failures, built))
    claimed = builder.wheel(built, "as-built", builder.claimed_platform(project))
    for subject in subjects:
        try:
            (_hold_as_built if subject == AS_BUILT else _hold_repair)(outcome, built, claimed, failures)
        except _Crash as crash:
            outcome.add("crash", subject, *crash.args)
    for found in list(outcome.disagreements):
        if exemption := next((each for each in EXCEPTIONS if each.applies(project, found)), None):
            outcome.disagreements.remove(found)
            outcome.counts[f"exception: {exemption.name}"] += 1
    return outcome


def _hold_as_built(outcome, built, wheel, failures):
    findings = _check(built, wheel)
    _hold_check(outcome, built, wheel, AS_BUILT, findings, failures)
    _hold_ignoring(outcome, built, wheel, findings)


def _hold_check(outcome, built, wheel, subject, findings, failures):
    errors = [finding for finding in findings if finding.severity == "error"]
    if not errors and any(f.severity == "warning" and f.code not in UNRELATED_WARNINGS for f in findings):
        outcome.counts[f"{subject}: warned of"] += 1
        return
    if not (admitted := machines.admitted(built.project, wheel)):
        outcome.counts[f"{subject}: for no machine that there is here"] += 1
        return
    broken = next((machine for machine in admitted if failures(wheel, machine)), None)
    outcome.counts[f"{subject}: {'has errors' if errors else 'clean'}, and {'fails' if broken else 'works'}"] += 1
    if broken and not errors:
        job, symptom = next(iter(failures(wheel, broken).items()))
        outcome.add("missed", subject, _general(symptom), f"{wheel.name} on {broken}: {job}: {symptom}")
    if not broken:
        for error in errors:
            outcome.add("false-error", subject, error.code, f"{wheel.name}: {_said(built, error)}")


def _hold_repair(outcome, built, claimed, failures):
    project = built.project
    source = claimed
    if "repair-the-claim" not in project.options:
        source = builder.wheel(built, "to-repair", builder.local_platform(project))
    before = failures(source, machines.BUILD_MACHINE)
    state = "fails" if before else "works"
    try:
        result = _repair(built, source, "repaired")
        said = result.findings
        if "repair-twice" in project.options:
            result = _repair(built, result.output, "repaired-twice")
    except truewheel.TruewheelError as error:
        outcome.counts[f"repair: refused a wheel that {state} on the build machine"] += 1
        if not before:
            outcome.counts[f"refused, though it works: {error.findings[0].code}"] += 1
        return
    outcome.counts[f"repair: took a wheel that {state} on the build machine"] += 1

    outcome.counts["repair: backported"] += bool(getattr(result, "backport", None))
    if fault := _tag_fault(project, result.output, works=not before):
        outcome.add("made-worse", REPAIRED, "tag", fault)
        return
    if not machines.admitted(project, result.output) and project.target == "musl":
        outcome.counts["repair: found nothing to show that a project is for musl"] += 1
        return
    machine = machines.Machine(has_decoys="decoys" in project.options)
    for job, symptom in failures(result.output, machine).items():
        if job not in before:
            outcome.add("made-worse", REPAIRED, _general(symptom), f"on {machine}: {job}: {symptom}")
            return
    findings = _check(built, result.output)
    for finding in findings:
        if finding.severity == "error" and finding.code not in {other.code for other in said}:
            outcome.add("unexplained", REPAIRED, finding.code, _said(built, finding))
    _hold_check(outcome, built, result.output, REPAIRED, findings, failures)


def _tag_fault(project, repaired, *, works):
    """Tell of a machine that a repaired wheel is meant for, and that would not install it."""
    admitted = machines.admitted(project, repaired)
    if works and project.target != "musl" and not admitted:
        return f"the build machine would not install {repaired.name}"
    floor = _backport_floor(project)
    if floor and "manylinux" in repaired.name and not any(machine.glibc <= floor for machine in admitted):
        return f"glibc 2.{floor} would not install {repaired.name}"
    return None


def _hold_ignoring(outcome, built, wheel, findings):
    """Ignore each code that was found. Then add a fault that has nothing to do with the errors, and ignore that."""
    for code in sorted({finding.code for finding in findings if finding.severity != "note"}):
        left = _check(built, wheel, ignore=[code])
        outcome.counts["codes ignored"] += 1
        for finding in findings:
            if finding.code != code and finding not in left:
                outcome.add("hidden", AS_BUILT, finding.code, f"ignoring {code} hides {_said(built, finding)}")

    errors = [finding for finding in findings if finding.severity == "error"]
    if not errors:
        return
    for option in built.project.options:
        if not option.startswith("twin-with-"):
            continue
        twin = builder.twin(built, option)
        added = sorted({f.code for f in _check(built, twin)} - {finding.code for finding in findings})
        checked = _checked(built, twin, ignore=added)
        left = {finding.code for finding in checked.findings if finding.severity == "error"}
        # A second C library changes which libraries the system has, and a missing one might define anything.
        if "missing-library" in added and any(one.what == "the missing libraries" for one in _unexamined(checked)):
            left.add("undefined-symbol")
        outcome.counts["faults added and ignored"] += 1
        for error in errors:
            # `unchecked` is the error by which a check says that it did not go on.
            if not left & {error.code, "unchecked"}:
                detail = f"in {option}/, ignoring {' and '.join(added) or 'nothing'} hides {_said(built, error)}"
                outcome.add("hidden", AS_BUILT, option, detail)


class _Crash(Exception):
    """Holds where truewheel raised an exception that is not its own, and the traceback."""


def _call(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except truewheel.TruewheelError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise _Crash(f"{type(error).__name__} in {place.name}", traceback.format_exc(limit=-4)) from error


def _externals(project):
    return [names(project, binary).file for binary in project.binaries if binary.place == "external"]


def _unexamined(checked):
    return getattr(checked, "not_examined", ())  # The first release has no such list.


def _check(built, wheel, **options):
    return _checked(built, wheel, **options).findings


def _checked(built, wheel, **options):
    if built.dependency and "beside" in inspect.signature(truewheel.check).parameters:
        options["beside"] = [built.dependency]
    # A repaired wheel has a record of its externals.
    external = [] if wheel.parent.name.startswith("repaired") else _externals(built.project)
    return _call(truewheel.check, wheel, external=external, jobs=1, **options).files[0]


def _repair(built, wheel, folder):
    options = repair_options(built)
    with (built.folder / "commands.txt").open("a") as log:
        print(f"# truewheel.repair({str(wheel)!r}, **{options})", file=log)
    return _call(truewheel.repair, wheel, built.folder / folder, jobs=1, **options)


def repair_options(built):
    project = built.project
    options = {"lib_path": list(map(str, built.library_path)), "external": _externals(project), "include": []}
    if built.dependency:
        options["lib_path"].append(str(built.root / "site-packages"))
        options["provided_by"] = ["dep"]
    linked = [b for b in project.binaries if b.kind == "library" and b.place in ON_BUILD_MACHINE]
    included = [binary for binary in project.binaries if is_included(binary)]
    for binary in included + (linked[:1] if "include-linked" in project.options else []):
        naming = names(project, binary)
        wanted = [naming.opened if binary in included else naming.soname or naming.file]
        if "include-soname-too" in project.options and naming.soname:
            wanted.insert(0, naming.soname)
        by_path = "include-by-path" in project.options or built.folder_of(binary.place) not in built.library_path
        options["include"] += [str(built.folder_of(binary.place) / n) if by_path else n for n in dict.fromkeys(wanted)]
    if "include-libstdc++" in project.options:
        options["include"].append("libstdc++.so.6")
    if "no-rename" in project.options:
        options["no_rename"] = ["*part_*"]
    if strip := next((level for level in ("all", "debug") if f"strip-{level}" in project.options), None):
        options["strip"] = strip
    if floor := _backport_floor(project):
        options |= {"support": {"glibc": f"2.{floor}"}, "backport": True}
    return {key: value for key, value in options.items() if value}


def _backport_floor(project):
    if "backport" not in inspect.signature(truewheel.repair).parameters:  # An older release is being tested.
        return None
    return next((minor for minor in (17, 28) if f"backport-to-2.{minor}" in project.options), None)


def _said(built, finding):
    return f"{finding.code}: {finding.file}: {finding.message}".replace(f"{built.folder}/", "")


def _general(symptom):
    """Return a symptom without what shrinking changes."""
    if symptom.startswith("answers"):
        return "wrong answer"
    symptom = symptom.partition(" in thread ")[0]
    words = [word for word in symptom.split() if not re.search(r"[/\\_.]|^\W*[a-g]\W*$|Error:|^exit$|^\d+:$", word)]
    return " ".join(words[-6:]) or symptom.partition(":")[0]
