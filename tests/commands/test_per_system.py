"""The tables for one system or architecture, under each command that reads them."""

import shutil
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.workshop import cli
from truewheel.config import load_settings

LAYERS = """[tool.truewheel]
external = ["shared"]
test = "shared"
support = { glibc = "2.17", musl = "1.1" }
[tool.truewheel.linux]
external = ["linux"]
test = "linux"
[tool.truewheel.linux.arm64]
external = ["arm"]
test = "arm"
support.glibc = "2.28"
"""


def configure(*lines):
    Path("pyproject.toml").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("target", "external", "glibc"),
    [
        (("windows", "arm64"), ("shared",), 17),
        (("linux", "x86_64"), ("shared", "linux"), 17),
        (("linux", "aarch64"), ("shared", "linux", "arm"), 28),
    ],
)
def test_lists_add_up_and_other_values_are_replaced(target, external, glibc):
    configure(LAYERS)
    settings = load_settings(".", "build").for_target(*target)
    assert (settings.external, settings.test) == (external, external[-1])
    assert settings.support == {"glibc": (2, glibc), "musl": (1, 1)}


@pytest.mark.parametrize(("support", "glibc"), [({"glibc": "2.34"}, 34), ({"musl": "1.2"}, 28)])
def test_flags_win_over_every_table(support, glibc):
    configure(LAYERS)
    settings = load_settings(".", "build", external=["flag"], test="flag", support=support).for_target("linux", "arm64")
    assert (settings.external, settings.test, settings.support["glibc"]) == (("flag",), "flag", (2, glibc))


@pytest.mark.parametrize(("table", "applies"), [("linux.amd64", True), ("linux.aarch64", False), ("windows", False)])
def test_each_command_takes_the_wheels_own_tables(elf, table, applies):
    elf.library()
    extension = elf.extension()
    wheel = elf.wheel(extension)
    untagged = wheels.pack(Path(), {"pkg/_ext.so": Path(extension).read_bytes()}, "py3-none-any")
    configure(f"[tool.truewheel.{table}]", 'external = ["libdep.so"]')
    for command in (["show", wheel], ["show", extension], ["repair", wheel], ["repair", untagged], ["check", wheel]):
        assert (cli(*command).status == 0) == applies, command
    assert (cli("auditwheel", "repair", wheel).status == 0) == applies
    assert (cli("verify", wheel, "-L", elf.libs).status == 0) == applies


def test_one_check_judges_each_wheel_by_its_own_system(elf, win):
    elf.library()
    win.library()
    linux, windows = (shutil.copy(shop.wheel(shop.extension()), ".") for shop in (elf, win))
    configure("[tool.truewheel.windows]", 'ignore = ["missing-library"]')
    files = truewheel.check(linux, windows, project=".").files
    assert ["missing-library" in {finding.code for finding in file.findings} for file in files] == [True, False]


def test_a_pure_wheel_is_tested_as_this_machine_says():
    wheel = wheels.pack(Path(), {"pure.py": ""}, "py3-none-any", purelib=True)
    configure("[tool.truewheel]", 'test = "exit 1"', 'linux.test = "python -m pure"', 'macos.test = "exit 2"')
    assert cli("verify", wheel).status == 0


def test_recipes_are_built_for_the_targets_own_support(monkeypatch):
    monkeypatch.setenv("CC", "clang -target arm64-apple-macos11")
    configure("[tool.truewheel]", 'support.macos = "11.0"', 'macos.arm64.support.macos = "13.0"')
    assert truewheel.env()["MACOSX_DEPLOYMENT_TARGET"] == "13.0"


def test_another_systems_folder_need_not_exist(elf):
    elf.library()
    wheel = elf.wheel(elf.extension())
    configure("[tool.truewheel]", f'linux.lib-path = ["{elf.libs}"]', 'windows.lib-path = ["C:/vcpkg/bin"]')
    assert cli("repair", wheel).status == 0
    configure("[tool.truewheel]", 'linux.lib-path = ["absent"]')
    outcome = cli("repair", wheel)
    assert outcome.status == 2 and "tool.truewheel.linux.lib-path" in outcome.err


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("window.external = []", "Did you mean 'windows'?"),
        ("windows.externals = []", "Did you mean 'external'?"),
        ("windows.external = 3", "windows.external: expected a list"),
        ("windows = 3", "expected a table"),
        ("linux.arch64.data = []", "Did you mean 'aarch64'?"),
        ("linux.x64.jobs = 1", "unknown key 'jobs'"),
        ("linux.x64.data = []\nlinux.x86_64.data = []", "are the same architecture"),
        ('linux.support.macos = "11.0"', "says nothing about Linux"),
        ('windows.ignore = ["missing-libary"]', "Did you mean 'missing-library'?"),
    ],
)
def test_wrong_tables(lines, cause):
    configure("[tool.truewheel]", lines)
    outcome = cli("check", wheels.pack(Path(), {"pure.py": ""}, "py3-none-any", purelib=True))
    assert outcome.status == 2 and cause in outcome.err
