"""A quick slice of `make differential`, and proof that its oracle, properties and shrinker can fail."""

import re
from dataclasses import replace

import pytest

import truewheel
from differential import builder, machines, runner
from differential.exceptions import EXCEPTIONS, UNRELATED_WARNINGS
from differential.generator import draw
from differential.machines import BUILD_MACHINE, Machine
from differential.project import Binary, Project, describe, features, from_json, settled, to_json
from differential.properties import AS_BUILT
from differential.shrinker import shrink
from differential.traits import OPTIONS, TARGETS, TRAITS
from support.rigs import REPOSITORY
from truewheel.errors import new_finding
from truewheel.platforms.linux.backport.decided import DECIDED, Cure

FOUND = (REPOSITORY / "tests/differential/found.jsonl").read_text().splitlines()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("differential")


def extension(target, *traits, options=()):
    return Project(target, (Binary("a", "extension", "package", traits=traits),), options)


def over_a_library(target, place):
    return Project(target, (Binary("a", "extension", "package", ("b",)), Binary("b", "library", place)))


def disagreements(project, scratch):
    return {found.property for found in runner.examine_and_forget(project, scratch).disagreements}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(6))
def test_check_and_repair_agree_with_the_loaders(target, seed, scratch):
    project = draw(100 * TARGETS.index(target) + seed, target)
    outcome = runner.examine_and_forget(project, scratch)
    assert not outcome.counts["not buildable"]
    assert outcome.disagreements == [], f"scripts/differential --project '{to_json(project)}'"


@pytest.mark.parametrize("line", range(len(FOUND)))
def test_a_project_that_once_showed_a_disagreement(line, scratch):
    assert runner.examine_and_forget(from_json(FOUND[line]), scratch).disagreements == [], FOUND[line]


@pytest.mark.parametrize(
    ("project", "machine", "symptom"),
    [
        *((over_a_library(target, "build"), Machine(), "part_b|DLL load failed") for target in TARGETS),
        (extension("glibc", "bzip2"), Machine(), "libbz2"),
        (extension("glibc", "gettid"), Machine(glibc=28), "GLIBC_2.30"),
        (extension("glibc", "getentropy"), Machine(glibc=17), "GLIBC_2.25"),
        (extension("aarch64", "gettid"), Machine(glibc=28), "GLIBC_2.30"),
        (extension("aarch64", "4k-pages"), Machine(has_large_pages=True), "aligned"),
        (extension("glibc", "api-of-3.11", options=("abi3",)), Machine(python="3.8"), "PyType_GetName"),
        (extension("glibc", "suffix-of-3.11", options=("abi3",)), Machine(python="3.14"), "No module named"),
        (extension("glibc", "avx2-in-a-constructor"), Machine(has_old_cpu=True), "Illegal instruction"),
    ],
)
def test_the_oracle_fails_what_only_the_build_machine_forgives(project, machine, symptom, tmp_path, scratch):
    built = builder.build(project, tmp_path, scratch / "cache")
    wheel = builder.wheel(built, "wheel", builder.local_platform(project))
    assert machines.failures(built, wheel, BUILD_MACHINE) == {}
    assert re.search(symptom, machines.failures(built, wheel, machine)["a"])


def test_the_oracle_sees_a_wrong_answer(tmp_path, scratch):
    first = (Binary("a", "extension", "package", ("c",)), Binary("c", "library", "package"))
    second = (Binary("b", "extension", "package", ("d",)), Binary("d", "library", "subfolder", namesake="c"))
    built = builder.build(Project("glibc", (*first, *second)), tmp_path, scratch / "cache")
    found = machines.failures(built, builder.wheel(built, "wheel", "linux_x86_64"), Machine())
    assert found == {"together": "answers 394 395, not 394 398"}


def replace_findings(monkeypatch, change):
    """Make `check` wrong: `change` is given its findings and the ignored codes."""
    check = truewheel.check

    def wrong_check(wheel, **options):
        result = check(wheel, **options)
        (file,) = result.files
        return replace(result, files=(replace(file, findings=change(file.findings, options.get("ignore", ()))),))

    monkeypatch.setattr(truewheel, "check", wrong_check)


def test_a_check_that_finds_nothing_is_caught_and_the_case_is_shrunk(monkeypatch, scratch, tmp_path):
    replace_findings(monkeypatch, lambda findings, ignored: ())
    project = over_a_library("glibc", "build")
    noisy = project.with_binary(replace(project["a"], traits=("gold", "optimised")))
    (found,) = runner.examine_and_forget(noisy, scratch).disagreements
    assert (found.property, found.subject) == ("missed", AS_BUILT)
    assert runner.shrunk(noisy, found, scratch) == project
    assert to_json(project) in runner.report("seed 1", project, found, tmp_path / "kept")
    assert list(tmp_path.glob("kept/as-built/*.whl"))


def test_a_check_that_fails_everything_is_caught(monkeypatch, scratch):
    error = new_finding("missing-library", "a", "is missing")
    replace_findings(monkeypatch, lambda findings, ignored: () if ignored else (error,))
    assert disagreements(extension("glibc"), scratch) == {"false-error", "unexplained"}


def test_a_check_that_ignores_too_much_is_caught(monkeypatch, scratch):
    replace_findings(monkeypatch, lambda findings, ignored: () if ignored else findings)
    project = replace(over_a_library("glibc", "build"), options=("twin-with-missing-licence",))
    assert disagreements(project, scratch) == {"hidden"}


def test_a_repair_that_bundles_nothing_is_caught(monkeypatch, scratch):
    repair = truewheel.repair
    monkeypatch.setattr(truewheel, "repair", lambda wheel, folder, **_: repair(wheel, folder, external=["libpart_*"]))
    assert disagreements(over_a_library("glibc", "build"), scratch) == {"made-worse"}


def test_a_backport_that_only_changes_the_tag_is_caught(monkeypatch, scratch):
    monkeypatch.setattr("truewheel.platforms.linux.backport.edits_of", lambda attempt: {})
    assert "unexplained" in disagreements(extension("glibc", "gettid", options=("backport-to-2.28",)), scratch)


def test_a_backport_that_skips_a_programs_constructors_is_caught(monkeypatch, scratch):
    monkeypatch.setitem(DECIDED, ("__libc_start_main", "GLIBC_2.34"), Cure("__libc_start_main", "libc.so.6", "", ""))
    project = Project("glibc", (Binary("a", "program", "package", traits=("constructor",)),), ("backport-to-2.28",))
    assert "missed" in disagreements(project, scratch)


def test_a_crash_is_caught(monkeypatch, scratch):
    monkeypatch.setattr(truewheel, "repair", lambda *arguments, **options: 1 / 0)
    assert disagreements(extension("glibc"), scratch) == {"crash"}


def test_refusals_are_counted(monkeypatch, scratch):
    def refuse(*arguments, **options):
        raise truewheel.TruewheelError(new_finding("cannot-edit", "a", "has no room"))

    monkeypatch.setattr(truewheel, "repair", refuse)
    assert runner.examine_and_forget(extension("glibc"), scratch).counts["refused, though it works: cannot-edit"] == 1


def test_a_seed_gives_one_project_which_a_report_gives_in_full():
    for seed in range(100):
        project = draw(seed)
        assert project == draw(seed, project.target) == settled(project) == from_json(to_json(project))
        assert len(describe(project)) == 1 + len(project.binaries)


def test_a_full_run_draws_every_trait_and_option():
    drawn = set().union(*(features(draw(seed)) for seed in range(3000)))
    assert {*TRAITS, *OPTIONS, "namesake"} - drawn == set()


def test_shrinking_keeps_only_what_the_fault_takes():
    def fails(project):
        return any(binary.has("lld") and binary.has("runpath") for binary in project.binaries)

    project = next(project for project in map(draw, range(100)) if fails(project) and len(project.binaries) > 3)
    small = shrink(project, fails)
    assert len(small.binaries) <= 2
    assert features(small) - {"library"} == {"lld", "runpath"}


def test_the_manual_lists_each_exception():
    section = (REPOSITORY / "docs/differential.md").read_text().partition("## Exceptions")[2].partition("\n## ")[0]
    assert re.findall(r"(?m)^\| `([^`]+)`", section) == [exception.name for exception in EXCEPTIONS]
    assert all(f"`{code}`" in section for code in UNRELATED_WARNINGS)
