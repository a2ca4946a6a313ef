"""What a wheel holds by mistake."""

import pytest

from support import wheels
from support.checking import assert_trips, findings


def pure(folder, *names, **options):
    return wheels.pack(folder, dict.fromkeys(["pkg/__init__.py", *names], ""), "py3-none-any", **options)


@pytest.mark.parametrize(
    "name", ["tests/test_a.py", "Docs/index.md", "__init__.py", "setup.py", "LICENSE", "README.md"]
)
@pytest.mark.parametrize("folder", ["", "demo-1.0.data/purelib/"])
def test_a_name_that_other_wheels_install_too(name, folder):
    wheel, twin = (
        pure("bad", folder + name),
        pure("good", f"{folder}pkg/{name}".replace("pkg/__init__", "pkg/a/__init__")),
    )
    assert_trips(wheel, "shared-top-level", name.partition("/")[0], twin=twin, severity="warning")


def test_a_project_may_use_its_own_name():
    assert findings(pure("dist", "build/__init__.py", name="build")) == {}


@pytest.mark.parametrize(
    ("names", "twin"),
    [
        (["pkg/__pycache__/a.cpython-312.pyc"], ["pkg/a.pyc"]),
        (["pkg/a.pyc", "pkg/a.py"], ["pkg/a.pyc", "pkg/b.py"]),
        (["pkg/CMakeFiles/a.dir/flags.make"], ["pkg/lib/cmake/PkgConfig.cmake"]),
        (["pkg/main.cpp.o"], ["pkg/lib/crt1.o", "pkg/teapot.obj"]),
        (["demo.egg-info/PKG-INFO"], ["pkg/vendored/six.egg-info/PKG-INFO"]),
        (["pkg/build/temp.linux-x86_64-3.12/a.o"], ["pkg/build/temp.py"]),
        (["pkg/.env"], ["pkg/template/.env.example"]),
        (["pkg/.DS_Store"], ["pkg/data/DS_Store.txt"]),
        (["pkg/.git/HEAD"], ["pkg/template/.gitignore"]),
        (["pkg/a.py.orig"], ["pkg/data/a.orig"]),
    ],
)
def test_leftovers(names, twin):
    assert_trips(pure("bad", *names), "leftover", names[0], twin=pure("good", *twin), severity="note")
