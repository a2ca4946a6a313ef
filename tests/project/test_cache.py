import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import truewheel
from support import pe
from support.compiled_project import write
from support.rigs import REPOSITORY
from support.workshop import cli
from truewheel.project.logs import new_log_folder
from truewheel.util.cache import cached, using_cache

pytestmark = pytest.mark.usefixtures("own_cache")


def entry(kind, name, size=0, days_ago=0):
    with using_cache():
        folder = cached(kind, name, lambda folder: (folder / "data").write_bytes(bytes(size)))
    for file in folder.iterdir():
        os.utime(file, (time.time() - days_ago * 24 * 3600,) * 2)
    return folder


def statuses(**options):
    return {f"{item.kind}/{item.path.name}": item.status for item in truewheel.cache(**options).entries}


def test_listing_shows_every_kind_and_changes_nothing(own_cache):
    assert cli("cache").out.startswith("No entries") and not own_cache.exists()
    entry("recipes", "a", 2000), entry("sysroots", "b", 5)
    assert [(item["kind"], item["size"]) for item in cli("cache", "--json").json["entries"]] == [
        ("recipes", 2000),
        ("sysroots", 5),
    ]
    assert "2 entries (2.0 kB)" in cli("cache").out
    assert statuses(kind="sysroots") == {"sysroots/b": "idle"}


def test_pruning_goes_by_kind_and_last_use():
    entry("recipes", "new"), entry("recipes", "old", days_ago=40), entry("sources", "old", days_ago=40)
    entry("recipes", "reused", days_ago=40)
    with using_cache():
        cached("recipes", "reused", pytest.fail)
    assert "Pruned 1 entry" in cli("cache", "--prune", "--kind", "recipes", "--unused-for", "30").out
    assert list(statuses()) == ["recipes/new", "recipes/reused", "sources/old"]


@pytest.mark.parametrize("option", ["--kind=recipe", "--unused-for=-1", "--unused-for=nan"])
def test_a_mistaken_filter_prunes_nothing(option):
    folder = entry("recipes", "a")
    assert cli("cache", "--prune", option).status == 2 and folder.exists()


def test_only_our_own_folders_are_pruned(own_cache, tmp_path):
    write(tmp_path, {"cache/logs/mine/complete": "", "cache/tools/saw": "", "outside/file": ""})
    write(own_cache, {"deps/from-before-the-marker/complete": "", "deps/from-before-the-marker.lock": ""})
    os.utime(own_cache / "logs/mine", (0, 0))
    (entry("recipes", "a") / "link").symlink_to(tmp_path / "outside")
    with using_cache():
        new_log_folder(tmp_path)
    assert len(statuses(prune=True)) == 3 and (tmp_path / "outside/file").exists()
    left = {path.relative_to(own_cache).as_posix() for path in own_cache.glob("[!.]*/*")}
    assert left == {"logs/mine", "tools/saw"}


def test_old_logs_go_when_a_build_starts(tmp_path):
    old, recent, recipe = entry("logs", "old", days_ago=4), entry("logs", "new"), entry("recipes", "a", days_ago=4)
    new_log_folder(tmp_path)
    assert (old.exists(), recent.exists(), recipe.exists()) == (False, True, True)


def test_what_a_running_build_uses_is_kept_until_it_dies(tmp_path):
    first = '[tool.truewheel.deps.first]\npath = "x"\ncommands = ["true"]\n'
    second = f'[tool.truewheel.deps.second]\npath = "x"\nneeds = ["first"]\ncommands = ["touch {tmp_path}/began; sleep 60"]\n'
    write("p", {"pyproject.toml": first, "x/file": ""})
    truewheel.env("p")
    assert list(statuses(kind=["recipes"]).values()) == ["idle"]
    write("p", {"pyproject.toml": first + second})
    with subprocess.Popen([sys.executable, "-m", "truewheel", "env", "p"]) as build:
        try:
            while not Path("began").exists() and build.poll() is None:
                time.sleep(0.02)
            assert list(statuses(kind=["recipes"], prune=True).values()) == ["in use", "in use"]
        finally:
            build.terminate()
    assert set(statuses(prune=True).values()) == {"pruned"} and not statuses()


RETRY = """
import os, sys
sys.path += [{source!r}, {packages!r}]
from truewheel.util import cache

def fill(folder):
    (folder / "objects").mkdir()
    (folder / "objects/pack").touch()
    os.chmod(folder / "objects/pack", 0o444)
    if not failures:
        failures.append(folder)
        raise KeyError

failures = []
with cache.using_cache():
    try:
        cache.cached("recipes", "a", fill)
    except KeyError:
        folder = cache.cached("recipes", "a", fill)
    print(cache.prune(folder))
print(cache.prune(folder), os.listdir(folder.parent))
"""


def test_on_windows_read_only_files_stop_neither_a_retry_nor_a_prune(tmp_path):
    packages = str(Path(pytest.__file__).parents[1])
    code = RETRY.format(source=str(REPOSITORY / "src"), packages=packages)
    assert pe.python(code, tmp_path).stdout.split() == ["False", "True", "[]"]
