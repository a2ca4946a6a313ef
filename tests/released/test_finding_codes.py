"""Every finding code, and the severity that the common ones have in each command."""

import ast
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.workshop import cli

IGNORABLE = """
    abi3 any-tag bad-binary bad-metadata bad-signature classifier cpu-level dependent-load-flags description
    direct-url duplicate-file duplicate-rpath entry-points executable-stack false-tag file-name foreign-binary
    libpython license-file local-version missing-library mixed-libc mixed-platforms narrow-tag no-binaries
    no-module-init no-policy not-executable old-runtime optional-library program-loader purelib pypi-metadata
    pypi-tag python-tag record release sdist-layout stray-rpath support symlink system-name tag-mismatch too-large
    undeclared-provider undefined-symbol unknown-library unknown-platform unknown-symbol unlicensed
    unreachable-library unrecorded wrong-arch wrong-platform zip-layout
"""
OTHERS = """
    absent-external attestation bad-archive bad-member bad-name build cannot-edit cannot-run copyleft delay-load
    framework install interpreter io load-failure load-order missing-tool name-clash name-taken network no-file-list
    no-license-text no-such-library not-a-binary not-sent other-distribution output-clash outside-library
    outside-module past-limit recipe rehearsal sdist-contents sdk sdk-version signature skipped tests toolchain
    trusted-publishing unchecked unconfirmed unknown-owner unreachable unused-external unused-provider upload uploaded
    usage
"""


def reported(function, *arguments, **options):
    """Each "severity code", whether it is returned or raised."""
    try:
        result = function(*arguments, **options)
    except truewheel.TruewheelError as error:
        result = error
    parts = getattr(result, "files", None) or getattr(result, "runs", None) or [result]
    return {f"{finding.severity} {finding.code}" for part in parts for finding in part.findings}


def test_check_ignores_each_code_that_it_did():
    wheel = wheels.pack("dist", {"pkg/__init__.py": ""}, "py3-none-any", purelib=True)
    assert [code for code in IGNORABLE.split() if cli("check", wheel, "--ignore", code).status != 0] == []
    assert cli("check", wheel, "--ignore", "no-such-code").status == 2


def test_each_code_stands_in_the_package():
    files = Path(truewheel.__file__).parent.rglob("*.py")
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    literals = {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert {*IGNORABLE.split(), *OTHERS.split()} - literals == set()


@pytest.fixture
def executable_stack(elf):
    return elf.wheel(elf.extension("-Wl,-z,execstack", calls=[]))


@pytest.fixture
def no_binaries(elf):
    return elf.pack({"pkg/__init__.py": ""})


@pytest.mark.parametrize("function", ["repair", "show", "check", "verify"])
def test_unreadable_files(function):
    Path("junk-1.0-py3-none-any.whl").write_text("junk")
    assert reported(getattr(truewheel, function), "junk-1.0-py3-none-any.whl") == {"error bad-archive"}
    assert reported(getattr(truewheel, function), "absent-1.0-py3-none-any.whl") == {"error io"}


def test_repair(raw, libs, executable_stack, no_binaries):
    repair = truewheel.repair
    assert "error missing-library" in reported(repair, raw)
    assert "error no-binaries" in reported(repair, no_binaries)
    assert "warning executable-stack" in reported(repair, executable_stack)
    assert "warning unknown-owner" in reported(repair, raw, lib_path=[libs])
    assert "note unused-external" in reported(repair, raw, lib_path=[libs], external=["libother.so"])
    assert "error too-large" in reported(repair, raw, lib_path=[libs], max_size=100)
    assert "error output-clash" in reported(repair, repair(raw, lib_path=[libs]).output)
    assert "error record" in reported(repair, wheels.tamper(raw, {"pkg/__init__.py": "#"}), lib_path=[libs])


def test_show(elf, raw):
    Path("text.so").write_text("Only some text, and long enough to hold a header.")
    assert "error missing-library" in reported(truewheel.show, raw)
    assert "error not-a-binary" in reported(truewheel.show, "text.so")
    demanding = elf.wheel(elf.extension("-Wl,-z,x86-64-v3", calls=[]))
    assert "error cpu-level" in reported(truewheel.show, demanding)
    assert "note cpu-level" in reported(truewheel.show, demanding, support={"cpu": "x86-64-v3"})
    elf.library("dep", "long getrandom(void *, long, int); int dep(void) { char c; return getrandom(&c, 1, 0); }")
    assert "error support" in reported(truewheel.show, elf.libs / "libdep.so", support={"glibc": "2.17"})


def test_check(elf, raw, repaired, executable_stack, no_binaries):
    check, extension = truewheel.check, wheels.read(raw, "_ext.so")
    assert {"error missing-library", "error pypi-tag"} <= reported(check, raw, for_index="pypi")
    assert "warning no-binaries" in reported(check, no_binaries)
    assert "error executable-stack" in reported(check, executable_stack)
    assert {"warning unlicensed", "error too-large"} <= reported(check, repaired, max_size=100)
    assert "error any-tag" in reported(check, elf.wheel(extension, tag="py3-none-any"))
    assert "error wrong-arch" in reported(check, elf.wheel(extension, tag="cp310-abi3-linux_aarch64"))
    assert "note purelib" in reported(check, elf.wheel(extension, purelib=True))
    assert "note narrow-tag" in reported(check, elf.pack({"pkg/libdep.so": elf.library()}))
    tampered = wheels.tamper(raw, {"pkg/__init__.py": "#"}, [("pkg/extra.py", "")])
    assert {"error record", "error unrecorded"} <= reported(check, tampered)


def test_verify(elf, raw, libs, repaired):
    verify = truewheel.verify
    assert "error load-failure" in reported(verify, raw)
    assert {"warning load-failure", "warning absent-external"} <= reported(verify, raw, external=["libdep.so"])
    assert "error outside-library" in reported(verify, raw, lib_path=[libs])
    assert {"error tests", "note skipped"} <= reported(verify, repaired, test="false", skip=["pkg._ext"])
    foreign = elf.pack({"pkg/__init__.py": ""}, "py3-none-win_amd64")
    assert reported(verify, foreign) == {"warning cannot-run"}
    assert verify(foreign).runs[0].status == "not verified"
