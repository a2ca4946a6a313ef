"""What a recipe is built from: archives, patches, and copies of exactly what its key covers."""

import hashlib
import os
import shutil
import time
from pathlib import Path

import pytest

import truewheel
from support.compiled_project import RECIPE, make_project, write
from support.recipes import built, commit, declare, hide_programs
from support.workshop import cli
from truewheel.config.project import load_project
from truewheel.project.recipes import builder

pytestmark = pytest.mark.usefixtures("own_cache")

LISTS = "cmake_minimum_required(VERSION 3.16)\nproject(tiny NONE)\n{}\ninstall(FILES {} DESTINATION .)\n"
COPY = 'commands = ["cp v {prefix}"]'


def patch(old, new):
    return f"diff --git a/v b/v\n--- a/v\n+++ b/v\n@@ -1 +1 @@\n-{old}\n+{new}\n"


def value(project="p"):
    return (built(project) / "v").read_text().strip()


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_is_built_again_when_it_changes(kind):
    for number in "12":
        write("upstream", {"tiny-1/v": number})
        Path("upstream/tiny-1/empty").mkdir(exist_ok=True)
        archive = Path(shutil.make_archive("p/tiny", kind, "upstream"))
        declare(f'path = "{archive.name}"\ncommands = ["test -d empty", "cp v {{prefix}}"]')
        assert value() == number
    declare(f'path = "{archive.name}"\nsha256 = "{hashlib.sha256(archive.read_bytes()).hexdigest()}"\n{COPY}')
    assert value() == "2"
    assert "not the pinned" in cli("env", declare(f'path = "{archive.name}"\nsha256 = "{"0" * 64}"\n{COPY}')).err


@pytest.mark.parametrize("hidden", ["git", "patch"])
def test_patches_apply_in_order_even_if_the_cache_is_in_a_repository(hidden, tmp_path, monkeypatch):
    files = {"c/v": "1\n", "a.patch": patch(1, 2), "b.patch": patch(2, 3)}
    declare(f'path = "c"\npatches = ["a.patch", "b.patch"]\n{COPY}', files)
    commit(tmp_path)
    hide_programs(monkeypatch, hidden)
    assert value() == "3"
    write("p", {"b.patch": patch(2, 4)})
    assert (value(), Path("p/c/v").read_text()) == ("4", "1\n")
    for wrong in (patch(7, 8), patch(1, 2), "not a patch\n"):
        write("p", {"b.patch": wrong})
        assert "b.patch: cannot be applied" in cli("env", "p").err
    Path("p/b.patch").unlink()
    assert "b.patch: cannot be read" in cli("env", "p").err


def test_neither_a_patch_nor_a_build_changes_the_fetched_source(tmp_path):
    spoil = "file(APPEND ${CMAKE_SOURCE_DIR}/v x)"
    write("upstream", {"v": "1\n", "CMakeLists.txt": LISTS.format(spoil, "v")})
    commit("upstream", ["tag", "v1"])
    source = f'git = "{tmp_path}/upstream"\nrev = "v1"\n'
    assert value(declare(source + 'patches = ["a.patch"]', {"a.patch": patch(1, 2)})) == "2\nx"
    assert value(declare(source)) == "1\nx"


def test_a_systems_git_source_is_not_keyed_by_the_shared_hash(tmp_path):
    for number in "12":
        write("upstream", {"v": number})
        commit("upstream", ["tag", f"v{number}"])
    shared = f'url = "http://127.0.0.1/absent.tar.gz"\nsha256 = "{"0" * 64}"\n{COPY}\n'
    for number in "12":
        assert value(declare(shared + f'linux = {{ git = "{tmp_path}/upstream", rev = "v{number}" }}')) == number
    assert load_project("p").recipes["linux"]["tiny"].sha256 == ""


def test_a_branch_is_followed_and_a_tag_needs_its_repository_once(tmp_path):
    for number in "12":
        write("upstream", {"v": number})
        commit("upstream", ["tag", "-am", "x", f"v{number}"])
        assert value(declare(f'git = "{tmp_path}/upstream"\nrev = "main"\n{COPY}')) == number
    assert value(declare(f'git = "{tmp_path}/upstream"\nrev = "v1"\n{COPY}')) == "1"
    shutil.rmtree("upstream")
    assert value() == "1"


def test_read_only_files_of_a_failed_git_recipe_do_not_stop_the_retry(tmp_path):
    write("upstream", {"v": "1"})
    commit("upstream", ["tag", "v1"])
    commands = f'["mkdir new", "cp v {{prefix}}", "chmod -R a-w .", "test -e {tmp_path}/mended"]'
    assert cli("env", declare(f'git = "{tmp_path}/upstream"\nrev = "v1"\ncommands = {commands}')).status == 1
    Path("mended").touch()
    assert value() == "1" and not (built().parent / "tmp").exists()


def test_an_edit_during_the_build_is_not_in_it(tmp_path):
    edit = f"file(WRITE {tmp_path}/p/c/v 2)"
    declare('path = "c"', {"c/CMakeLists.txt": LISTS.format(edit, "v"), "c/v": "1"})
    assert (value(), value()) == ("1", "2")


@pytest.mark.parametrize("file", ["c/v", "a.patch", "script", "TERMS"])
def test_an_edit_between_the_key_and_the_copy_stops_the_build(file, monkeypatch):
    files = {"c/v": "1\n", "a.patch": patch(1, 2), "script": "cp v $PREFIX", "TERMS": "terms"}
    declare('path = "c"\npatches = ["a.patch"]\nlicense-files = ["TERMS"]\ncommands = ["sh {project}/script"]', files)
    with monkeypatch.context() as racing:
        racing.setattr(builder, "lookup", lambda kind, name: write("p", {file: "edited"}))
        assert "changed just as its recipe was about to be built" in cli("env", "p").err
    write("p", files)
    assert value() == "2"


@pytest.mark.parametrize("path", ["../include/v", "${CMAKE_CURRENT_SOURCE_DIR}/../include/v"])
def test_a_file_beside_the_source_is_copied_and_keyed(path):
    declare('path = "c"', {"c/CMakeLists.txt": LISTS.format("", path), "include/v": "1"})
    first = built()
    write("p", {"unrelated.py": ""})
    assert (built(), value()) == (first, "1")
    write("p", {"include/v": "2"})
    assert value() == "2"


def test_headers_beside_the_source_are_followed():
    files = {"c/a.c": '#include "../one/a.h"', "one/a.h": '#include "../two/b.h"'}
    declare('path = "c"\ncommands = ["cc -E -P a.c -o {prefix}/v"]', files)
    for number in "12":
        write("p", {"two/b.h": number})
        assert value() == number


def test_a_file_outside_that_cannot_be_foreseen_fails_with_the_cure():
    lists = LISTS.format("get_filename_component(UP ${CMAKE_SOURCE_DIR} DIRECTORY)", "${UP}/include/v")
    assert "use `subdirectory`" in cli("env", declare('path = "c"', {"c/CMakeLists.txt": lists, "include/v": "1"})).err
    assert value(declare('path = "."\nsubdirectory = "c"')) == "1"


def test_links_modes_and_times_are_kept_and_links_and_modes_keyed():
    declare('path = "c"\ncommands = ["cp -a . {prefix}"]', {"c/one": "1", "c/two": "1", "outside": "3"})
    os.utime("p/c/one", (time.time(), 1000))
    for name, target in {"v": "one", "self": ".", "out": "../outside", "up": "..", "dangling": "/absent"}.items():
        Path("p/c", name).symlink_to(target)
    first = built()
    assert [os.readlink(first / name) for name in ("v", "self")] == ["one", "."]
    assert not (first / "out").is_symlink() and (first / "one").stat().st_mtime == 1000
    Path("p/c/two").chmod(0o755)
    second = built()
    assert os.access(second / "two", os.X_OK)
    Path("p/c/v").unlink()
    Path("p/c/v").symlink_to("two")
    assert len({first, second, built()}) == 3


def test_a_cache_inside_the_source_is_not_source(monkeypatch):
    monkeypatch.setenv("TRUEWHEEL_CACHE_DIR", "p/cache")
    declare(f'path = "."\n{COPY}', {"v": "1"})
    assert built() == built()


@pytest.mark.parametrize(
    ("keys", "is_all"),
    [
        ('commands = ["cp {project}/data/v {prefix}"]', False),
        ('commands = ["cp {project}/data/* {prefix}"]', False),
        ('commands = ["cd {project} && cp data/v {prefix}"]', True),
        ('cmake = { FILE = "{project}/data/v" }', False),
    ],
)
def test_what_is_named_in_the_project_is_copied_and_keyed(keys, is_all):
    declare(f'path = "c"\n{keys}', {"c/CMakeLists.txt": LISTS.format("", "${FILE}"), "data/v": "1"})
    first = built()
    write("p", {"unrelated.py": ""})
    assert (built() != first, value()) == (is_all, "1")
    write("p", {"data/v": "2"})
    assert value() == "2"


def test_a_shell_variable_named_project_is_left_alone():
    assert value(declare('path = "c"\ncommands = ["project=1; echo ${project} > {prefix}/v"]', {"c/x": ""})) == "1"


@pytest.mark.parametrize(
    ("file", "libs"), [("lib/libready.a", '["ready"]'), ("lib/libx.a", "[]"), ("include/a/b.h", "[]")]
)
def test_what_needs_an_existing_prefix_follows_its_files(file, libs):
    ready = f'[tool.truewheel.deps.ready]\nprefix = "ready"\nlibs = {libs}\nenv = {{ TOP = "{{prefix}}" }}'
    declare(f'path = "c"\nneeds = ["ready"]\ncommands = ["cp $TOP/{file} {{prefix}}/v"]\n{ready}', {"c/x": ""})
    for number in ("1", "22"):
        write("p", {f"ready/{file}": number})
        assert value() == number


def test_a_search_variable_is_part_of_the_key(monkeypatch):
    declare('path = "c"\ncommands = ["printf $CPATH > {prefix}/v"]', {"c/x": ""})
    for folder in ("/one", "/two"):
        monkeypatch.setenv("CPATH", folder)
        assert value() == folder


@pytest.mark.parametrize("is_wrapped", [True, False], ids=["our backend", "its own"])
def test_the_sdist_must_hold_archives_patches_and_named_files(is_wrapped, index):
    keys = 'path = "tiny.tar.gz"\npatches = ["new.patch"]'
    project = make_project(recipe=RECIPE.replace('path = "tiny"', keys).replace("42", '42, X = "{project}/extra"'))
    shutil.make_archive(project / "tiny", "gztar", project, "tiny")
    write(project, {"new.patch": "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+1\n", "extra": ""})
    if not is_wrapped:
        file = project / "pyproject.toml"
        file.write_text(file.read_text().replace("truewheel.backend", "setuptools.build_meta"))
    sdist = truewheel.build(project, "dist", isolation=False).built[-1]
    assert [finding.message.partition("lacks ")[2] for finding in sdist.findings] == [
        "the source of tiny",
        "the patch new.patch of tiny",
        "extra, which tiny names with `{project}`",
    ]
    assert sdist.status == ("failed" if is_wrapped else "checked")
    write(project, {"MANIFEST.in": "include tiny.tar.gz new.patch extra"})
    sdist = truewheel.build(project, "dist", isolation=False).built[-1]
    assert (sdist.status, sdist.findings) == ("checked", ())
    shutil.unpack_archive(sdist.path, "unpacked")
    assert built("unpacked/demo-1.0") == built(project)


def test_a_script_beside_the_project():
    declare('path = "c"\ncommands = ["sh {project}/../scripts/b.sh {prefix}"]', {"c/x": ""})
    write("scripts", {"b.sh": "printf 1 > $1/v"})
    assert value() == "1"


def test_a_damaged_archive_is_named_by_its_own_path():
    project = declare('path = "c.tar.gz"', {"c.tar.gz": "damaged"})
    with pytest.raises(truewheel.TruewheelError) as raised:
        built()
    assert raised.value.findings[0].file == str(project.absolute() / "c.tar.gz")
