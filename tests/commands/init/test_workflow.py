import hashlib
import json
import os
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path
from textwrap import dedent

import pytest

from support.compiled_project import BACKENDS, make_project
from support.rigs import rig, run
from support.workshop import cli
from truewheel import fetch

WORKFLOW = Path(".github/workflows/release.yml")
SYSTEM = '[build-system]\nrequires = ["setuptools-scm"]\nbuild-backend = "%s"\n[project]\nrequires-python = ">=3.13"\n'
WRAPPER = '[tool.truewheel.library.a]\ninto = "a"\n'


def init(pyproject):
    Path("pyproject.toml").write_text(pyproject)
    assert cli("init").status == 0
    return WORKFLOW.read_text()


def step(name, **variables):
    """Runs a step of the workflow as a runner would."""
    script = re.search(rf"- name: {name}\n {{8}}run: (?:\|\n((?: {{10}}.*\n)+)|(.*))", WORKFLOW.read_text())
    command = ["bash", "-e", "-o", "pipefail", "-c", dedent(script[1] or script[2])]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return run(*command, env={"RUNNER_TEMP": str(Path("a temp").absolute()), "PATH": path, **variables}, check=False)


@pytest.mark.parametrize("pyproject", [SYSTEM % "maturin", SYSTEM % "mesonpy", WRAPPER])
def test_it_passes_actionlint_and_zizmor(pyproject):
    Path("Cargo.toml").touch()
    Path(".gitmodules").touch()
    text = init(f'{pyproject}[tool.cibuildwheel]\nskip = "cp313-win*"')
    assert ("--sdk" in text, "--vsenv" in text) == (pyproject == WRAPPER, "mesonpy" in pyproject)
    assert "submodules: recursive" in text and ("fetch-depth: 0" in text) == (pyproject != WRAPPER)
    run(rig("actionlint") / "bin/actionlint", WORKFLOW)
    run("zizmor", "--offline", WORKFLOW)


@pytest.mark.parametrize(
    ("features", "pythons"),
    [("", "3.13 3.14 3.15"), ('"abi3"', "3.13"), ('"abi3-py310"', "3.13"), ('"abi3-py314"', "3.13 3.14")],
)
def test_it_builds_for_each_python_that_needs_a_wheel(features, pythons):
    Path("Cargo.toml").write_text(f'[dependencies]\n# "abi3" one day\npyo3.features = [{features}]\n')
    assert f"python: {json.dumps(pythons.split())}\n" in init(SYSTEM % "maturin")


def test_the_project_keeps_its_backend_and_gets_an_old_glibc():
    init(SYSTEM % "scikit_build_core.build")
    old, _, added = Path("pyproject.toml").read_text().partition("\n[tool.truewheel]\n")
    assert old == SYSTEM % "scikit_build_core.build" and 'glibc = "2.28"' in added and '\ntoolchain = "conda"' in added


def test_a_folders_name_is_not_an_expression():
    Path(".git").mkdir()
    Path("${{ secrets.X }}").mkdir()
    Path("${{ secrets.X }}/pyproject.toml").write_text(SYSTEM % "maturin")
    assert cli("init", "${{ secrets.X }}").status == 0
    assert "PROJECT: \"${{ '${{' }} secrets.X }}\"" in WORKFLOW.read_text()


@pytest.mark.parametrize(("url", "is_used"), [("https://example.org/t", True), ("https://token@example.org/t", False)])
def test_truewheel_comes_from_the_commit_that_is_installed(monkeypatch, url, is_used):
    Path("direct_url.json").write_text(json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "a" * 40}}))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(Path()))
    text = init(WRAPPER)
    assert (f"git+{url}@{'a' * 40}" in text, "vars.TRUEWHEEL" in text) == (is_used, not is_used)


def test_truewheel_is_never_looked_up_by_name():
    init(WRAPPER)
    assert "Set the repository variable" in step("Install truewheel").stderr
    result = step("Install truewheel", TRUEWHEEL="truewheel", PIP_NO_INDEX="1", PIP_DRY_RUN="1")
    assert result.returncode and "URL" in result.stderr and "No matching distribution" not in result.stderr


def test_the_sdk_must_have_its_hash():
    init(WRAPPER)
    archive = Path(shutil.make_archive("sdk", "zip", ".github"))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert "in the matrix" in step("Download the SDK", URL="", SHA256="").stderr
    wrong = step("Download the SDK", URL=archive.as_uri(), SHA256="")
    assert wrong.returncode and digest in wrong.stdout
    assert step("Download the SDK", URL=f"{archive.as_uri()}?a=b/c", SHA256=digest).returncode == 0
    assert Path("a temp/sdk/sdk.zip").read_bytes() == archive.read_bytes()


def builders(text):
    """The runner and the target of each entry of the matrix's `include`, by platform and Python."""
    entries = re.findall(r'platform: ([\w-]+), (?:python: "(.*)", )?runner: (\S+), target: ([\w-]+)', text)
    return {(platform, python): (runner, target) for platform, python, runner, target in entries}


def test_one_kind_of_runner_builds_for_every_linux():
    found = builders(init(SYSTEM % "mesonpy"))
    assert found["linux-arm64", ""] == ("ubuntu-24.04", "linux-aarch64")
    assert found["linux-musl-x64", ""] == ("ubuntu-24.04", "musllinux-x86_64")
    assert found["windows-x64", ""] == ("windows-2025", "native")
    fetchable = {python.name for python in fetch.pythons("linux", "aarch64")}
    by_hand = {python for platform, python in found if platform == "linux-arm64" and python}
    assert by_hand == {"3.13", "3.14", "3.15"} - fetchable
    assert all(found["linux-arm64", python] == ("ubuntu-24.04-arm", "native") for python in by_hand)


@pytest.mark.parametrize(
    "pyproject", [SYSTEM % "maturin", (SYSTEM % "mesonpy").replace("setuptools-scm", "pybind11"), WRAPPER]
)
def test_no_job_is_written_for_a_target_that_would_be_refused(pyproject):
    Path("Cargo.toml").touch()
    assert "musl-x64" not in init(pyproject)


def build_step(project, target="native", python=sys.executable):
    result = step("Build, check and verify", PROJECT=project, TARGET=target, TARGET_PYTHON=python)
    assert result.returncode == 0 and re.search(r"^verified .*\.whl", result.stdout, re.M), result.stderr
    return sorted(file.suffix for file in Path("a temp/dist").iterdir())


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_build_step_works_with_each_backend(backend, index, monkeypatch):
    monkeypatch.chdir(make_project(backend))
    module = {"setuptools": "setuptools.build_meta", "scikit-build-core": "scikit_build_core.build"}
    module |= {"meson-python": "mesonpy", "maturin": "maturin"}
    text = Path("pyproject.toml").read_text().replace(f'\nbackend = "{backend}"', "")
    init(text.replace('"truewheel", ', "").replace("truewheel.backend", module[backend]))
    if backend == "meson-python":  # Its sdist is what is committed.
        run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qam", "init")
    assert build_step(".") == [".gz", ".whl"]


def test_the_build_step_works_for_a_target(index, fetched_cache, monkeypatch):
    monkeypatch.chdir(make_project())
    init(Path("pyproject.toml").read_text())
    assert build_step(".", "linux-aarch64", "3.14") == [".gz", ".whl"]


def test_the_build_step_works_with_a_downloaded_sdk(elf, index):
    Path(".git").mkdir()
    Path("-p/a").mkdir(parents=True)
    Path("-p/a/__init__.py").touch()
    Path("-p/pyproject.toml").write_text(f'[project]\nname = "a"\nversion = "1"\n{WRAPPER}')
    assert cli("init", "./-p").status == 0
    archive = Path(shutil.make_archive("sdk", "gztar", elf.library("a").parent))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert step("Download the SDK", URL=archive.as_uri(), SHA256=digest).returncode == 0
    assert build_step("-p") == [".whl"]


def test_files_of_one_name_are_published_once():
    init(WRAPPER)
    for job in ("darwin", "windows"):
        (folder := Path("a temp/artifacts", job)).mkdir(parents=True)
        for name in ("a-1.tar.gz", f"a-1-{job}.whl"):
            (folder / name).write_text(job)
    assert step("Keep the first file of each name").returncode == 0
    kept = {file.name: file.read_text() for file in Path("a temp/release").iterdir()}
    assert kept == {"a-1.tar.gz": "darwin", "a-1-darwin.whl": "darwin", "a-1-windows.whl": "windows"}


def test_a_vendored_versioneer_needs_the_history():
    Path("setup.py").write_text("import setuptools, versioneer\nsetuptools.setup(version=versioneer.get_version())")
    assert "fetch-depth: 0" in init(WRAPPER)
