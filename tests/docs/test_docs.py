"""The manual's commands, configuration and links are real. The SDK guide is run whole in tests/project."""

import dataclasses
import re
import shlex
from pathlib import Path

import pytest

import truewheel
from support.rigs import REPOSITORY
from support.workshop import cli
from truewheel import results
from truewheel.config import load_settings

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, *languages):
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_configuration_loads_and_links_lead_somewhere(page):
    for line in "".join(blocks(page, "sh", "console")).splitlines():
        if line.startswith("truewheel "):
            # In an empty folder each stops at its missing input, after its arguments were accepted.
            assert "usage:" not in cli(*shlex.split(line, comments=True)[1:]).err, line
    for text in blocks(page, "toml"):
        Path("pyproject.toml").write_text(text)
        load_settings(".", "build")
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def test_the_readmes_tour(elf, index, monkeypatch):
    elf.library()
    elf.wheel(elf.extension()).parent.rename("dist")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
    lines = [line for line in "".join(blocks(PAGES[0], "console")).splitlines() if "*.whl" in line]
    assert [cli(*shlex.split(line, comments=True)[1:]).status for line in lines] == [0, 0, 0, 0]


def test_the_references_python_example(elf, simple):
    (code,) = blocks(REPOSITORY / "docs/reference.md", "python")
    exec(code, {"wheel": simple})
    assert list(Path("wheelhouse").glob("*manylinux*.whl"))


def test_every_public_field_is_in_the_reference():
    documented = set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/reference.md").read_text()))
    types = [value for value in vars(results).values() if dataclasses.is_dataclass(value)]
    assert {field.name for kind in types for field in dataclasses.fields(kind)} <= documented
    assert {name for name in truewheel.__all__ if name.endswith(("Result", "Error"))} <= documented
