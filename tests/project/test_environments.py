"""Which environment a build, an editable install or a metadata query sees."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import truewheel
from support.compiled_project import make_project, write
from support.rigs import run
from support.workshop import cli
from truewheel.util import venvs

pytestmark = pytest.mark.usefixtures("index")

ISOLATED_SETUP = """
import importlib.util, os, setuptools
assert int(setuptools.__version__.split(".")[0]) >= 77, setuptools.__version__
assert not importlib.util.find_spec("stray") and not importlib.util.find_spec("pytest")
assert os.environ["UV_INDEX_MINE_PASSWORD"] and "UV_PUBLISH_TOKEN" not in os.environ
print("the password is", os.environ["UV_INDEX_MINE_PASSWORD"])
setuptools.setup(name="p", version="1", py_modules=["p"])
"""


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_an_isolated_build_has_a_current_setuptools_and_nothing_else(installer, monkeypatch, own_cache):
    if installer == "pip":
        monkeypatch.setattr(venvs, "find_uv", lambda: None)
    requires = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    write(".", {"p/pyproject.toml": requires, "p/setup.py": ISOLATED_SETUP, "p/p.py": "", "elsewhere/stray.py": ""})
    variables = {"PYTHONPATH": Path("elsewhere").absolute(), "PIP_TARGET": Path("target").absolute()}
    variables |= {"UV_INDEX_MINE_PASSWORD": "for-installs", "UV_PUBLISH_TOKEN": "for-uploads"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    outcome = cli("build", "p", "--local", "-v")
    assert outcome.status == 0, outcome.err
    (log,) = own_cache.glob("logs/*/backend.log")
    for text in (outcome.err, log.read_text()):
        assert "the password is ****" in text and "for-installs" not in text


def test_develop_takes_the_projects_venv_and_the_version_that_build_gives(project, linux_sdk, monkeypatch):
    monkeypatch.setattr(venvs, "find_uv", lambda: None)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    tables = "[tool.truewheel]" + (project / "pyproject.toml").read_text().partition("[tool.truewheel]")[2]
    setup = "import setuptools; setuptools.setup(name='facesdk', version='0.0.0.post3', package_dir={'': 'src'})"
    write(project, {"pyproject.toml": tables, "setup.py": setup})
    run(sys.executable, "-m", "venv", "--without-pip", project / ".venv")
    python = truewheel.develop(project, sdk=[linux_sdk], isolation=True).python
    assert python == str(project / ".venv/bin/python")
    code = "import facesdk, importlib.metadata as m; print(m.version('facesdk'))"
    assert run(python, "-c", code).stdout == "1.4.0.post3\n"


def prepared_metadata(project):
    code = "import truewheel.backend as b; print(b.prepare_metadata_for_build_wheel('meta'))"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    name = run(sys.executable, "-c", code, cwd=project, env={"PATH": path}).stdout.splitlines()[-1]
    return name, (project / "meta" / name / "METADATA").read_text()


@pytest.mark.parametrize("backend", ["setuptools", "scikit-build-core", "meson-python", "maturin"])
def test_reading_metadata_through_the_backend_compiles_nothing(backend, own_cache):
    project = make_project(backend)
    file = project / "pyproject.toml"
    file.write_text(file.read_text().replace('license = "MIT"\n', 'license = "MIT"\ndependencies = ["six"]\n', 1))
    if backend == "meson-python":
        file.write_text(file.read_text().replace('version = "1.0"', 'dynamic = ["version"]'))
        write(
            project, {"meson.build": (project / "meson.build").read_text().replace("'c')", "'c', version: '1.0')", 1)}
        )
    name, metadata = prepared_metadata(project)
    assert name == "demo-1.0.dist-info" and "Requires-Dist: six\n" in metadata
    assert not list(own_cache.glob("deps/*"))


def test_a_setup_py_that_needs_its_recipe_for_its_metadata_gets_it(own_cache):
    project = make_project()
    write(project, {"setup.py": "import os; os.environ['TINY_LIBS']\n" + (project / "setup.py").read_text()})
    assert prepared_metadata(project)[0] == "demo-1.0.dist-info"


@pytest.mark.parametrize("name", ["os.environ['FACESDK_LIBRARY_PATH']", "'libFaceSDK.so'"])
def test_develop_says_so_if_the_projects_own_loader_reads_no_variable(project, linux_sdk, venv, name):
    shutil.rmtree(project / "src")
    write(project, {"src/facesdk/__init__.py": f"import ctypes, os; ctypes.CDLL({name})"})
    result = truewheel.develop(project, sdk=[linux_sdk], python=venv)
    is_loaded = run(venv, "-c", "import facesdk", check=False).returncode == 0
    assert (len(result.libraries), len(result.findings)) == ((1, 0) if is_loaded else (0, 1))
    assert is_loaded == ("environ" in name)
