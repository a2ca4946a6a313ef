from pathlib import Path

import pytest

from support.workshop import cli
from truewheel.commands.init import catalogue
from truewheel.config import load_settings
from truewheel.config.project import load_project
from truewheel.config.values import read_toml

MATURIN = '[build-system]\nrequires = ["maturin"]\nbuild-backend = "maturin"\n'
FILE = Path("pyproject.toml")
KNOWN = [file.stem for file in Path(catalogue.__file__).with_name("recipes").glob("*.toml")]


@pytest.mark.parametrize("name", KNOWN)
def test_each_recipe_is_sound_and_is_written_once(name):
    FILE.write_text(MATURIN)
    assert cli("init", "--dep", name, "--dep", name).status == 0
    load_settings(".", "build")
    assert all(recipes[name].licensing.files for recipes in load_project(".").recipes.values())
    FILE.write_text(edited := FILE.read_text().replace("\nlicense-files", "\n# license-files"))
    assert cli("init", "--dep", name).status == 0 and FILE.read_text() == edited


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "table",
    [
        '[tool.truewheel] # mine\nsupport = { macos = "12.0" }\n\n[tool.other]\na = 1\n',
        '[tool.truewheel] # mine\nsupport.macos = "12.0"',
        '[tool.truewheel.support] # mine\nmacos = "12.0"\n',
        '[tool.truewheel] # mine\ntest = "x"\n[other]\n[tool.truewheel.support]\nmacos = "12.0"\n',
        '[tool] # mine\ntruewheel.support.macos = "12.0"\n',
    ],
)
def test_a_table_that_is_there_gains_only_what_it_lacks(table, line_end):
    FILE.write_bytes(f"\ufeff{MATURIN}{table}".replace("\n", line_end).encode())
    outcome = cli("init", "--dep", "opencv")
    assert outcome.status == 0, outcome.err
    ours, text = read_toml(FILE)["tool"]["truewheel"], FILE.read_bytes().decode()
    assert (ours["support"], ours["toolchain"]) == ({"macos": "12.0", "glibc": "2.28"}, "conda")
    assert ours["deps"]["opencv"]["env"]["OPENCV_LINK_LIBS"] and "# mine" in text and text.startswith("\ufeff")
    assert text.count("\n") == text.count(line_end)


def test_an_unknown_name_lists_the_known_ones_and_writes_nothing():
    FILE.write_text(MATURIN)
    outcome = cli("init", "--dep", "opencv", "--dep", "../opencv")
    assert outcome.status == 2 and "The known ones are: " in outcome.err and "opencv." in outcome.err
    assert FILE.read_text() == MATURIN and not Path(".github").exists()
