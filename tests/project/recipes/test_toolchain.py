import pytest

import truewheel
from support.compiled_project import make_project
from support.rigs import run, tool
from truewheel.project.recipes import toolchain

CONDA = 'toolchain = "conda"\nsupport = { glibc = "2.28" }'


def test_musl_gcc_is_used_instead_of_condas_compiler(own_cache, monkeypatch):
    monkeypatch.setenv("CC", tool("musl-gcc"))
    project = make_project(settings=CONDA)
    (project / "tiny/tiny.c").write_text("int getpid(void); int tiny(void) { return getpid(); }")
    variables = truewheel.env(project)
    assert "CC" not in variables and not (own_cache / "toolchains").exists()
    assert "[libc.so]" in run("readelf", "-d", variables["LIBRARY_PATH"] + "/libtiny.so").stdout


@pytest.mark.parametrize(("name", "value"), [("CC", "clang"), ("CXX", "clang++"), ("CC", "gcc -O0")])
def test_a_chosen_compiler_conflicts_with_condas(name, value, own_cache, monkeypatch):
    monkeypatch.setenv(name, value)
    project = make_project(recipe="", settings=CONDA)
    with pytest.raises(truewheel.UsageError, match=f"but `{name}` asks for"):
        truewheel.env(project)
    assert name not in truewheel.env(project, local=True)


def test_condas_compiler_replaces_the_default_one_and_itself(own_cache, monkeypatch):
    monkeypatch.setattr(toolchain, "_conda_create", lambda packages, folder: None)
    monkeypatch.setenv("CC", "gcc")
    project = make_project(recipe="", settings=CONDA)
    variables = truewheel.env(project)
    assert variables["CC"].endswith("-conda-linux-gnu-gcc")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert truewheel.env(project) == {}
