from pathlib import Path

import pytest

from support.workshop import cli
from truewheel.config.values import read_toml

HEAD = """[build-system]
requires = ["maturin"]
build-backend = "maturin"
[project.optional-dependencies]
more = ["numpy"]
[dependency-groups]
base = ["pytest>=8", { include-group = "test" }]
test = [{ include-group = "base" }, "hypothesis"]
[tool.cibuildwheel]
"""


def init(table):
    Path("pyproject.toml").write_text(HEAD + table)
    outcome = cli("init")
    assert outcome.status == 0, outcome.err
    return outcome.out, read_toml(Path("pyproject.toml"))["tool"]["truewheel"]


def test_the_tests_and_their_requirements_are_taken():
    out, ours = init("""
        test-command = ['pytest "{package}/tests"', "python -c 'import a'"]
        test-requires = "a b"
        test-extras = ["more"]
        test-groups = ["test"]
    """)
    assert ours["test"] == """pytest "{project}/tests" && python -c 'import a'""" and "Not taken" not in out
    assert ours["test-requires"] == ["a", "b", "numpy", "hypothesis", "pytest>=8"]


def test_test_sources_are_found_in_the_project():
    _, ours = init('test-command = "pytest ./tests/unit -k subtests"\ntest-sources = ["tests"]')
    assert ours["test"] == "pytest {project}/tests/unit -k subtests"


@pytest.mark.parametrize(
    "table",
    [
        'test-command = "check {wheel}"',
        'test-command = "pytest"\ntest-sources = ["tests"]',
        'test-command = "pytest"\ntest-extras = "absent"',
        'test-command = "pytest"\ntest-requires = ["-r requirements.txt"]',
    ],
)
def test_a_test_that_would_not_work_is_left_with_a_word(table):
    out, ours = init(table)
    assert "test" not in ours and "Set `test` yourself" in out


def test_the_selection_becomes_the_matrix_and_the_rest_is_named():
    out, _ = init('build = "cp3{9,14}-* cp314t-*linux_x86_64 pp*"\nskip = ["*-macosx_x86_64"]\nbefore-all = "x"')
    assert "`before-all`, the build `pp*`." in out
    workflow = Path(".github/workflows/release.yml").read_text()
    assert 'python: ["3.9", "3.14", "3.14t"]' in workflow and "darwin-x64" not in workflow
    assert workflow.count('python: "3.14t" }') == 3 and 'linux-x64, python: "3.14t"' not in workflow
