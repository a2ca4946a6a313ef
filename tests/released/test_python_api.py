"""The names, signatures, result types and exceptions that programs use."""

import dataclasses
import inspect
import pickle
import sys
import typing
from pathlib import Path

import pytest

import truewheel
import truewheel.backend
from support import wheels
from support.rigs import run

NAMES = """
    BuildResult CheckResult DevelopResult Finding InitResult PublishResult RepairResult ShowResult TruewheelError
    UsageError VerifyResult __version__ build check develop env init publish repair show verify
"""


# fmt: off
class Functions:
    def repair(
        wheel, wheel_dir="wheelhouse", *, lib_path=(), sysroot=None, external=(), include=(), provided_by=(), data=(),
        no_rename=(), support=None, max_size=None, strip=None, jobs=None, dry_run=False, keep=(), project=None,
        progress=None,
    ): ...
    def show(
        path, *, lib_path=(), sysroot=None, external=(), include=(), provided_by=(), data=(), support=None,
        detailed=False, jobs=None, project=None,
    ): ...
    def check(
        *paths, for_index=None, strict=False, ignore=(), external=(), data=(), support=None, max_size=None, jobs=None,
        project=None,
    ): ...
    def verify(
        wheel, *, python=(), runner=(), test=None, test_requires=(), timeout=120, skip=(), lib_path=(), external=(),
        data=(), jobs=None, project=None, progress=None,
    ): ...
    def build(
        project=".", out_dir=None, *, sdk=(), variant=None, local=False, python=(), config_settings=None,
        isolation=True, test=None, test_requires=(), lib_path=(), sysroot=None, external=(), include=(),
        provided_by=(), data=(), no_rename=(), support=None, max_size=None, strip=None, jobs=None, use_config=True,
        progress=None,
    ): ...
    def develop(
        project=".", *, sdk=(), variant=None, python=None, config_settings=None, isolation=True, jobs=None,
        progress=None,
    ): ...
    def env(project=".", *, variant=None, local=False, jobs=None, progress=None): ...
    def init(project=".", *, library=None): ...
    def publish(
        *paths, repository=None, repository_url=None, index_url=None, rehearse=None, username=None, password=None,
        cert=None, client_cert=None, config_file=None, trusted_publishing="auto", attestations=False, comment=None,
        allow_http=False, several_releases=False, interactive=False, dry_run=False, ignore=(), external=(), data=(),
        support=None, max_size=None, test=None, test_requires=(), jobs=None, project=None, progress=None,
    ): ...
    def Finding(code, severity, file, message, hint=""): ...


class Hooks:
    def get_requires_for_build_wheel(config_settings=None): ...
    def get_requires_for_build_editable(config_settings=None): ...
    def get_requires_for_build_sdist(config_settings=None): ...
    def build_wheel(wheel_directory, config_settings=None, metadata_directory=None): ...
    def build_editable(wheel_directory, config_settings=None, metadata_directory=None): ...
    def build_sdist(sdist_directory, config_settings=None): ...
# fmt: on


SIGNATURES = [
    pytest.param(module, name, inspect.signature(function), id=name)
    for module, released in ((truewheel, Functions), (truewheel.backend, Hooks))
    for name, function in vars(released).items()
    if inspect.isfunction(function) and not name.startswith("_")
]

FINDING = "code severity file message hint"
REASON = "chain needs platform"
DEPENDENCY = "name kind location"
SHARE = "what files size compressed"
FIELDS = {
    "Finding": FINDING,
    "RepairResult": "source output size tags reasons bundled edited external provided findings",
    "RepairResult.reasons": REASON,
    "RepairResult.bundled": "name source member size",
    "RepairResult.provided": DEPENDENCY,
    "RepairResult.findings": FINDING,
    "ShowResult": "path system claimed_tags tags reasons roots libraries shares findings",
    "ShowResult.reasons": REASON,
    "ShowResult.libraries": (
        "name location in_wheel architectures size needs chain saving compressed_size owner license"
    ),
    "ShowResult.libraries.needs": DEPENDENCY,
    "ShowResult.libraries.saving": SHARE,
    "ShowResult.shares": SHARE,
    "ShowResult.findings": FINDING,
    "CheckResult": "ok files",
    "CheckResult.files": "path ok findings",
    "CheckResult.files.findings": FINDING,
    "VerifyResult": "wheel ok runs",
    "VerifyResult.runs": "python description status exercised loaded tested findings",
    "VerifyResult.runs.loaded": "path origin",
    "VerifyResult.runs.findings": FINDING,
    "BuildResult": "ok built",
    "BuildResult.built": "name path status findings",
    "BuildResult.built.findings": FINDING,
    "DevelopResult": "python libraries",
    "InitResult": "changes next_steps",
    "InitResult.changes": "path action diff",
    "PublishResult": "repository files rehearsed findings",
    "PublishResult.files": "path status",
    "PublishResult.rehearsed": "wheel ok runs",
    "PublishResult.findings": FINDING,
}


@pytest.mark.parametrize("name", NAMES.split())
def test_name_is_exported(name):
    assert name in truewheel.__all__ and name in dir(truewheel)
    assert getattr(truewheel, name)


def test_functions_stay_functions_whatever_is_imported_later():
    """Importing a submodule named like a function would put it in the function's place."""
    code = """if True:
        import importlib, pkgutil, truewheel
        for module in pkgutil.iter_modules(truewheel.__path__, "truewheel."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        from truewheel import *
        assert all(map(callable, (build, check, develop, env, init, publish, repair, show, verify)))
    """
    run(sys.executable, "-c", code)


@pytest.mark.parametrize(("module", "name", "released"), SIGNATURES)
def test_parameters(module, name, released):
    now = inspect.signature(getattr(module, name)).parameters
    for position, old in enumerate(released.parameters.values()):
        assert old.name in now
        assert (now[old.name].kind, now[old.name].default) == (old.kind, old.default), old.name
        assert old.kind is old.KEYWORD_ONLY or list(now)[position] == old.name
    for added in (now[key] for key in now.keys() - released.parameters.keys()):
        assert added.default is not added.empty or added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD), added


@pytest.mark.parametrize("path", FIELDS)
def test_fields_keep_their_order_and_are_frozen(path):
    name, *steps = path.split(".")
    kind = getattr(truewheel, name)
    for step in steps:
        hint = typing.get_type_hints(kind)[step]
        (kind,) = filter(dataclasses.is_dataclass, (hint, *typing.get_args(hint)))
    released = FIELDS[path].split()
    assert [field.name for field in dataclasses.fields(kind)][: len(released)] == released
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(object.__new__(kind), released[0], None)


@pytest.mark.parametrize("name", [name for name in FIELDS if "." not in name])
def test_exported_type_is_constructed_from_its_released_fields(name):
    kind, values = getattr(truewheel, name), FIELDS[name].split()
    assert kind(*values) == kind(**{value: value for value in values})


def test_finding_is_a_plain_value():
    finding = truewheel.Finding("own-code", "warning", "a.whl", "says this")
    assert dataclasses.astuple(finding)[:5] == ("own-code", "warning", "a.whl", "says this", "")
    assert {pickle.loads(pickle.dumps(finding))} == {finding}
    assert dataclasses.replace(finding, hint="Do that.").hint == "Do that."


def test_a_result_that_the_first_release_pickled_is_read():
    assert pickle.loads(b"ctruewheel.results\nCheckedFile\n.").__name__ == "CheckedFile"
    assert pickle.loads(b"ctruewheel.results\nRepairResult\n.") is truewheel.RepairResult


def test_annotations_can_be_evaluated():
    assert typing.get_type_hints(truewheel.repair)["return"] is truewheel.RepairResult


def test_exceptions_carry_findings():
    assert issubclass(truewheel.UsageError, truewheel.TruewheelError)
    assert issubclass(truewheel.TruewheelError, Exception)
    findings = tuple(truewheel.Finding("io", "error", name, "is not there") for name in "ab")
    for kind in (truewheel.TruewheelError, truewheel.UsageError):
        copy = pickle.loads(pickle.dumps(kind(*findings)))
        assert (type(copy), copy.findings) == (kind, findings)
        assert "is not there" in str(copy)


def test_problems_and_wrong_calls_raise_different_exceptions(raw):
    with pytest.raises(truewheel.TruewheelError) as problem:
        truewheel.repair(raw)
    with pytest.raises(truewheel.UsageError) as misuse:
        truewheel.repair(raw, max_size="large")
    assert not isinstance(problem.value, truewheel.UsageError)
    for error, code in ((problem.value, "missing-library"), (misuse.value, "usage")):
        (finding,) = error.findings
        assert isinstance(finding, truewheel.Finding) and (finding.code, finding.severity) == (code, "error")
        assert {type(getattr(finding, field)) for field in FINDING.split()} == {str}
        assert pickle.loads(pickle.dumps(error)).findings == error.findings


def test_results_of_the_wheel_functions(raw, libs):
    calls = []
    planned = truewheel.repair(raw, lib_path=[libs], dry_run=True)
    assert planned.size is None and not planned.output.exists()
    result = truewheel.repair(str(raw), lib_path=[str(libs)], progress=lambda *call: calls.append(call))
    assert {tuple(map(type, call)) for call in calls} == {(str, int, int)}
    assert (result.source, result.output.parent, result.size) == (raw, Path("wheelhouse"), result.output.stat().st_size)
    assert result.tags == ("manylinux1_x86_64", "manylinux_2_5_x86_64")
    assert (result.edited, result.external, result.provided) == (("pkg/_ext.so",), (), ())
    (bundled,) = result.bundled
    assert (bundled.name, bundled.source) == ("libdep.so", str(libs / "libdep.so"))
    assert bundled.member in wheels.members(result.output)

    shown, checked = truewheel.show(result.output), truewheel.check(result.output)
    assert (shown.path, shown.system, shown.tags) == (result.output, "linux", result.tags)
    assert (checked.ok, checked.files[0].path) == (True, result.output)
    assert checked == truewheel.check([result.output]) == truewheel.check("wheelhouse")
    assert not truewheel.check("absent-1.0-py3-none-any.whl").ok
    verified = truewheel.verify(result.output, python=sys.executable)
    assert (verified.wheel, verified.ok, verified.runs[0].status) == (result.output, True, "verified")
    for value in (result, shown, checked, verified):
        assert {pickle.loads(pickle.dumps(value))} == {value}
        for finding in getattr(value, "findings", ()):
            assert {type(getattr(finding, field)) for field in FINDING.split()} == {str}


def test_results_of_the_project_functions(wrapper, sdk, index, tmp_path):
    actions = {change.path.name: change.action for change in truewheel.init(wrapper).changes}
    assert actions.items() >= {("pyproject.toml", "kept"), ("_truewheel_loader.py", "created")}
    assert type(truewheel.env(wrapper, local=True)) is dict
    result = truewheel.build(wrapper, sdk=[sdk], isolation=False)
    (built,) = result.built
    assert (result.ok, built.status, built.path) == (True, "verified", wrapper / "dist" / built.name)

    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    developed = truewheel.develop(wrapper, sdk=[sdk], python=python)
    assert (developed.python, developed.libraries) == (str(python), (sdk / "lib/libFace.so",))
    code = "import os, wrapper; print(os.environ['FACE_LIBRARY_PATH'], os.environ['FACE_LIBRARY_PATH_NEEDS'])"
    assert run(python, "-c", code).stdout.strip() == str(sdk / "lib/libFace.so")


def test_results_of_publish(repaired, server):
    for status in ("pending", "uploaded", "skipped"):
        result = truewheel.publish(repaired, repository_url=server.upload_url, dry_run=status == "pending")
        assert [(file.path, file.status) for file in result.files] == [(repaired, status)]
        assert (result.repository, result.rehearsed) == (server.upload_url, ())
