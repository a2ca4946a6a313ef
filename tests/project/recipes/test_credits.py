import json
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.compiled_project import make_project, write
from support.credits import credited
from support.recipes import TINY, declare
from support.rigs import run
from truewheel.config import Settings
from truewheel.config.project import load_project
from truewheel.project.native import build_native

pytestmark = pytest.mark.usefixtures("own_cache", "index")


def build_wheel(recipe):
    built = truewheel.build(
        make_project(recipe=f"[tool.truewheel.deps.tiny]\n{recipe}\n"), "dist", isolation=False
    ).built[0]
    assert built.status == "verified", built
    sbom = json.loads(wheels.read(built.path, "truewheel.cdx.json"))
    return built, {component["name"] for component in sbom["components"]}


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_existing_prefix_owns_its_libraries_but_not_other_packages(is_shared, tmp_path):
    root = tmp_path / "sdk[1]"
    write(root, {"include/tiny.h": TINY["tiny.h"], "TERMS": "tiny's terms", "lib/x": ""})
    write(
        ".", {"part.c": "int part(void) { return 42; }", "tiny.c": "int part(void); int tiny(void) { return part(); }"}
    )
    run("cc", "-shared", "-fPIC", "part.c", "-o", root / "lib/libpart.so")
    run("cc", "-shared", "-fPIC", "tiny.c", f"-L{root}/lib", "-lpart", "-o", root / "lib/libtiny.so")
    if is_shared:
        (root / "conda-meta").mkdir()
    built, names = build_wheel(f'prefix = "{root}"\nlicense-files = ["TERMS"]')
    assert credited(built.path) == {"tiny": [b"tiny's terms"]} and "tiny" in names
    unowned = [finding.file for finding in built.findings if finding.code == "unknown-owner"]
    assert unowned == (["libpart.so"] if is_shared else [])


def test_a_static_library_is_credited_with_no_key_for_it():
    built, names = build_wheel('path = "tiny"\ncmake = { ANSWER = 42, BUILD_SHARED_LIBS = false }')
    assert (credited(built.path), names) == ({"tiny": [b"tiny's licence"]}, {"tiny"})
    assert not [finding for finding in built.findings if finding.severity != "note"]


def linked(project):
    native = build_native(load_project(project), Settings(), None, None, for_release=False)
    return native.linked_components({})


@pytest.mark.parametrize(("folders", "names"), [("include", ["tiny"]), ("bin", []), ("bin include", [])])
def test_headers_alone_are_credited_and_a_tool_is_not(folders, names):
    command = f"for f in {folders}; do mkdir {{prefix}}/$f; cp COPYING {{prefix}}/$f; done"
    assert [part.name for part in linked(declare(f'path = "c"\ncommands = ["{command}"]', {"c/COPYING": "x"}))] == names


def test_a_library_of_the_systems_prefix_is_credited_to_its_package():
    if not Path("/var/lib/dpkg").is_dir():
        pytest.skip("needs dpkg")
    (component,) = linked(declare('prefix = "/usr"\nlibs = ["resolv"]'))
    assert component.purl.startswith("pkg:deb/") and component.texts


@pytest.mark.parametrize("key", ['license-files = ["LICENSE"]', 'license = "MIT"'])
def test_the_text_at_the_sources_top_comes_before_the_projects_own(key):
    files = {"LICENSE": "the project's", "c/LICENSE": "upstream's", "c/build/cmake/x": ""}
    (component,) = linked(declare(f'path = "c"\nsubdirectory = "build/cmake"\ncommands = ["true"]\n{key}', files))
    assert component.texts == (("LICENSE", b"upstream's"),)
