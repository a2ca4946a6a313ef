"""The manual's commands, configuration and links are real. The SDK guide is run whole in tests/project."""

import argparse
import ast
import dataclasses
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import truewheel
from support.rigs import REPOSITORY, rig
from support.workshop import cli
from truewheel import results
from truewheel.cli import dialects
from truewheel.cli.main import build_parser
from truewheel.config import KEYS, load_settings

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
REFERENCE = REPOSITORY / "docs/reference.md"
SOURCE = REPOSITORY / "src/truewheel"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", page.read_text(), re.DOTALL)


def table(page, first_heading):
    """The rows of the table whose first column has this heading, as lists of cells."""
    (text,) = re.findall(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", page.read_text(), re.MULTILINE)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in text.splitlines()]


def literals(text):
    return re.findall(r"`([^`]+)`", text)


def is_accepted(line):
    """Parse a command line without running it, so that nothing is read from a home folder or sent anywhere."""
    _, *words = shlex.split(line, comments=True)
    try:
        if words[0] in dialects.DIALECTS:
            dialects.parser(words[0]).parse(words[1:])
        else:
            build_parser().parse(words)
    except (SystemExit, truewheel.UsageError):
        return False
    return True


def subcommands(parser):
    return next((action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)), {})


def unknown_words(mention):
    """What a mention such as "truewheel repair --include LIB" names that its command does not take."""
    _, command, *words = mention.split()
    parser = dialects.parser(command) if command in dialects.DIALECTS else subcommands(build_parser()).get(command)
    if parser is None:
        return [] if command.startswith("-") or command.isupper() else [command]
    if words and words[0] in subcommands(parser):
        parser = subcommands(parser)[words[0]]
    known = {flag for a in parser._actions if a.help != dialects.NOT_SUPPORTED for flag in a.option_strings}
    return [flag for flag in re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", " ".join(words)) if flag not in known]


@pytest.mark.parametrize(
    "line",
    [
        "truewheel auditwheel repair --no-update-tags a.whl",
        "truewheel twine upload --sign dist",
        "truewheel check --sysroot root a.whl",
        "truewheel mend a.whl",
    ],
)
def test_these_tests_see_a_refused_or_unknown_flag(line):
    assert not is_accepted(line)
    assert unknown_words(line)


@each_page
def test_command_lines_are_accepted(page):
    lines = [line for line in "".join(blocks(page, "sh", "console")).splitlines() if line.startswith("truewheel ")]
    assert [line for line in lines if not is_accepted(line)] == []
    mentions = re.findall(r"`(truewheel [^`]+)`", page.read_text())
    assert [mention for mention in mentions if unknown_words(mention)] == []


def test_the_commands_that_hints_quote_are_real():
    trees = [ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")]
    strings = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    mentions = {found for text in strings for found in re.findall(r"`(truewheel [\w-][^`]*)", str(text))}
    assert mentions
    assert [mention for mention in mentions if unknown_words(mention)] == []


@each_page
def test_configuration_loads(page):
    for text in blocks(page, "toml"):
        Path("pyproject.toml").write_text(text)
        for name in re.findall(r'license-files = \["(.*?)"', text):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text("Terms")
        load_settings(".", "build")


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_architecture_page_names_real_files():
    named = [
        text
        for text in literals((REPOSITORY / "docs/architecture.md").read_text())
        if re.fullmatch(r"[\w/-]+(/|\.\w+)", text)
    ]
    files = [text for text in named if text.endswith(("/", ".py", ".txt", ".json", ".md")) and "NAME" not in text]
    everything = [f"{path.as_posix()}/" for top in ("src", "tests", "docs") for path in (REPOSITORY / top).rglob("*")]
    everything.append("/tests/")
    assert files
    assert [file for file in files if not any(path.endswith(f"/{file.rstrip('/')}/") for path in everything)] == []


def test_the_readmes_tour(elf, index, monkeypatch):
    elf.library()
    elf.wheel(elf.extension()).parent.rename("dist")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", str(rig("fetched")))
    lines = [line for line in "".join(blocks(PAGES[0], "console")).splitlines() if "*.whl" in line]
    assert [cli(*shlex.split(line, comments=True)[1:]).status for line in lines] == [0] * 5


def test_the_references_python_example(elf, simple):
    (code,) = blocks(REFERENCE, "python")
    exec(code, {"wheel": simple})
    assert list(Path("wheelhouse").glob("*manylinux*.whl"))


def test_the_reference_has_each_command_with_flags_that_it_takes():
    usages = [usage for row in table(REFERENCE, "Command") for usage in literals(row[0])]
    assert {usage.split()[0] for usage in usages} == set(subcommands(build_parser()))
    assert [usage for usage in usages if unknown_words(f"truewheel {usage}")] == []


def test_the_reference_has_each_key_with_the_commands_that_use_it():
    documented = {literals(row[0])[-1]: set(row[2].split(", ")) for row in table(REFERENCE, "Flag and key")}
    assert documented == {key: set(entry.commands) for key, entry in KEYS.items()}


def test_the_reference_has_each_result_type_with_exactly_its_fields():
    names = (module.name for module in pkgutil.iter_modules(results.__path__, "truewheel.results."))
    modules = [results, *map(importlib.import_module, names)]
    types = [value for module in modules for value in vars(module).values() if dataclasses.is_dataclass(value)]
    documented = {literals(row[0])[0]: literals(row[1]) for row in table(REFERENCE, "Type")}
    assert documented == {kind.__name__: [field.name for field in dataclasses.fields(kind)] for kind in types}
