"""The keys that --json prints, and the types of their values."""

import pytest

from support.workshop import cli

NULL = type(None)
FINDING = {"code": str, "severity": str, "file": str, "message": str, "hint": str}
SHARE = {"what": str, "files": int, "size": int, "compressed": int | NULL}
LIBRARY = {
    "name": str,
    "location": str,
    "in_wheel": bool,
    "architectures": [str],
    "size": int,
    "needs": [{"name": str, "kind": str, "location": str | NULL}],
    "chain": [str],
    "saving": SHARE,
    "compressed_size": int | NULL,
    "owner": str | NULL,
    "license": str | NULL,
}
SHOW = {
    "path": str,
    "system": str,
    "claimed_tags": [str],
    "tags": [str],
    "reasons": [{"chain": [str], "needs": str, "platform": str}],
    "roots": [str],
    "libraries": [LIBRARY],
    "shares": [SHARE],
    "findings": [FINDING],
}
CHECK = {"ok": bool, "files": [{"path": str, "ok": bool, "findings": [FINDING]}]}
RUN = {
    "python": str,
    "description": str,
    "status": str,
    "exercised": [str],
    "loaded": [{"path": str, "origin": str}],
    "tested": bool,
    "findings": [FINDING],
}
VERIFY = {"wheel": str, "ok": bool, "runs": [RUN]}


def assert_shape(values, shape, where="$"):
    """Each place in the shape must be reached by some value, so that an empty list proves nothing."""
    assert values, f"nothing at {where}"
    assert all(isinstance(value, type(shape) if isinstance(shape, dict | list) else shape) for value in values), where
    if isinstance(shape, dict):
        for key, inner in shape.items():
            assert all(key in value for value in values), f"{where}.{key}"
            assert_shape([value[key] for value in values], inner, f"{where}.{key}")
    elif isinstance(shape, list):
        assert_shape([item for value in values for item in value], shape[0], f"{where}[]")


@pytest.fixture
def demanding(elf):
    """Its libdep needs glibc 2.25, so that the tag has a reason."""
    elf.library("dep", "long getrandom(void *, long, int); int dep(void) { char c; return getrandom(&c, 1, 0); }")
    return elf.wheel(elf.extension())


def test_show(elf, demanding):
    options = {
        "missing": [demanding],
        "external": [demanding, "--external", "libdep.so"],
        "host": [demanding, "-L", elf.libs],
        "wheel": [elf.repair(demanding)],
    }
    shown = {kind: cli("show", *arguments, "--json").json for kind, arguments in options.items()}
    assert_shape(list(shown.values()), [SHOW])
    for kind, (result,) in shown.items():
        (extension,) = [library for library in result["libraries"] if library["location"] == "pkg/_ext.so"]
        assert [need["kind"] for need in extension["needs"] if "libdep" in need["name"]] == [kind]
    (result,) = shown["host"]
    assert (result["system"], result["roots"]) == ("linux", ["pkg/_ext.so"])
    assert (result["claimed_tags"], result["tags"]) == (["linux_x86_64"], ["manylinux_2_26_x86_64"])
    assert "system" in {need["kind"] for library in result["libraries"] for need in library["needs"]}


def test_check(raw, repaired):
    results = [cli("check", wheel, "--json").json for wheel in (raw, repaired)]
    assert_shape(results, CHECK)
    assert [(result["ok"], result["files"][0]["ok"]) for result in results] == [(False, False), (True, True)]


def test_verify(raw, repaired):
    results = cli("verify", raw, repaired, "--json").json
    assert_shape([results], [VERIFY])
    assert [(result["ok"], result["runs"][0]["status"]) for result in results] == [
        (False, "failed"),
        (True, "verified"),
    ]
    (run,) = results[1]["runs"]
    assert "pkg._ext" in run["exercised"]
    assert {"wheel", "system", "interpreter"} <= {loaded["origin"] for loaded in run["loaded"]}


def test_env(tmp_path):
    (tmp_path / "prefix/lib").mkdir(parents=True)
    (tmp_path / "pyproject.toml").write_text('[tool.truewheel.deps.a]\nprefix = "prefix"\nenv = { A = "{prefix}" }\n')
    variables = cli("env", "--json").json
    assert {type(value) for value in variables.values()} == {str}
    for name in ("A", "CMAKE_PREFIX_PATH"):
        assert variables[name].startswith(str(tmp_path / "prefix"))


def test_auditwheel_show(raw, libs, repaired):
    for wheel, options, tag, outside in (
        (raw, [], "linux_x86_64", {"libdep.so": None}),
        (raw, ["--ldpaths", libs], "linux_x86_64", {"libdep.so": str(libs / "libdep.so")}),
        (repaired, [], "manylinux_2_5_x86_64", {}),
    ):
        shown = cli("auditwheel", "show", wheel, "--json", *options).json
        assert (shown["wheel"], shown["overall_tag"], shown["external_libs"]) == (wheel.name, tag, outside)
